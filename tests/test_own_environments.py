"""Environments and runs as a newcomer writes them."""

import json
import sys

import numpy as np
import pytest
from support import python
from tf_agents.environments import tf_wrappers

from tfa_ext import agents, analysis, cli, environments, training

SOURCE = """
import gymnasium
import numpy as np
from tf_agents.environments import py_environment
from tf_agents.specs import BoundedArraySpec
from tf_agents.trajectories import time_step

class Reach(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    pay = 1.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.uniform(-1, 1, 1), {}

    def step(self, action):
        return np.zeros(1), self.pay, True, False, {}

class Broken(Reach):
    def step(self, action):
        return {}["speed"]

class Walk(py_environment.PyEnvironment):
    def __init__(self, length=2):
        super().__init__(handle_auto_reset=True)
        self.length = length

    def observation_spec(self):
        return BoundedArraySpec([1], np.float32, -1, 1)

    action_spec = observation_spec

    def _reset(self):
        self.time = 0
        return time_step.restart(np.random.uniform(-1, 1, 1).astype("f"))

    def _step(self, action):
        self.time += 1
        end = time_step.termination if self.time == self.length else time_step.transition
        return end(np.zeros(1, "f"), 1.0)

def not_an_environment():
    raise SystemExit
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("own")
    del sys.modules["own"]


@pytest.mark.parametrize("name", ["own:Reach", "own.py:Reach", "own:Walk"])
def test_a_class_loads_by_name_and_passes_the_check(own, name):
    env = environments.load(name, batch_size=2, seed=0)
    env.reset()
    assert env.step(np.zeros((2, 1), "f")).reward.numpy().tolist() == [1, 1]
    environments.check_environment(getattr(own, name.split(":")[1]), steps=5)


@pytest.mark.parametrize("name", ["own:not_an_environment", "own:Pendulum"])
def test_a_name_finds_nothing_but_an_environment_class(own, name):
    with pytest.raises(ValueError, match="no environment class"):
        environments.load(name)


def test_a_run_on_a_wrapper_does_not_name_the_task_inside(own):
    env = tf_wrappers.TFEnvironmentBaseWrapper(environments.load("own:Reach"))
    agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), hidden=(4,))
    training.train(agent, env, steps=3, logdir="run", jit_compile=False)
    with pytest.raises(ValueError, match="does not name its environment"):
        training.evaluate_run("run")


def test_py_environments_are_seeded_row_by_row_and_evolve(own):
    seeds = []
    seeded = type("Seeded", (own.Walk,), {"seed": lambda _, seed: seeds.append(seed)})
    environments.load(seeded, batch_size=3, seed=5)
    assert seeds == [5, 6, 7]
    assert training.evolve("own:Walk", "run", generations=1, population=4).eval_return == 2


def test_the_check_passes_a_seed_only_where_one_is_wanted(own):
    environments.check_environment(lambda length=2: own.Walk(length), steps=5)
    with pytest.raises(ValueError, match="same seed gave different steps"):
        environments.check_environment(lambda _: own.Walk(), steps=5)


def test_a_run_of_train_is_evaluated_afresh_after_its_environment_changes(own):
    env = environments.load(own.Reach)
    agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), hidden=(4,), gamma=0.5)
    training.train(agent, env, steps=3, logdir="run", jit_compile=False)
    assert training.load_agent("run").gamma == 0.5
    assert training.evaluate_run("run", episodes=2)[0].eval_return == 1
    own.Reach.pay = 7.0
    assert training.evaluate_run("run", episodes=2)[0].eval_return == 7
    with pytest.raises(FileExistsError, match="resume=True"):
        training.train(agent, env, steps=3, logdir="run")


def test_an_agent_with_other_options_is_not_guessed_at(own):
    env = environments.load(own.Reach)
    specs = env.time_step_spec(), env.action_spec()
    agent = agents.make_sac_agent(*specs, hidden=(4,), reward_scale_factor=3.0)
    training.train(agent, env, steps=3, logdir="run", jit_compile=False)
    with pytest.raises(ValueError, match="does not describe its agent"):
        training.load_agent("run")


def test_collect_takes_a_class(own):
    training.collect(own.Walk, "data", steps=4)
    assert analysis.inspect_dataset("data")["returns"]["mean"] == 2
    with pytest.raises(TypeError, match="env: expected a name"):
        training.collect(lambda: own.Walk(), "more", steps=4)


def test_an_error_names_the_line_of_the_users_environment(own, tmp_path):
    done = python("-m", "tfa_ext", "collect", "own:Broken", "--out=d", "--steps=1e1", cwd=tmp_path)
    line = SOURCE.splitlines().index('        return {}["speed"]') + 1
    assert done.stderr.endswith(f"KeyError: 'speed' (in own.py, line {line}, step)\n")


def test_a_finished_run_says_that_nothing_was_trained(own, capsys, tmp_path):
    for said in (False, True):
        training.train_sac(own.Reach, "run", steps=3, hidden=[4], jit_compile=False, progress=True)
        assert ("nothing was trained" in capsys.readouterr().err) == said
    stored = json.loads((tmp_path / "run/settings.json").read_text())
    assert stored["settings"]["env"]["name"] == "own:Reach"


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--batch_size=64", "did you mean --batch-size?"), ("--steps=1.5", "expected a whole number")],
)
def test_a_mistyped_flag_gets_a_hint(capsys, flag, message):
    with pytest.raises(SystemExit):
        cli.main(["train", "Pendulum-v1", flag])
    assert message in capsys.readouterr().err


def test_a_bandit_run_keeps_its_array_options_whole(tmp_path):
    means = np.array([1.0] * 9)
    training.train_bandit("bandit/Bernoulli", tmp_path, steps=16, means=means)
    assert training.evaluate_run(tmp_path)[0].eval_return == 1
    means[-1] = 0
    with pytest.raises(ValueError, match="env/means was"):
        training.train_bandit("bandit/Bernoulli", tmp_path, steps=32, means=means)
