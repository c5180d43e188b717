import collections
import itertools

import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from support import (
    OBSERVATION,
    batch,
    compiled,
    flushed,
    read_events,
    same,
    small_agent,
    state,
    tensors,
)
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.q_network import QNetwork
from tf_agents.policies import epsilon_greedy_policy, greedy_policy, policy_saver
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts
from tf_agents.trajectories import trajectory

from tfa_ext import agents
from tfa_ext.agents import losses

CHOICE = BoundedTensorSpec([], tf.int32, 1, 4)
MASKED = {"action_mask": tf.TensorSpec([4], tf.int8), "x": OBSERVATION}


def masked_batch(agent, legal=(1, 0, 1, 0)):
    steps = batch(agent)
    steps.observation["action_mask"][:] = legal
    steps.action[:] = 3
    return steps


def first_step(steps):
    return tf.nest.map_structure(
        lambda leaf: tf.constant(leaf[:, 0]),
        ts.TimeStep(steps.step_type, steps.reward, steps.discount, steps.observation),
    )


def test_the_losses_are_the_papers_over_the_legal_actions():
    agent = small_agent(MASKED, CHOICE, gamma=0.9, target_entropy=0.5 * np.log(4))
    steps, legal, alpha = masked_batch(agent), [0, 2], 0.2

    def by_hand(time, critics):
        observation = tf.nest.map_structure(lambda x: tf.constant(x[:, time]), steps.observation)
        logits = agent._actor_network.inner(observation)[0].logits.numpy()[:, legal]
        log_p = scipy.special.log_softmax(logits, 1)
        qs = [critic.inner(observation)[0].numpy() for critic in critics]
        value = np.sum(np.exp(log_p) * (np.minimum(*qs)[:, legal] - alpha * log_p), 1)
        return value, qs, -np.sum(np.exp(log_p) * log_p, 1)

    value, qs, entropy = by_hand(0, agent._critics)
    target = steps.reward[:, 0] + 0.9 * by_hand(1, agent._target_critics)[0]
    expected = (
        0.5 * np.mean(sum((q[:, 2] - target) ** 2 for q in qs)),
        -value.mean(),
        np.log(alpha) * np.mean(entropy - 0.5 * np.log(2)),
    )
    np.testing.assert_allclose(agent.loss(tensors(steps)).extra, expected, rtol=1e-5)


@pytest.mark.parametrize("sizes", [(2, 3, 2), (3, 3), (500, 2)])
def test_the_mean_over_several_elements_is_exact(sizes):
    rng, sizes = np.random.default_rng(0), np.array(sizes)
    table = tf.constant(rng.normal(size=(1, 3 * sizes.sum())), tf.float32)
    parts = [rng.dirichlet(np.ones(size)) for size in sizes]

    def q(weights):
        return losses.table_q(table, tf.constant([np.concatenate(weights)], tf.float32), sizes)[0]

    mean = sum(
        np.prod([p[i] for p, i in zip(parts, action, strict=True)])
        * q([np.eye(size)[i] for size, i in zip(sizes, action, strict=True)])
        for action in itertools.product(*map(range, sizes))
    )
    assert float(q(parts)) == pytest.approx(float(mean), abs=1e-5)


def test_the_cost_follows_the_sum_of_the_sizes():
    agent = small_agent(action=BoundedTensorSpec([30], tf.int64, 0, 9))
    assert sum(v.shape.num_elements() for v in agent.trained_variables) < 60_000
    assert np.isfinite(agent.train(tensors(batch(agent))).loss)


def test_a_masked_action_is_never_taken(tmp_path):
    agent = small_agent(MASKED, CHOICE)
    agent._actor_network.inner.mlp.biases[-1].assign([0, 50, 0, 50])
    step = first_step(masked_batch(agent))
    policy_saver.PolicySaver(agent.policy).save(str(tmp_path))
    random = agents.RandomPolicy(agent.time_step_spec, CHOICE)
    wrapped = epsilon_greedy_policy.EpsilonGreedyPolicy(agent.policy, 0.9)
    for policy in (agent.policy, tf.saved_model.load(str(tmp_path)), random, wrapped):
        assert {int(a) for _ in range(10) for a in policy.action(step).action} == {1, 3}
    assert set(greedy_policy.GreedyPolicy(agent.policy).action(step).action.numpy()) <= {1, 3}


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_a_row_without_a_legal_action_is_an_error_unless_the_episode_has_ended(mode):
    agent = small_agent(MASKED, CHOICE)
    train, steps = compiled(agent.train, mode), masked_batch(agent)
    steps.observation["action_mask"][0, 1] = 0
    steps.discount[0, 0] = 0
    assert np.isfinite(train(tensors(steps)).loss)
    steps.discount[0, 0], before = 1, state(agent)
    with pytest.raises(tf.errors.InvalidArgumentError, match="at least one legal choice"):
        flushed(agent, train, steps)
    assert same(before, state(agent))


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_a_policy_refuses_a_row_without_a_legal_action(mode):
    agent = small_agent(MASKED, CHOICE)
    step = first_step(masked_batch(agent, legal=0))
    for policy in (agent.policy, agents.RandomPolicy(agent.time_step_spec, CHOICE)):
        act = compiled(policy.action, mode)
        with pytest.raises(tf.errors.InvalidArgumentError, match="at least one legal choice"):
            act(step)
        ended = step._replace(step_type=tf.fill([8], ts.StepType.LAST))
        assert set(act(ended).action.numpy()) <= {1, 2, 3, 4}


