"""Evolution beside evosax, two workers beside one, and what a task costs to hand out."""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from concurrent import futures
from pathlib import Path
from typing import Any

import harness

COMMANDS = {
    "collect": ["HalfCheetah-v5", "--steps=400000", "--out=data"],
    "sweep": ["Pendulum-v1", "--trials=4", "--seeds=1", "--steps=20000", "--hidden=64,64"],
}


def evolve() -> None:
    """Environment steps per second, over whole generations."""
    script = str(Path(__file__).resolve().with_name("evolve_jobs.py"))
    harness.print_header("Steps per second", "Ours", "evosax", "Ratio")
    for width, episodes in ((32, 4), (32, 1), (64, 4)):
        pythons = {"ours": sys.executable, "evosax": harness.peers_python()}
        commands = {job: [p, script, job, str(width), str(episodes)] for job, p in pythons.items()}
        ours, peer = harness.race(commands, rounds=5, seconds=1.0).values()
        harness.print_row(
            f"{width}x{width}, episodes: {episodes}", ours, peer, f"{ours / peer:.2f}x"
        )


def workers() -> None:
    """Whole commands, start-up included. One worker is held to one core."""
    cores = sorted(os.sched_getaffinity(0))
    harness.print_header("Seconds", "One worker", "Two", "Ratio")
    for name, arguments in COMMANDS.items():
        seconds = []
        for count in (1, 2):
            command = [sys.executable, "-m", "tfa_ext", name, *arguments, f"--workers={count}"]
            os.sched_setaffinity(0, cores[:count])
            with tempfile.TemporaryDirectory() as folder:
                started = time.perf_counter()
                subprocess.run(command, cwd=folder, check=True, capture_output=True)
                seconds.append(time.perf_counter() - started)
        os.sched_setaffinity(0, cores)
        harness.print_row(
            f"`{name} {' '.join(arguments)}`", *seconds, f"{seconds[0] / seconds[1]:.2f}x"
        )


class _Recorder(futures.Executor):
    """Runs each task here, and keeps the last one's size and duration."""

    def submit(self, function: Any, *arguments: Any) -> futures.Future:
        started, future = time.perf_counter(), futures.Future()
        future.set_result(function(*arguments))
        self.seconds, self.task = time.perf_counter() - started, arguments
        self.bytes = [len(pickle.dumps(x)) for x in ((function, arguments), future.result())]
        return future


def tasks() -> None:
    """Real tasks' bytes and duration, and the time to hand out an empty one of the same size."""
    import distributed

    from tfa_ext import training
    from tfa_ext.training import parallel

    recorder, env = _Recorder(), "HalfCheetah-v5"
    jobs = {
        "collect": lambda out: training.collect(env, out, steps=20_000, executor=recorder),
        "sweep": lambda out: training.sweep(
            env, out, trials=1, seeds=1, steps=1000, executor=recorder
        ),
        "evolve": lambda out: training.evolve("CartPole-v1", out, generations=9, executor=recorder),
    }
    harness.print_header("Per task", "Bytes out", "Bytes back", "Work, ms", "Local, ms", "Dask, ms")
    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster,
        training.executor(scheduler=cluster.scheduler_address) as dask,
        training.executor(workers=2) as processes,
    ):
        for name, job in jobs.items():
            with tempfile.TemporaryDirectory() as folder:
                job(folder)
            costs = []
            for pool in (processes, dask):
                for _ in range(2):  # The first pass starts the workers.
                    started = time.perf_counter()
                    list(parallel.run_all(pool, len, [recorder.task[1]] * 500))
                costs.append(f"{(time.perf_counter() - started) * 2:.2f}")
            harness.print_row(name, *recorder.bytes, recorder.seconds * 1000, *costs)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (evolve, workers, tasks)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=tables, action="append", help="default: all")
    chosen = parser.parse_args().table or tables
    harness.print_machine()
    for name in chosen:
        tables[name]()
