import json
import random
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf
from support import Tracking, child_environment, read_events, same, small_agent, state

from tfa_ext import environments, training
from tfa_ext.training import save_points
from tfa_ext.training.run_folder import RunFolder, exclusive

SMALL = {"hidden": (8,), "batch_size": 8, "jit_compile": False, "summary_interval": 100}
RUN = SMALL | {"steps": 1000, "save_interval": 200, "buffer_size": 450, "num_envs": 2}

# Dies in the middle of a save, when the checkpoint is written and its checksums are not.
TRAIN = """
import os, signal, sys
from tfa_ext import cli
from tfa_ext.training import documents

write, saves = documents.write, []
def dying(path, content):
    saves.append(path.name == "checksums.json")
    if sum(saves) == int(sys.argv[1]):
        os.kill(os.getpid(), signal.SIGKILL)
    write(path, content)
documents.write = dying
cli.main(sys.argv[2:])
"""


def train(folder, env="tf/Pendulum", **changes):
    return training.train_sac(env, folder, **RUN | changes)


def variables(folder):
    reader = tf.train.load_checkpoint(str(RunFolder(folder).save_point().path / "variables"))
    names = sorted(name for name in reader.get_variable_to_shape_map() if "GRAPH" not in name)
    return [reader.get_tensor(name) for name in names]


def curves(folder):
    events = read_events(folder)
    return {tag: [(s, v.tolist()) for s, v in events[tag]] for tag in events if "speed" not in tag}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    train(folder := tmp_path_factory.mktemp("whole"))
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def test_processes_killed_at_random_and_during_a_save_end_where_a_whole_run_does(tmp_path):
    def start(folder, fatal_save):
        flags = ["--steps=6000", "--hidden=8", "--batch-size=8", "--save-interval=300", "--keep=2"]
        flags += ["--buffer-size=1000", "--n-step=2", "--no-jit-compile", f"--logdir={folder}"]
        command = [sys.executable, "-c", TRAIN, str(fatal_save), "train", "tf/Pendulum", *flags]
        return subprocess.Popen(command, env=child_environment(), stderr=subprocess.DEVNULL)

    killed, rng = tmp_path / "killed", random.Random(0)
    assert start(killed, 3).wait() == -9
    assert list(killed.glob("saves/.3-*"))
    for _ in range(2):
        before, process = save_points.find(killed)[-1], start(killed, -1)
        while save_points.find(killed)[-1] == before:
            assert process.poll() is None
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        assert process.wait() == -9
    for folder in (killed, tmp_path / "whole"):
        assert start(folder, -1).wait() == 0
    assert same(variables(killed), variables(tmp_path / "whole"))
    assert curves(killed) == curves(tmp_path / "whole")


@pytest.mark.parametrize("pattern", ["variables.data*", "state.json", "../../replay/5-*"])
def test_a_damaged_newest_save_costs_only_the_steps_since_the_one_before(whole, copy, pattern):
    (file,) = RunFolder(copy).save_point().path.glob(pattern)
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)
    assert RunFolder(copy).resume_point().number == 4
    assert train(copy).eval_return == RunFolder(whole).read_result()["eval_return"]
    assert same(variables(copy), variables(whole))
    assert train(copy, steps=1100).steps == 1100


@pytest.mark.parametrize("lost", ["replay/*", "replay/4-*"])
def test_whole_weights_are_not_given_up_for_a_lost_buffer(copy, lost):
    for path in copy.glob(lost):
        path.unlink()
    before = contents(copy)
    assert train(copy).steps == 1000
    with pytest.raises(ValueError, match="cannot go on without its replay buffer"):
        train(copy, steps=2000)
    assert contents(copy) == before