def test_a_nested_mask_goes_by_name():
    action = collections.namedtuple("Action", "move fire")(
        CHOICE, BoundedTensorSpec([], tf.int64, 0, 1)
    )
    mask = {"move": tf.constant([[1, 0, 0, 0]]), "fire": tf.constant([[0, 1]])}
    spec = {name: tf.TensorSpec(flags.shape[1:], tf.int32) for name, flags in mask.items()}
    agent = small_agent({"action_mask": spec}, action)
    assert agent.policy.action(ts.restart({"action_mask": mask}, 1)).action == (1, 1)
    with pytest.raises(ValueError, match=r"expected 4 \+ 2 flags.*got 2 \+ 4"):
        small_agent({"action_mask": {"move": spec["fire"], "fire": spec["move"]}}, action)


def test_bad_masks_actions_and_targets_are_refused():
    with pytest.raises(ValueError, match=r"expected 4 flags.*got 3"):
        small_agent({"action_mask": tf.TensorSpec([3], tf.bool)}, CHOICE)
    with pytest.raises(ValueError, match=r"target_entropy: expected at most 1\.386"):
        small_agent(action=CHOICE, target_entropy=2.0)
    agent = small_agent(action=CHOICE)
    steps = batch(agent)
    steps.action[0] = 0
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="action of the batch is out of bounds"
    ):
        agent.train(tensors(steps))


@pytest.mark.skipif(np.__version__ >= "2", reason="stock's categorical network needs NumPy 1")
def test_stocks_networks_and_splitter_learn_the_best_legal_action():
    action = BoundedTensorSpec([], tf.int32, 0, 3)
    agent = agents.DiscreteSacAgent(
        ts.time_step_spec(MASKED),
        action,
        QNetwork(OBSERVATION, action, fc_layer_params=(8,)),
        ActorDistributionNetwork(OBSERVATION, action, fc_layer_params=(8,)),
        *(tf.keras.optimizers.Adam(0.03) for _ in range(3)),
        observation_and_action_constraint_splitter=lambda o: (o["x"], o["action_mask"]),
        gamma=0.0,
    )
    agent.initialize()
    steps = batch(agent, size=64)
    steps.observation["action_mask"][:] = 1, 1, 1, 0
    steps.action[:] = np.arange(64)[:, None] % 4
    steps.reward[:] = steps.action
    train = tf.function(agent.train)
    for _ in range(150):
        train(tensors(steps))
    greedy = greedy_policy.GreedyPolicy(agent.policy).action(first_step(steps)).action
    assert set(greedy.numpy()) == {2}


def test_discrete_leaves_show_their_mode_and_probabilities(tmp_path):
    action = {"gear": CHOICE, "valves": BoundedTensorSpec([2], tf.int64, 0, [1, 2])}
    agent = small_agent(action=action | {"force": BoundedTensorSpec([], tf.float32, 0, 1)})
    steps = tensors(batch(agent))
    gear = agent.policy.distribution(trajectory.to_transition(steps)[0]).action["gear"]
    with tf.summary.create_file_writer(str(tmp_path), max_queue=0).as_default():
        agent.train(steps)
    tags = {tag: points[0][1] for tag, points in read_events(tmp_path).items()}
    assert tags["actions/gear/probability/4"] == pytest.approx(np.mean(gear.prob(4)))
    assert tags["actions/gear/act_mode/mean"] == pytest.approx(np.mean(gear.mode()))
    assert sum(tags[f"actions/valves/probability/1/{i}"] for i in range(3)) == pytest.approx(1)
    assert "actions/force/act_mean/mean" in tags
