"""What a task of `collect`, `sweep` and `evolve` costs to hand out, locally and through Dask."""

import pickle
import tempfile
import time
from concurrent import futures
from typing import Any

import harness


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
    harness.print_machine()
    tasks()
