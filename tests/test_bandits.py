import json

import numpy as np
import pytest
import tensorflow as tf
from support import python, read_events
from tf_agents.bandits.environments import wheel_py_environment
from tf_agents.bandits.environments.bernoulli_action_mask_tf_environment import (
    BernoulliActionMaskTFEnvironment,
)
from tf_agents.bandits.metrics import tf_metrics
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.policies.fixed_policy import FixedPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts

from tfa_ext import agents, analysis, environments, training

NAMES = [f"bandit/{name}" for name in ("Bernoulli", "Linear", "PerArm", "Wheel", "Digits")]


def uniform_policy(env, **options):
    return agents.EpsilonGreedyPolicy(env.time_step_spec(), env.action_spec(), **options)


@pytest.mark.parametrize(
    ("name", "options"), [*((n, {}) for n in NAMES), ("bandit/Linear", {"drift": 2.0})]
)
def test_rewards_are_as_expected_and_stocks_metrics_plug_in(name, options):
    env, seen = environments.load(name, batch_size=20_000, seed=0, **options), []
    regret = tf_metrics.RegretMetric(env.optimal_reward)
    wrong = tf_metrics.SuboptimalArmsMetric(env.optimal_action)
    expected = env.expected_rewards(env.reset().observation).numpy()
    DynamicStepDriver(env, uniform_policy(env), [regret, wrong, seen.append]).run()
    (step,) = seen
    np.testing.assert_array_equal(env.expected_rewards(step.observation), expected)
    chosen = expected[np.arange(20_000), step.action]
    assert np.mean(step.reward - chosen) == pytest.approx(0, abs=0.01)
    assert np.std(step.reward - chosen) < 0.5
    assert regret.result().numpy() == pytest.approx(np.mean(expected.max(1) - chosen), abs=0.01)
    assert wrong.result().numpy() == pytest.approx(np.mean(expected.argmax(1) != step.action))
    np.testing.assert_allclose(env.regret(step.observation, step.action), expected.max(1) - chosen)


def test_drift_moves_the_weights():
    env = environments.load("bandit/Linear", drift=0.05, seed=0)
    before = env.weights.numpy()
    env.step([0])
    assert np.linalg.norm(env.weights - before, axis=0).mean() == pytest.approx(0.05, rel=0.4)


def test_the_wheel_is_stocks():
    env = environments.load("bandit/Wheel", batch_size=5000, seed=0, delta=0.5)
    context = env.reset().observation.numpy()
    np.testing.assert_array_equal(
        env.optimal_action(context), wheel_py_environment.compute_optimal_action(context, 0.5)
    )
    assert np.mean(env.optimal_reward(context) == 50) == pytest.approx(0.75, abs=0.02)


def test_a_masked_arm_is_refused():
    env = environments.load("bandit/PerArm", batch_size=50, seed=0)
    with pytest.raises(tf.errors.InvalidArgumentError, match="masked"):
        env.step([9] * 50)


def test_a_table_with_names_and_conflicting_rows():
    env = environments.load(
        "bandit/Table", features=[[0], [0], [0], [1]], labels=["b", "a", "b", "a"]
    )
    assert env.classes.tolist() == ["a", "b"]
    expected = env.expected_rewards(tf.constant([[0.0], [1.0], [7.0]]))
    np.testing.assert_allclose(expected, [[1 / 3, 2 / 3], [1, 0], [np.nan, np.nan]], rtol=1e-6)
    with pytest.raises(ValueError, match="features: row 1"):
        environments.load("bandit/Table", features=[[0], [np.nan]], labels=[0, 1])


def test_a_table_takes_minus_zero_for_zero():
    env = environments.load("bandit/Table", features=np.round([[0.1], [-0.1]]), labels=[0, 1])
    np.testing.assert_allclose(env.expected_rewards(tf.constant([[0.0], [-0.0]])), 0.5)