def test_a_full_disk_keeps_the_earlier_saves(whole, tmp_path, monkeypatch):
    savez = np.savez

    def full(path, *arrays):
        if path.name.startswith("3-"):
            path.write_bytes(b"PK")
            raise OSError(28, "No space left on device")
        savez(path, *arrays)

    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full)
        with pytest.raises(OSError, match=r"cannot save.*No space left"):
            train(tmp_path)
    assert len(list(tmp_path.glob("saves/*"))) == len(list(tmp_path.glob("replay/*"))) == 2
    train(tmp_path)
    assert same(variables(tmp_path), variables(whole))


def test_other_settings_and_a_second_process_are_refused_and_the_same_change_nothing(copy):
    before = contents(copy)
    with pytest.raises(ValueError, match=r"batch_size was 8, not 9.*hidden was \[8\], not \[4\]"):
        train(copy, hidden=(4,), batch_size=9)
    with pytest.raises(ValueError, match="at 1000 already"):
        train(copy, steps=500)
    with exclusive(copy), pytest.raises(BlockingIOError, match="in use by another process"):
        train(copy)
    assert train(copy).steps == 1000
    assert contents(copy) == before


def test_more_steps_extend_the_run_and_the_newest_and_best_saves_are_kept(copy):
    scores = {p.steps: p.state["eval_return"] for p in RunFolder(copy).saves()}
    assert train(copy, steps=1600, keep=2).updates == 1600 - 256
    scores |= {
        step: float(value) for step, value in read_events(copy)["eval/return"] if step > 1000
    }
    kept = {point.steps for point in RunFolder(copy).saves()}
    assert kept == {*sorted(scores)[-2:], max(scores, key=scores.get)}
    assert RunFolder(copy).save_point("best").steps == max(scores, key=scores.get)
    assert [step for step, _ in read_events(copy)["sac/alpha"]] == list(range(0, 1344, 100))
    assert len(list(copy.glob("replay/*"))) <= 4


def test_gymnasium_starts_a_new_episode_and_trains_on_no_false_transition(tmp_path):
    class Clock(Tracking):
        def observe(self):
            super().observe()
            if self.time == 0:
                self.start = self.goal
            return np.float32([self.start + self.time])

    def run(steps):
        env = environments.load(Clock, seed=0, length=1000)
        agent = small_agent(env.observation_spec(), env.action_spec())
        settings = {"batch_size": 4, "jit_compile": False, "warmup_steps": 10}
        training.train(agent, env, steps=steps, logdir=tmp_path, resume=True, **settings)
        return agent

    agent = [run(steps) for steps in (30, 60, 90)][-1]
    assert same(state(agent), state(run(90)))
    replay = training.ReplayBuffer(agent.time_step_spec, agent.action_spec, 1000, seed=0)
    replay.restore(RunFolder(tmp_path).save_point().replay_segments())
    sample = replay.sample(3000)
    np.testing.assert_allclose(sample.next_observation - sample.observation, 1, atol=1e-4)
    assert len(replay) == len(np.unique(sample.observation)) == 90


def test_offline_and_bandit_runs_resume(tmp_path):
    training.collect("tf/Pendulum", tmp_path / "data", steps=100)
    options = {"dataset": tmp_path / "data", "num_envs": 1, "agent": "sac"}
    for name, steps in (("a", 200), ("a", 400), ("b", 400)):
        train(tmp_path / name, steps=steps, **options)
    assert same(*(state(training.load_agent(tmp_path / name)) for name in "ab"))
    shutil.rmtree(tmp_path / "data")
    training.collect("tf/Pendulum", tmp_path / "data", steps=100, seed=1)
    with pytest.raises(ValueError, match="not those that this run was started on"):
        train(tmp_path / "a", steps=600, **options)
    for steps in (320, 640):
        assert training.train_bandit("bandit/Linear", tmp_path / "c", steps=steps).steps == steps
    steps, regret = np.transpose(read_events(tmp_path / "c")["regret/cumulative"])
    assert np.all(np.diff(steps) == 16)
    assert np.all(np.diff(regret) >= 0)
    assert json.loads((tmp_path / "c/result.json").read_text())["updates"] == 40
