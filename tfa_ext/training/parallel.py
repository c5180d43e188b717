"""The one way that work runs in parallel: here, in local processes, or on a Dask cluster."""

import collections
import contextlib
import functools
import itertools
import pickle
import queue
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from typing import Any

from tfa_ext import _startup
from tfa_ext.training import threads
from tfa_ext.utils.counts import check_count

MAX_WORKERS = 1024
_ATTEMPTS = 3
_MAX_PENDING = 4096


@contextlib.contextmanager
def executor(
    workers: int | None = None, scheduler: str | None = None
) -> Iterator[futures.Executor | None]:
    """`workers` local processes, or the Dask cluster at `scheduler`. `None` means this process."""
    if workers is not None and scheduler is not None:
        raise ValueError("expected workers or a scheduler, got both")
    if scheduler is not None:
        try:
            import distributed
        except ImportError as error:
            raise ImportError(
                'a scheduler needs Dask: pip install "tfa-ext[distributed]"'
            ) from error
        with distributed.Client(scheduler, set_as_default=False, timeout=10) as client:
            yield client.get_executor(pure=False)
    elif workers is not None:
        check_count("workers", workers, most=MAX_WORKERS)
        with contextlib.closing(_Processes(workers)) as pool:
            yield pool
    else:
        yield None


def run_all(
    pool: futures.Executor | None,
    function: Callable[[Any], Any],
    tasks: Iterable[Any],
    limit: int | None = None,
    on_death: Callable[[BaseException], Any] | None = None,
) -> Iterator[Any]:
    """Each task's result, in order, with at most `limit` tasks under way at once.

    `on_death` gives the result of a task that killed its workers, which otherwise raises.
    """
    if pool is None:
        yield from map(function, tasks)
        return
    waiting = iter(tasks)
    running: set[futures.Future[Any]] = set()
    pending: collections.deque[futures.Future[Any]] = collections.deque()
    try:
        while True:
            for task in itertools.islice(waiting, (limit or _MAX_PENDING) - len(running)):
                pending.append(pool.submit(_in_worker, function, task))
                running.add(pending[-1])
            if not pending:
                return
            running = futures.wait(running, return_when=futures.FIRST_COMPLETED).not_done
            while pending and pending[0] not in running:
                future = pending.popleft()
                error = future.exception()
                yield on_death(error) if error and on_death else future.result()
    finally:
        for future in pending:
            future.cancel()


class _Processes(futures.ThreadPoolExecutor):
    """Each task borrows a process. If that dies, the task is done again by a new one."""

    def __init__(self, workers: int) -> None:
        super().__init__(workers)
        self._new = functools.partial(
            futures.ProcessPoolExecutor,
            1,
            _startup.worker_context(),
            _startup.start_worker,
            (max(1, threads.cores() // workers),),
        )
        self._all, self._closed = [self._new() for _ in range(workers)], False
        self._idle: queue.SimpleQueue[int] = queue.SimpleQueue()
        for index in range(workers):
            self._idle.put(index)

    def submit(self, fn: Any, /, *args: Any, **kwargs: Any) -> futures.Future[Any]:
        return super().submit(self._run, functools.partial(fn, *args, **kwargs))

    def close(self) -> None:
        """Does not wait: whatever a task writes is safe against a kill."""
        self._closed = True
        self.shutdown(wait=False, cancel_futures=True)
        for pool in self._all:
            for process in list((pool._processes or {}).values()):
                process.kill()
            pool.shutdown()

    def _run(self, task: Callable[[], Any]) -> Any:
        index = self._idle.get()
        try:
            for _ in range(_ATTEMPTS):
                if self._closed:
                    break
                try:
                    return self._all[index].submit(task).result()
                except futures.BrokenExecutor:
                    self._all[index] = self._new()
            raise ChildProcessError(
                f"a worker died {_ATTEMPTS} times on one task: it crashed or ran out of memory"
            )
        finally:
            self._idle.put(index)


def _in_worker(function: Callable[[Any], Any], task: Any) -> Any:
    with contextlib.suppress(RuntimeError):  # Raised once TensorFlow has run an op.
        threads.tune_threads(reproducible=True)
    try:
        return function(task)
    except Exception as error:
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:  # It could not travel, and the pool would seem to have crashed.
            raise RuntimeError(f"{type(error).__name__}: {error}") from error
        raise
