"""Errors as one line that a user can act on."""

import os
import re
import sysconfig
import traceback
from pathlib import Path

# The last line of a Python traceback is the first that is not indented.
_PYTHON_ERROR = re.compile(r"^Traceback .*\n(?:[ \t].*\n|\n)+(.*)", re.MULTILINE)
_FAILED_ASSERTION = re.compile(r"assertion failed: \[(.*?)\](?: \[Op:Assert.*)?$", re.MULTILINE)
_FRAME = re.compile(r'^ +File "(.+)", line (\d+), in (.+)$', re.MULTILINE)


def one_line(error: BaseException, hint: str = "") -> str:
    """The cause, without the graph trace that TensorFlow wraps around it.

    `hint` follows an error that is not one of ours, which the line may not explain.
    """
    text, module = str(error), type(error).__module__
    if module.startswith("tensorflow"):
        if found := _FAILED_ASSERTION.search(text):
            return found[1]
        if found := _PYTHON_ERROR.search(text):
            return found[1] + (_users_line(found[0]) or hint)
    elif not (
        isinstance(error, (ValueError, OSError, ImportError)) or module.startswith("tfa_ext")
    ):
        place = _users_line("".join(traceback.format_tb(error.__traceback__)))
        text = f"{type(error).__name__}: {text}{place or hint}"
    return " ".join(text.split())


def _users_line(trace: str) -> str:
    """Where a traceback ends, if that is in the user's own code, such as an environment."""
    libraries = [
        os.path.dirname(__file__),
        *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
    ]
    for file, line, function in _FRAME.findall(trace)[-1:]:
        if Path(file).is_file() and not any(map(Path(file).is_relative_to, libraries)):
            return f" (in {Path(file).name}, line {line}, {function})"
    return ""
