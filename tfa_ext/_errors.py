"""Errors as one line that a user can act on."""

import re

# The last line of a Python traceback is the first that is not indented.
_PYTHON_ERROR = re.compile(r"^Traceback .*\n(?:[ \t].*\n|\n)+(.*)", re.MULTILINE)
_FAILED_ASSERTION = re.compile(r"assertion failed: \[(.*?)\](?: \[Op:Assert.*)?$", re.MULTILINE)


def one_line(error: BaseException, hint: str = "") -> str:
    """The cause, without the graph trace that TensorFlow wraps around it.

    `hint` follows an error that is not one of ours, which the line may not explain.
    """
    text, module = str(error), type(error).__module__
    if module.startswith("tensorflow"):
        if found := _FAILED_ASSERTION.search(text):
            return found[1]
        if found := _PYTHON_ERROR.search(text):
            return found[1] + hint
    elif not (
        isinstance(error, (ValueError, OSError, ImportError)) or module.startswith("tfa_ext")
    ):
        text = f"{type(error).__name__}: {text}{hint}"
    return " ".join(text.split())
