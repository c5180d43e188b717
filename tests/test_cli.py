import json
import signal
import subprocess
import sys
import time

import pytest
from support import ROOT, child_environment, python, read_events

from tfa_ext import training
from tfa_ext.cli import main

OWN_ENVIRONMENT = """
import os
import gymnasium
import support

class Chatty(support.Tracking):
    def reset(self, **options):
        print("from Python")
        os.write(1, b"from C\\n")
        return super().reset(**options)

class Crash(Exception):
    pass

class Broken(support.Tracking):
    def step(self, action):
        raise Crash("the simulator is gone")

gymnasium.register("Chatty-v0", Chatty)
gymnasium.register("Broken-v0", Broken)
"""


def cli(*arguments, cwd):
    (cwd / "mine.py").write_text(OWN_ENVIRONMENT)
    return python("-m", "tfa_ext", *arguments, cwd=cwd)


def test_pendulum_is_learned_and_the_result_printed(tmp_path):
    done = cli(
        "train", "Pendulum-v1", "--steps=12000", "--hidden=64,64", "--logdir=a b", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "a b/result.json").read_text())
    assert result["eval_return"] > -250
    assert f"Return: {result['eval_return']:.5g}" in done.stdout
    assert done.stdout.endswith("tensorboard --logdir 'a b'\n")
    assert "12000/12000" in done.stderr
    assert python("-m", "tfa_ext", "inspect", tmp_path / "a b").stdout.endswith(
        "five points of its curve.\n"
    )
    assert {"eval/return", "sac/alpha", "speed/steps_per_second"} <= set(
        read_events(tmp_path / "a b")
    )


def test_json_is_all_that_reaches_standard_output(tmp_path):
    done = cli("train", "mine:Chatty-v0", "--steps=300", "--num-envs=2", "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (result["steps"], result["eval_episodes"]) == (300, 20)
    assert (tmp_path / result["logdir"] / "saves").is_dir()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Pendulm-v1"], "Pendulm"),
        (["Pendulum-v1", "--hidden=8x8"], "such as 256,256"),
        (["Pendulum-v1", "--logdir=mine.py"], "is a file"),
    ],
)
def test_a_mistake_gets_one_line(arguments, cause, tmp_path):
    done = cli("train", *arguments, cwd=tmp_path)
    assert done.returncode != 0
    assert not done.stdout
    assert len(done.stderr.splitlines()) == 1
    assert cause in done.stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep", "bandit/Linear", "--vary=agent=choice:linucb", "--steps=16", "--logdir"],
        ["evolve", "tf/CartPole", "--generations=1", "--population=2", "--logdir"],
        ["export", str(ROOT / "tests/data/run_v1"), "--out"],
        ["report", str(ROOT / "tests/data/run_v1"), "--out"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_url_is_not_taken_for_a_local_folder(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(training, "tune_threads", lambda **_: None)
    with pytest.raises(ValueError, match="got a URL"):
        main([*arguments, "ram://out", "--traceback"])
    assert not list(tmp_path.iterdir())


def test_an_error_inside_the_environment_is_named(tmp_path):
    done = cli("train", "mine:Broken-v0", cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(
        "tfa-ext: error: mine.Crash: the simulator is gone"
    )
    assert "Traceback" not in done.stderr


def test_ctrl_c_saves_and_exits_cleanly(tmp_path):
    command = [sys.executable, "-m", "tfa_ext", "train", "Pendulum-v1", "--json"]
    with subprocess.Popen(
        [*command, "--steps=99999999", f"--logdir={tmp_path}"],
        env=child_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not any(b"sac/alpha" in path.read_bytes() for path in tmp_path.glob("*tfevents*")):
            assert process.poll() is None
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 0
    assert not result["complete"]
    assert training.load_agent(tmp_path).train_step_counter.numpy() == result["updates"] > 0


def test_help_does_not_import_tensorflow():
    done = python("-X", "importtime", "-m", "tfa_ext", "train", "--help")
    assert "--steps" in done.stdout
    assert "argparse" in done.stderr
    assert "tensorflow" not in done.stderr
