"""Keeps the terminal for results, progress and errors that a user can act on."""

import contextlib
import gc
import importlib
import os
import re
import sys
from collections.abc import Iterator

# The last line of a Python traceback is the first that is not indented.
_PYTHON_ERROR = re.compile(r"^Traceback .*\n(?:[ \t].*\n|\n)+(.*)", re.MULTILINE)
_FAILED_ASSERTION = re.compile(r"assertion failed: \[(.*?)\](?: \[Op:Assert.*)?$", re.MULTILINE)


def load_library(verbose: bool) -> None:
    """Imports TensorFlow and TF-Agents, without their notices about GPUs and deprecations."""
    # As with `python -m`, so that `my_module:MyEnv-v0` finds a file in the current folder.
    sys.path.append(os.getcwd())
    if verbose:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    with open(os.devnull, "w") as nowhere, _redirect(2, nowhere.fileno()):
        # The import makes millions of objects that live for good. Scanning them for garbage, then
        # and at exit, would take seconds.
        gc.disable()
        importlib.import_module("tf_agents")
        gc.freeze()
        gc.enable()
    sys.modules["tensorflow"].get_logger().setLevel("ERROR")


def stdout_to_stderr() -> contextlib.AbstractContextManager[None]:
    """Keeps whatever an environment prints, from Python or C, out of the command's result."""
    return _redirect(1, 2)


def one_line(error: Exception) -> str:
    """The cause of an error, without the graph trace that TensorFlow wraps around it."""
    text = str(error)
    if type(error).__module__.startswith("tensorflow"):
        if found := _FAILED_ASSERTION.search(text):
            return found[1]
        if found := _PYTHON_ERROR.search(text):
            return f"{found[1]} (--traceback shows where)"
    elif not (isinstance(error, (ValueError, OSError, ImportError)) or _is_ours(error)):
        text = f"{type(error).__name__}: {text} (--traceback shows where)"
    return " ".join(text.split())


def _is_ours(error: Exception) -> bool:
    return type(error).__module__.startswith("tfa_ext")


@contextlib.contextmanager
def _redirect(descriptor: int, to: int) -> Iterator[None]:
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
