import numpy as np
import pytest
import tensorflow as tf
from support import (
    ACTION,
    Tracking,
    batch,
    compiled,
    same,
    small_agent,
    state,
    tensors,
)
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts

from tfa_ext import agents, environments, training
from tfa_ext.agents.encoding import ObservationEncoder


def test_nested_observations_and_actions_of_any_shape_and_dtype():
    observation = {
        "image": BoundedTensorSpec([2, 2], tf.uint8, 0, 255),
        "mode": BoundedTensorSpec([], tf.int64, -1, 2),
        "parts": (tf.TensorSpec([2], tf.float64), tf.TensorSpec([], tf.bool), tf.TensorSpec([0])),
    }
    action = {
        "grid": BoundedTensorSpec([2, 2], tf.float64, [[0, 5], [-3, 7]], [[1, 5], [3, 900]]),
        "lever": BoundedTensorSpec([], tf.float32, 2, 3),
    }
    agent = small_agent(observation, action)
    experience = tensors(batch(agent))
    assert np.isfinite(compiled(agent.train, "graph")(experience).loss)
    first = tf.nest.map_structure(lambda leaf: leaf[:, 0], experience.observation)
    chosen = agent.collect_policy.action(ts.restart(first, 8)).action
    for key, spec in action.items():
        assert chosen[key].dtype == spec.dtype
        assert chosen[key].shape == (8, *spec.shape)
        assert np.all((spec.minimum <= chosen[key].numpy()) & (chosen[key].numpy() <= spec.maximum))
    unbatched = tf.nest.map_structure(lambda leaf: leaf[0], first)
    assert agent.policy.action(ts.restart(unbatched)).action["grid"].shape == (2, 2)


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_one_seed_fixes_weights_actions_and_updates(mode):
    def run(seed):
        agent = small_agent(seed=seed)
        train, act = compiled(agent.train, mode), compiled(agent.collect_policy.action, mode)
        for _ in range(2):
            train(tensors(batch(agent)))
        actions = [act(ts.restart(tf.ones([1, 3]), 1)).action for _ in range(2)]
        assert not same(actions[:1], actions[1:])
        return state(agent) + actions

    first = run(1)
    assert same(first, run(1))
    assert not same(first, run(2))


def test_the_two_critics_start_apart_and_their_targets_equal():
    agent = small_agent()
    first, second = (critic.get_weights() for critic in agent._critics)
    assert not same(first, second)
    assert same(second, agent._target_critic_network_2.get_weights())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": {"a": tf.TensorSpec([1])}}, "action/a: SAC needs finite bounds"),
        ({"action": BoundedTensorSpec([1], tf.float32, 0, np.inf)}, "unbounded"),
        ({"action": BoundedTensorSpec([1], tf.float32, -3.4e38, 3.4e38)}, "unbounded"),
        ({"action": {"a": tf.TensorSpec([], tf.int32)}}, "action/a: expected integers with bounds"),
        ({"distribution": "deterministic"}, "SAC needs a class that samples"),
        ({"n_step_update": 0}, "n_step_update"),
        ({"conservative": True, "cql_alpha": -1.0}, "cql_alpha"),
        ({"observation": {"text": tf.TensorSpec([], tf.string)}}, "observation/text.*string"),
        ({"observation": tf.TensorSpec([None])}, "fixed shape"),
        ({"hidden": (8, 0)}, "hidden"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"gamma": 99}, "gamma"),
        ({"precision": "float16"}, "precision"),
        ({"seed": -1}, "seed"),
    ],
)
def test_refusals_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        small_agent(**options)


def test_statistics_are_those_of_all_the_batches():
    encoder = ObservationEncoder(tf.TensorSpec([2]))
    rng = np.random.default_rng(0)
    data = rng.normal([5, -1000], [0.01, 30], (4, 50, 2)).astype(np.float32)
    data[2:] += 1
    for rows in data:
        encoder.update(tf.constant(rows))
    np.testing.assert_allclose(encoder.mean, data.mean((0, 1)), rtol=1e-5)
    np.testing.assert_allclose(encoder.variance, data.var((0, 1)), rtol=1e-3)


def test_huge_observations_leave_the_first_update_finite_and_actions_free():
    agent = small_agent(action=ACTION)
    experience = batch(agent, 64)
    experience.observation[:] *= 1000
    actions = agent.policy.action(ts.restart(tf.constant(experience.observation[:, 0]), 64)).action
    assert np.mean(np.abs(actions[:, 0]) > 0.99) < 0.1
    assert np.isfinite(agent.train(tensors(experience)).loss)


@pytest.mark.parametrize(
    ("scale", "offset", "precision"),
    [(1000, 5000, "float32"), (1e-4, 0, "float32"), (1, 0, "bfloat16")],
)
def test_it_learns_at_any_observation_scale(scale, offset, precision):
    env, eval_env = (environments.load(Tracking(scale, offset), seed=seed) for seed in (0, 1))
    agent = agents.make_sac_agent(
        env.time_step_spec(), env.action_spec(), hidden=(32, 32), seed=0, precision=precision
    )
    training.train(agent, env, steps=2500, batch_size=64, jit_compile=False)
    # The best constant action earns -4.
    assert training.Evaluator(GreedyPolicy(agent.policy), eval_env)(20).mean() > -1
