import contextlib
import json
import os
import subprocess
import sys
import time
from concurrent import futures

import numpy as np
import pytest
from support import child_environment, python

from tfa_ext import analysis, training, utils
from tfa_ext.training import parallel, search_spaces

DEADLY = """
import os, pathlib, signal
import gymnasium, support

class Deadly(support.Tracking):
    # Kills its process in the middle of a shard, once for each fuse that a test has laid.
    def step(self, action):
        if self.total == 700:
            for fuse in pathlib.Path(__file__).parent.glob("fuse*"):
                fuse.unlink()
                os.kill(os.getpid(), signal.SIGKILL)
        return super().step(action)

gymnasium.register("Deadly-v0", Deadly)
"""
COLLECT = {"steps": 4500, "shard_steps": 1000}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the deadly environment, and its dataset from one undisturbed process."""
    folder = tmp_path_factory.mktemp("home")
    (folder / "deadly.py").write_text(DEADLY)
    sys.path.append(str(folder))
    training.collect("deadly:Deadly-v0", folder / "alone", **COLLECT)
    yield folder
    sys.path.remove(str(folder))


@pytest.fixture(scope="module")
def pool(home):
    with training.executor(workers=2) as executor:
        yield executor


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_shards_hold_every_step_once_and_no_two_are_alike(home):
    assert analysis.inspect_dataset(home / "alone")["steps"] == 4500
    (rows,) = utils.load_tfrecord_dataset(home / "alone", batch_size=9999)
    assert len(np.unique(np.hstack([rows.observation, rows.action]), axis=0)) == len(rows.reward)


def test_a_local_worker_that_dies_is_replaced(home, pool):
    (home / "fuse").touch()
    training.collect("deadly:Deadly-v0", home / "local", executor=pool, **COLLECT)
    assert not (home / "fuse").exists()
    assert files(home / "local") == files(home / "alone")


def test_a_dask_worker_that_dies_has_its_shard_redone(home):
    import distributed

    with contextlib.ExitStack() as stack:
        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        cluster = distributed.LocalCluster(
            n_workers=0, **local, scheduler_kwargs={"dashboard": False}
        )
        address = stack.enter_context(cluster).scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--no-nanny"]
        command += [
            "--host=127.0.0.1",
            "--nthreads=1",
            "--no-dashboard",
            "--dashboard-address=127.0.0.1:0",
        ]
        options = {"cwd": home, "env": child_environment(), "stderr": subprocess.DEVNULL}
        workers = [stack.enter_context(subprocess.Popen(command, **options)) for _ in range(2)]
        for worker in workers:
            stack.callback(worker.kill)
        cluster.wait_for_workers(2, timeout=60)
        (home / "fuse").touch()
        with training.executor(scheduler=address) as executor:
            training.collect("deadly:Deadly-v0", home / "dask", executor=executor, **COLLECT)
        assert {worker.poll() for worker in workers} == {None, -9}
    assert files(home / "dask") == files(home / "alone")


def test_a_killed_collect_reads_as_unfinished_and_the_same_call_finishes_it(home):
    (home / "fuse").touch()
    flags = ["--steps=4500", "--shard-steps=1000", "--out=killed"]
    assert python("-m", "tfa_ext", "collect", "deadly:Deadly-v0", *flags, cwd=home).returncode == -9
    with pytest.raises(utils.DamagedDataError, match="unfinished"):
        utils.load_tfrecord_dataset(home / "killed")
    utils.salvage(home / "killed", home / "rescued")
    assert 0 < analysis.inspect_dataset(home / "rescued")["records"] <= 770
    with pytest.raises(ValueError, match="seed was 0, not 1"):
        training.collect("deadly:Deadly-v0", home / "killed", seed=1, **COLLECT)
    training.collect("deadly:Deadly-v0", home / "killed", **COLLECT)
    assert files(home / "killed") == files(home / "alone")


def test_a_workers_error_keeps_its_cause(pool):
    with pytest.raises(ValueError, match="invalid literal"):
        list(parallel.run_all(pool, int, ["1", "x"]))


def test_results_come_in_order_within_the_limit():
    running, seen = set(), []

    def task(index):
        running.add(index)
        time.sleep(0.01 * (index % 3))
        seen.append(len(running))
        running.remove(index)
        return index

    with futures.ThreadPoolExecutor(8) as threads:
        assert list(parallel.run_all(threads, task, range(12), limit=2)) == list(range(12))
    assert max(seen) == 2


def test_evolving_on_workers_gives_the_population_of_one_process(pool, tmp_path):
    settings = {"population": 20, "episodes": 2, "hidden": (4,)}
    training.evolve("CartPole-v1", tmp_path / "here", generations=12, **settings)
    # The second call meets workers that have to catch up on all the selections.
    for generations in (10, 12):
        training.evolve(
            "CartPole-v1", tmp_path / "there", generations=generations, executor=pool, **settings
        )
    here, there = (training.load_agent(tmp_path / name).members for name in ("here", "there"))
    np.testing.assert_array_equal(here, there)


def test_a_sweep_ranks_survives_a_failure_and_resumes(pool, tmp_path):
    space = {"learning_rate": [1e-9, -1.0, 1e-2]}
    settings = {"steps": 700, "hidden": [16], "batch_size": 32, "jit_compile": False, "seeds": 1}
    ranked = training.sweep("deadly:Deadly-v0", tmp_path / "a", space, executor=pool, **settings)
    assert [trial.settings["learning_rate"] for trial in ranked] == [1e-2, 1e-9, -1]
    assert "learning_rate: expected a positive number" in ranked[-1].errors[0]
    assert training.load_agent(ranked[0].runs[0]).train_step_counter == 700 - 256
    assert (
        json.loads((tmp_path / "a/sweep.json").read_text())["trials"][0]["runs"] == ranked[0].runs
    )
    alone = training.sweep(
        "deadly:Deadly-v0", tmp_path / "b", {"learning_rate": [1e-2]}, **settings
    )
    assert alone[0].returns == ranked[0].returns
    saves = {path: os.stat(path).st_mtime_ns for path in tmp_path.glob("a/*/saves/*")}
    assert training.sweep("deadly:Deadly-v0", tmp_path / "a", space, **settings) == ranked
    assert saves == {path: os.stat(path).st_mtime_ns for path in tmp_path.glob("a/*/saves/*")}
    with pytest.raises(ValueError, match="batch_size was 32, not 8"):
        training.sweep("deadly:Deadly-v0", tmp_path / "a", space, **settings | {"batch_size": 8})


def test_a_sweep_finds_a_dataset_in_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    training.collect("tf/Pendulum", "~/data", steps=20)
    settings = {"dataset": "~/data", "agent": "sac", "steps": 1, "jit_compile": False, "seeds": 1}
    (trial,) = training.sweep("tf/Pendulum", tmp_path / "sweep", {"hidden": [[4]]}, **settings)
    assert not trial.errors


def test_the_sweep_command_prints_a_table(tmp_path):
    flags = ["--vary=batch-size=logint:4:64", "--vary=hidden=choice:4,4", "--trials=2", "--seeds=1"]
    done = python("-m", "tfa_ext", "sweep", "tf/Pendulum", "--steps=10", *flags, cwd=tmp_path)
    header, *rows, _ = done.stdout.splitlines()
    assert header.split()[:6] == ["rank", "return", "by", "seed", "batch_size", "hidden"]
    assert [row.split()[0] for row in rows] == ["1", "2"]


def test_sampled_settings_follow_their_ranges_and_extend():
    space = {
        "choice": ["a", "b"],
        "even": training.Range(2, 4),
        "log": training.Range(1e-4, 1, log=True),
        "whole": training.Range(1, 3, integer=True),
        "whole_log": training.Range(1, 1023, log=True, integer=True),
    }
    drawn = search_spaces.draw_settings(space, 300, seed=0)
    values = {name: np.array([settings[name] for settings in drawn]) for name in space}
    for below_half in (
        values["choice"] == "a",
        values["even"] < 3,
        values["log"] < 1e-2,
        values["whole_log"] < 32,
    ):
        assert below_half.mean() == pytest.approx(0.5, abs=0.02)
    np.testing.assert_allclose(np.bincount(values["whole"]), [0, 100, 100, 100], atol=3)
    assert search_spaces.draw_settings(space, 7, seed=0) == drawn[:7]
    assert len(search_spaces.draw_settings({"a": [1, 2], "b": [1, 2, 3]}, None, 0)) == 6