def test_epsilon_greedy_takes_any_nonzero_flag_as_on_offer():
    spec = ts.time_step_spec({"action_mask": tf.TensorSpec([3], tf.int32)})
    policy = agents.EpsilonGreedyPolicy(spec, BoundedTensorSpec([], tf.int32, 0, 2))
    arms = policy.distribution(ts.restart({"action_mask": tf.constant([[3, 0, 1]])}, 1)).action
    np.testing.assert_allclose(arms.probs, [[0.5, 0, 0.5]])


@pytest.mark.parametrize(
    "action", [tf.TensorSpec([], tf.int32), BoundedTensorSpec([], tf.float32, 0, 2)]
)
def test_epsilon_greedy_refuses_what_is_not_an_arm(action):
    with pytest.raises(ValueError, match="expected one integer from 0"):
        agents.EpsilonGreedyPolicy(ts.time_step_spec(tf.TensorSpec([1])), action)


def test_epsilon_greedy_logs_the_true_probability():
    env = environments.load("bandit/Bernoulli", means=[0.1, 0.9], batch_size=10_000)
    best = FixedPolicy(np.int32(1), env.time_step_spec(), env.action_spec())
    step = uniform_policy(env, policy=best, epsilon=0.2).action(env.reset())
    np.testing.assert_allclose(
        np.exp(step.info.log_probability), np.where(step.action == 1, 0.9, 0.1), rtol=1e-5
    )
    assert np.mean(step.action) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("agent", ["linucb", "lints", "neural"])
@pytest.mark.parametrize("name", ["bandit/Linear", "bandit/PerArm"])
def test_regret_flattens_and_the_run_can_log(name, agent, tmp_path):
    result = training.train_bandit(name, tmp_path / "run", agent=agent, steps=8000)
    curve = [value for _, value in read_events(tmp_path / "run")["regret/cumulative"]]
    assert curve[-1] - curve[-11] < (0.7 if agent == "neural" else 0.05) * curve[9]
    training.collect(
        name, tmp_path / "log", steps=4000, policy=tmp_path / "run", num_envs=50, epsilon=0.5
    )
    trained = training.load_agent(tmp_path / "run")
    greedy = agents.EpsilonGreedyPolicy(
        trained.time_step_spec, trained.action_spec, trained.policy, 0.0
    )
    value = analysis.estimate_value(tmp_path / "log", greedy, folds=2)
    assert value.doubly_robust.value == pytest.approx(result.eval_return, abs=0.12)
    assert not value.overlap_problems


def test_linucb_reads_digits_from_the_command_line(tmp_path):
    done = python("-m", "tfa_ext", "train", "bandit/Digits", "--steps=5000", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["eval_return"] > 0.85  # The commonest digit is 0.102 of them.


def test_a_seed_fixes_a_bandit_run(tmp_path):
    for name in "ab":
        training.train_bandit("bandit/Wheel", tmp_path / name, agent="lints", steps=320)
    assert (
        read_events(tmp_path / "a")["regret/cumulative"]
        == read_events(tmp_path / "b")["regret/cumulative"]
    )


def test_inside_stocks_mask_wrapper():
    inner = environments.load("bandit/Linear", batch_size=500, seed=0, noise=0)
    env = BernoulliActionMaskTFEnvironment(inner, lambda context, mask: (context, mask), 50.0)
    context, _ = env.reset().observation
    reward = env.step(inner.optimal_action(context)).reward
    np.testing.assert_allclose(reward, inner.optimal_reward(context), atol=1e-6)


def test_a_runs_policy_logs_on_the_problem_it_was_trained_on(tmp_path):
    training.train_bandit("bandit/Linear", tmp_path / "run", steps=1600, problem_seed=5)
    training.collect("bandit/Linear", tmp_path / "log", steps=500, policy=tmp_path / "run")
    assert analysis.inspect_path(tmp_path / "log")["returns"]["mean"] > 0.8
    assert analysis.inspect_path(tmp_path / "run")["steps"] == 1600
