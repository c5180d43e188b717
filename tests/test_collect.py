import json
import time

import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, python

from tfa_ext import agents, analysis, environments, training, utils
from tfa_ext.training.rollout import rollout

RUN = ROOT / "tests/data/run_v1"


def test_collected_steps_are_gymnasiums(tmp_path):
    assert training.collect("Pendulum-v1", tmp_path, steps=1801, num_envs=3, seed=1) == 1801 + 9
    truth, count = gymnasium.make("Pendulum-v1").unwrapped, 0
    (pairs,) = utils.load_tfrecord_dataset(
        tmp_path, as_experience=True, batch_size=9999
    ).as_numpy_iterator()
    for (now, then), action, reward, kind in zip(
        pairs.observation, pairs.action, pairs.reward, pairs.step_type, strict=True
    ):
        if kind[0] != 2:
            truth.state, count = np.array([np.arctan2(now[1], now[0]), now[2]]), count + 1
            observation, gain, *_ = truth.step(action[0])
            np.testing.assert_allclose([*then, reward[0]], [*observation, gain], atol=1e-4)
    assert count == 1800
    assert pairs.action.std() == pytest.approx(4 / 12**0.5, rel=0.05)
    found = analysis.inspect_dataset(tmp_path)
    episodes = [
        e.reward.sum()
        for e in utils.load_tfrecord_dataset(tmp_path, episodes=True).as_numpy_iterator()
    ]
    assert (found["steps"], found["episodes"]) == (1801, 9)
    assert found["returns"]["mean"] == pytest.approx(np.mean(sorted(episodes)[:9]))


def test_a_seed_fixes_the_bytes(tmp_path):
    def content(name, seed):
        training.collect("CartPole-v1", tmp_path / name, steps=99, seed=seed)
        return (tmp_path / name / "steps.tfrecord").read_bytes()

    assert content("a", 0) == content("b", 0) != content("c", 1)
    with pytest.raises(FileExistsError, match="already holds a dataset"):
        content("a", 0)


def test_a_policy_for_another_environment_is_refused(tmp_path):
    with pytest.raises(ValueError, match="action: expected float32"):
        training.collect("CartPole-v1", tmp_path / "out", policy=RUN)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("option", [{"metadata": {"by": "me"}}, {"overwrite": True}])
def test_a_writer_option_that_collect_sets_is_refused_before_any_file_is_made(option, tmp_path):
    with pytest.raises(TypeError, match=next(iter(option))):
        training.collect("CartPole-v1", tmp_path / "out", steps=5, **option)
    assert not (tmp_path / "out").exists()


def test_numpy_integers_serve_as_counts_and_seeds(tmp_path):
    training.collect("CartPole-v1", tmp_path, steps=np.int64(5), seed=np.int64(1))
    (plan,) = analysis.inspect_dataset(tmp_path)["metadata"].values()
    assert (plan["steps"], plan["seed"]) == (5, 1)


def test_ranges_and_non_finite_counts(tmp_path):
    spec = {"x": tf.TensorSpec([2]), "text": tf.TensorSpec([], tf.string)}
    with utils.RecordWriter(tmp_path / "a", spec) as writer:
        writer.write({"x": [[np.nan, -2], [np.inf, 5], [np.nan, 0]], "text": ["a", "b", "c"]})
    found = analysis.inspect_dataset(tmp_path)
    assert found["leaves"]["x"] == {"spec": "float32 (2,)", "min": -2, "max": 5, "nan": 2, "inf": 1}
    assert (found["steps"], found["episodes"]) == (3, None)


def test_collect_inspect_and_salvage_from_the_command_line(tmp_path):
    def cli(*arguments):
        return python("-m", "tfa_ext", *arguments, cwd=tmp_path)

    done = cli(
        "collect",
        "Pendulum-v1",
        "--out=d",
        "--steps=2000",
        f"--policy={RUN}",
        "--num-envs=2",
        "--json",
    )
    assert json.loads(done.stdout)["steps"] == 2000
    path = tmp_path / "d/steps.tfrecord"
    path.write_bytes(path.read_bytes()[:-5])
    done = cli("inspect", "d")
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "d/steps.tfrecord" in done.stderr
    assert "Kept 2,007 records" in cli("salvage", "d", "--out=e").stdout
    report = cli("inspect", "e").stdout
    assert "steps: 1,999, episodes: 9" in report
    assert float(report.split("mean: ")[1].split(",")[0]) > -400


def test_a_policy_that_ignores_its_observation_still_steps_after_it_is_read():
    env, calls = environments.load("Pendulum-v1"), []
    policy, execute = agents.RandomPolicy(env.time_step_spec(), env.action_spec()), env._execute

    def slow(function, *arguments):
        time.sleep(0.01 * ("current" in function.__name__))
        calls.append("current" in function.__name__)
        return execute(function, *arguments)

    env._execute = slow
    run = tf.function(lambda n: rollout(env, policy.action, (policy.action_spec, ()), n, ()))
    for _ in range(10):
        run(tf.constant(2))
    assert calls == [True, False, False] * 10
