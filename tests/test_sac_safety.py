"""Bad batches and episode boundaries never reach the weights."""

import numpy as np
import pytest
import tensorflow as tf
from support import (
    ACTION,
    OBSERVATION,
    FixedNoisePolicy,
    assert_close,
    batch,
    compiled,
    copy_weights,
    recurrent_networks,
    same,
    small_agent,
    state,
    stock_style_agent,
    tensors,
    weights,
)
from tf_agents.networks import network
from tf_agents.trajectories.time_step import StepType

modes = pytest.mark.parametrize("mode", ["eager", "graph", "xla"])


class BatchNormCritic(network.Network):
    def __init__(self, name="critic"):
        super().__init__((OBSERVATION, ACTION), name=name)
        self.norm, self.head = tf.keras.layers.BatchNormalization(), tf.keras.layers.Dense(1)

    def call(self, inputs, step_type=(), network_state=(), training=False):
        return self.head(self.norm(tf.concat(inputs, 1), training=training))[:, 0], network_state


def batch_norm_agent():
    return stock_style_agent(critic_network=BatchNormCritic(), seed=0)


@modes
@pytest.mark.parametrize("make", [batch_norm_agent, small_agent])
def test_a_bad_batch_changes_nothing_and_is_named(mode, make):
    agent = make()
    train = compiled(agent.train, mode)
    train(tensors(batch(agent)))
    before = state(agent)
    for field, time, value, name in [
        ("reward", 0, np.nan, "the reward of the batch"),
        ("reward", 0, 1e30, "the reward of the batch"),
        ("observation", 0, np.inf, "the observation of the batch"),
        ("observation", 1, np.nan, "the next_observation of the batch"),
        ("action", 0, -np.inf, "the action of the batch"),
        ("discount", 0, np.nan, "the discount of the batch"),
    ]:
        experience = batch(agent)
        getattr(experience, field)[3, time] = value
        with pytest.raises(tf.errors.InvalidArgumentError, match=name):  # noqa: PT012
            train(tensors(experience))
            agent.flush()
        assert same(before, state(agent))
    train(tensors(batch(agent)))
    agent.flush()
    assert not same(before, state(agent))


def test_under_xla_the_loss_is_nan_and_the_next_call_raises():
    agent = small_agent()
    train, experience = compiled(agent.train, "xla"), batch(agent)
    experience.reward[0, 0] = np.nan
    assert np.isnan(train(tensors(experience)).loss)
    with pytest.raises(tf.errors.InvalidArgumentError, match="the reward of the batch"):
        train(tensors(batch(agent)))


def test_a_finite_loss_with_a_nan_gradient_is_refused():
    @tf.custom_gradient
    def poisoned(errors):
        return tf.square(errors), lambda upstream: upstream * np.nan

    agent = stock_style_agent(td_errors_loss_fn=lambda a, b: poisoned(a - b))
    before = weights(agent)
    with pytest.raises(tf.errors.InvalidArgumentError, match="critic gradient"):
        compiled(agent.train, "graph")(tensors(batch(agent)))
    assert same(before, weights(agent))


@modes
@pytest.mark.parametrize("make", [batch_norm_agent, small_agent])
def test_what_a_boundary_pair_holds_does_not_matter(mode, make):
    first, second = make(), make()
    copy_weights(first, second)
    results = []
    for agent, filler in ((first, 0.5), (second, np.nan)):
        experience = batch(agent)
        experience.step_type[[0, 5]] = StepType.LAST, StepType.FIRST
        for values in (experience.observation, experience.action, experience.reward):
            values[[0, 5]] = filler
        results.append([compiled(agent.train, mode)(tensors(experience)).loss, *state(agent)])
    assert same(*results)
    assert first.train_step_counter == 1


def test_a_boundary_pair_counts_as_absent():
    options = {"actor_policy_ctor": FixedNoisePolicy, "optimizer": tf.keras.optimizers.SGD}
    with_pair, without = stock_style_agent(**options), stock_style_agent(**options)
    copy_weights(with_pair, without)
    experience = batch(with_pair)
    experience.step_type[:2, 0] = StepType.LAST
    rest = tf.nest.map_structure(lambda leaf: leaf[2:], experience)
    assert_close(with_pair.train(tensors(experience)).extra, without.train(tensors(rest)).extra)
    assert_close(weights(with_pair), weights(without))


def test_a_batch_of_boundary_pairs_alone_moves_nothing():
    agent = small_agent()
    agent.train(tensors(batch(agent)))
    before, experience = weights(agent), batch(agent)
    experience.step_type[:, 0] = StepType.LAST
    assert agent.train(tensors(experience)).loss == 0
    assert same(before, weights(agent))


def test_a_boundary_inside_a_sequence_is_not_trained_on():
    agent = stock_style_agent(actor_policy_ctor=FixedNoisePolicy, **recurrent_networks())
    experience = batch(agent, length=5)
    experience.step_type[:, 2], experience.step_type[:, 3] = StepType.LAST, StepType.FIRST
    experience.next_step_type[:, :-1] = experience.step_type[:, 1:]
    expected = agent.loss(tensors(experience)).extra
    experience.reward[:, 2], experience.action[:, 2] = 1000, 1
    assert_close(agent.loss(tensors(experience)).extra, expected)


def test_a_pair_across_a_reset_in_mid_episode_is_not_trained_on():
    agent = small_agent()
    experience = batch(agent)
    experience.step_type[0, 1] = StepType.FIRST
    expected = agent.loss(tensors(experience)).extra
    experience.observation[0], experience.reward[0] = 9, 1000
    assert_close(agent.loss(tensors(experience)).extra, expected)
