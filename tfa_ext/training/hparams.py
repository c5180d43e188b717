"""Shows a run's settings in TensorBoard's HParams dashboard."""

import dataclasses
import math
import os
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tensorboard.plugins.hparams import api as hp

_MAX_DEPTH = 16
_MAX_EXACT_INTEGER = 2**53  # HParams stores numbers as float64.


def write_hparams(
    settings: Mapping[str, Any], metrics: Sequence[str] = (), trial_id: str | None = None
) -> None:
    """Writes nested settings as `a/b/c` keys to the default writer, beside the `metrics` tags.

    A value that HParams cannot store appears as a short description of it.
    """
    flat: dict[str, Any] = {}
    for key, value in flatten(settings):
        if key in flat:
            raise ValueError(f"two settings share the key {key!r}")
        flat[key] = value
    # Without this, each of a run's hundred scalars would get a column.
    hp.hparams_config([hp.HParam(key) for key in flat], [hp.Metric(tag) for tag in metrics])
    hp.hparams(flat, trial_id=trial_id)


def flatten(
    node: Any, path: tuple[str, ...] = (), exact: bool = False
) -> Iterator[tuple[str, Any]]:
    """Each setting under its `a/b/c` key: as it is if `exact`, and else as HParams can store it."""
    if dataclasses.is_dataclass(node) and not isinstance(node, type):
        node = {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    if isinstance(node, Mapping) and node and len(path) < _MAX_DEPTH:
        for key, child in node.items():
            yield from flatten(child, (*path, str(key)), exact)
    elif path:
        yield "/".join(path), node if exact else storable(node)


def storable(value: Any) -> bool | int | float | str:
    """The value itself if HParams and JSON can hold it exactly, or else a short description."""
    if isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0:
        value = value.item()
    if isinstance(value, (str, os.PathLike)):
        return os.fsencode(value).decode(errors="replace")
    if isinstance(value, int) and abs(value) <= _MAX_EXACT_INTEGER:
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if hasattr(value, "__qualname__"):
        return str(value.__qualname__)
    if type(value).__repr__ is object.__repr__:  # Would show an address, which differs per run.
        return type(value).__name__
    return reprlib.repr(value)
