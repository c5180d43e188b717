"""Checks the whole numbers that users pass."""

import numbers
from typing import Any


def check_count(name: str, value: Any, least: int = 1, most: int = 2**62) -> None:
    """Raises ValueError unless `value` is a whole number in the range."""
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name}: expected a whole number from {least}, got {value!r}")
    if int(value) > most:
        raise ValueError(f"{name}: expected at most {most}, got {value}")
