"""The contenders of `speed.py`. Each function sets one up, and returns the job to time.

A module imports a library only inside the function that needs it, since the peers' interpreter
has no TensorFlow.
"""

from collections.abc import Callable
from typing import Any

# Does some work, and returns how many units of it.
Job = Callable[[], float]


def repeat(function: Callable[[], Any], times: int, units: float = 1) -> Job:
    """A job of `times` calls, each worth `units`."""

    def job() -> float:
        for _ in range(times):
            function()
        return times * units

    return job
