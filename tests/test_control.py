import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.specs import tensor_spec

from tfa_ext import environments, training
from tfa_ext.environments.trigonometry import sin_cos

IDS = {
    "tf/Pendulum": "Pendulum-v1",
    "tf/CartPole": "CartPole-v1",
    "tf/MountainCarContinuous": "MountainCarContinuous-v0",
    "tf/Acrobot": "Acrobot-v1",
}


@pytest.mark.parametrize("name", IDS)
def test_every_step_is_gymnasiums(name):
    env, truth = environments.load(name, batch_size=3, seed=0), gymnasium.make(IDS[name])
    for ours, space in (
        (env.observation_spec(), truth.observation_space),
        (env.action_spec(), truth.action_space),
    ):
        theirs = tensor_spec.from_spec(environments.space_to_spec(space))
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        np.testing.assert_allclose(
            [ours.minimum, ours.maximum], [theirs.minimum, theirs.maximum], rtol=1e-6
        )
    truth.action_space.seed(0)
    truth.reset(seed=0)
    spec, limit, step = env.action_spec(), truth.spec.max_episode_steps, env.reset()
    elapsed, endings = np.zeros(3, int), set()
    for _ in range(limit + 20):
        states = np.array([variable.numpy() for variable in env.state], np.float64).T
        # Row 0 pushes along its motion, which reaches the goals, walls and speed limits.
        actions = np.array([truth.action_space.sample() for _ in range(3)])
        actions[0] = spec.maximum if states[0, -1] > 0 else spec.minimum
        before, step = step, env.step(actions)
        for row in range(3):
            if before.is_last()[row]:
                assert (step.is_first()[row], step.reward[row], step.discount[row]) == (True, 0, 1)
                elapsed[row] = 0
                continue
            truth.unwrapped.state, truth.unwrapped.steps_beyond_terminated = (
                states[row].copy(),
                None,
            )
            observation, reward, terminated, *_ = truth.unwrapped.step(actions[row])
            elapsed[row] += 1
            np.testing.assert_allclose(step.observation[row], observation, rtol=0, atol=1e-5)
            assert step.reward[row].numpy() == pytest.approx(reward, abs=1e-5)
            assert step.is_last()[row] == (terminated or elapsed[row] == limit)
            assert step.discount[row] == 1 - terminated
            endings |= {terminated} if step.is_last()[row] else set()
    assert (True in endings) == (name != "tf/Pendulum")
    assert env.max_episode_steps == limit


@pytest.mark.parametrize("name", IDS)
def test_first_states_are_spread_as_gymnasiums(name):
    truth = gymnasium.make(IDS[name])
    theirs = np.array([truth.reset(seed=seed)[0] for seed in range(3000)])
    ours = environments.load(name, batch_size=3000, seed=0).reset().observation.numpy()
    for quantile in (0, 0.25, 0.75, 1):
        gap = np.abs(np.quantile(ours, quantile, 0) - np.quantile(theirs, quantile, 0))
        assert np.all(gap <= 0.06 * np.ptp(theirs, 0))


def test_a_policy_trained_in_the_graph_works_in_gymnasium(tmp_path):
    training.train_sac("tf/Pendulum", tmp_path, steps=15_000, hidden=(64, 64))
    env = environments.load("Pendulum-v1", batch_size=50, seed=0)
    assert (
        training.Evaluator(GreedyPolicy(training.load_agent(tmp_path).policy), env)().mean() > -200
    )


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="tf/Pendulum"):
        environments.load("tf/pendulum")
    assert environments.load("tf/Pendulum").step([[2]]).reward.dtype == tf.float32


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-10)])
def test_sine_and_cosine_under_xla_match_numpy(dtype, tolerance):
    angles = np.linspace(-13, 13, 10_001).astype(dtype)
    found = tf.function(sin_cos, jit_compile=True)(angles)
    np.testing.assert_allclose(found, [np.sin(angles), np.cos(angles)], atol=tolerance, rtol=0)
    near = tf.function(sin_cos, jit_compile=True)(np.linspace(1.57, 1.572, 10_001).astype(dtype))
    assert np.abs(near).max() <= 1
