"""Starts a process of ours: the command line, or a worker."""

import contextlib
import gc
import importlib
import multiprocessing.forkserver
import os
import signal
import sys
import threading
from collections.abc import Iterator
from typing import Any


def import_quietly() -> None:
    """Imports TensorFlow and TF-Agents, without their notices about GPUs and deprecations."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with open(os.devnull, "w") as nowhere, redirect(2, nowhere.fileno()):
        # The import makes millions of objects that live for good. Scanning them for garbage, then
        # and at exit, would take seconds.
        gc.disable()
        importlib.import_module("tf_agents")
        gc.freeze()
        gc.enable()
    sys.modules["tensorflow"].get_logger().setLevel("ERROR")


def worker_context() -> Any:
    """Starts the process that workers are forked from, which has run no TensorFlow op."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tfa_ext._preload"])
    multiprocessing.forkserver.ensure_running()
    return context


def start_worker(cores: int) -> None:
    """Keeps a local worker to its share of the cores, and ends it when its parent dies."""

    def follow_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS=str(cores))


@contextlib.contextmanager
def redirect(descriptor: int, to: int) -> Iterator[None]:
    """Sends what Python or C writes to one file descriptor to another."""
    _flush()
    original = os.dup(descriptor)
    os.dup2(to, descriptor)
    try:
        yield
    finally:
        _flush()
        os.dup2(original, descriptor)
        os.close(original)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
