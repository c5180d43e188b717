import json
import shutil
import sys

import numpy as np
import pytest
import scipy.stats
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from support import ROOT, batch, python, small_agent
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts

from tfa_ext import training, utils
from tfa_ext.environments.gymnasium_env import GymnasiumBatch
from tfa_ext.training import run_evaluation, save_points
from tfa_ext.training.run_folder import RunFolder

PUSH = BoundedTensorSpec([2], tf.float32, [-1, 0], [1, 4])
CASES = {
    "continuous": (tf.TensorSpec([3], tf.float64), PUSH),
    "masked": (
        {"action_mask": BoundedTensorSpec([4], tf.int8, 0, 2), "x": tf.TensorSpec([3])},
        BoundedTensorSpec([], tf.int64, -1, 2),
    ),
    "nested": (
        {
            "Camera 1": BoundedTensorSpec([10, 10, 3], tf.uint8, 0, 255),
            "parts": (BoundedTensorSpec([], tf.int64, 0, 5), tf.TensorSpec([2, 2])),
        },
        {
            "arm": (PUSH, BoundedTensorSpec([2], tf.int32, 0, [2, 4])),
            "mix": utils.simplex_spec(3),
            "switches": BoundedTensorSpec([3], tf.int8, 0, 1),
        },
    ),
}

WITHOUT_US = """
import sys
sys.modules.update(tfa_ext=None, tf_agents=None, tensorflow_probability=None)
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
print(model.signatures["serving_default"](observation=tf.ones([1, 3]))["action"].numpy()[0, 0])
"""


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(ROOT / "tests/data/run_v1", tmp_path / "é [1]")


def test_evaluation_gives_an_interval_and_is_stored(run, monkeypatch):
    (last,) = training.evaluate_run(run, episodes=7)
    (file,) = run.glob("evaluations/*")
    returns = json.loads(file.read_text())["returns"]
    interval = scipy.stats.t.interval(0.95, 6, np.mean(returns), scipy.stats.sem(returns))
    assert (last.eval_return, last.low, last.high) == pytest.approx((np.mean(returns), *interval))
    assert len(set(returns)) == 7
    played, play = [], run_evaluation._play
    monkeypatch.setattr(run_evaluation, "_play", lambda *a, **k: played.append(1) or play(*a, **k))
    every = training.evaluate_run(run, episodes=7, save="all")
    assert [result.cached for result in every] == [False] * len(played) + [True]
    assert every[0].steps < every[-1].steps
    assert every[0].eval_return != every[-1].eval_return == last.eval_return
    assert (
        training.evaluate_run(run, episodes=7, seed=np.int64(1))[0].eval_return != last.eval_return
    )


@pytest.mark.parametrize(("which", "name"), [("last", "2-step-6000"), (3005, "1-step-3005")])
def test_only_the_save_point_asked_for_is_read(run, monkeypatch, which, name):
    read, checksum = set(), save_points._checksum
    monkeypatch.setattr(save_points, "_checksum", lambda p: read.add(p.parent.name) or checksum(p))
    assert RunFolder(run).save_point(which).path.name == name
    assert read == {name}


def test_a_damaged_save_point_is_never_chosen(run):
    (run / "saves/2-step-6000/variables.index").write_bytes(b"")
    assert RunFolder(run).save_point().steps == 3005
    with pytest.raises(ValueError, match="one of 3005, got 6000"):
        RunFolder(run).save_point(6000)


def test_an_environment_that_does_not_fit_is_closed(run, monkeypatch):
    closed = []
    monkeypatch.setattr(GymnasiumBatch, "close", lambda _: closed.append(True))
    with pytest.raises(ValueError, match="does not fit the agent"):
        training.evaluate_run(run, episodes=2, env="CartPole-v1")
    assert closed


def test_a_stored_module_name_is_not_imported_unasked(run, tmp_path, monkeypatch):
    (tmp_path / "stranger.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    settings = run / "settings.json"
    settings.write_text(settings.read_text().replace("Pendulum-v1", "stranger:Pendulum-v1"))
    with pytest.raises(ValueError, match="add --env stranger:Pendulum-v1"):
        training.evaluate_run(run)
    assert "stranger" not in sys.modules
    assert training.evaluate_run(run, env="stranger:Pendulum-v1")[0].eval_return > -400


@pytest.mark.parametrize("name", CASES)
def test_both_models_match_the_policy(name, tmp_path):
    agent = small_agent(*CASES[name])
    (kernel,) = (v for v in agent.trained_variables if v.name.startswith("actor/kernel_2"))
    kernel.assign(30 * kernel)
    observation = tf.nest.map_structure(lambda x: x[:, 0], batch(agent, 32).observation)
    if name == "masked":
        observation["action_mask"][:, 1] = 1
    agent._encoder.update(observation)
    policy = GreedyPolicy(agent.policy)
    expected = tf.nest.flatten(policy.action(ts.restart(observation, 32)).action)
    made = training.export_policy(agent.policy, tmp_path)
    inputs = dict(zip(made["inputs"], tf.nest.flatten(observation), strict=True))
    model, lite = tf.saved_model.load(made["saved_model"]), Interpreter(made["tflite"])
    assert list(model.signatures) == list(lite.get_signature_list()) == ["serving_default"]
    for act in (model.signatures["serving_default"], lite.get_signature_runner()):
        found = act(**inputs)
        for output, action in zip(made["outputs"], expected, strict=True):
            assert np.asarray(found[output]).dtype == action.numpy().dtype
            assert len(np.unique(action)) > 1
            np.testing.assert_allclose(found[output], action, atol=1e-5)


def test_the_commands_and_a_model_that_loads_without_us(run, tmp_path):
    def cli(*arguments):
        return json.loads(python("-m", "tfa_ext", *arguments, "--json").stdout)

    assert cli("evaluate", run)["eval_return"] > -400
    assert cli("export", run, "--out", tmp_path / "m")["inputs"] == {
        "observation": "float32 (None, 3)"
    }
    step = GreedyPolicy(training.load_agent(run).policy).action(ts.restart(tf.ones([1, 3]), 1))
    done = python("-c", WITHOUT_US, tmp_path / "m")
    assert float(done.stdout) == pytest.approx(step.action.numpy().item(), abs=1e-5)
    with pytest.raises(FileExistsError, match=r"policy\.tflite exists already"):
        training.export_run(run, tmp_path / "m", formats=["tflite"])


def test_a_folder_named_like_a_pattern_takes_both_models(run):
    training.export_run(run, run / "export")
    assert {"saved_model.pb", "policy.tflite"} <= {path.name for path in run.glob("export/*")}
