"""Reads the scalar summaries of a run."""

import collections
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tensorboard.compat.proto import event_pb2, types_pb2

from tfa_ext.utils.records import framing, streams


class Curve(NamedTuple):
    """One tag's values, in the order written."""

    steps: np.ndarray
    values: np.ndarray


def read_curves(logdir: str | os.PathLike[str]) -> dict[str, Curve]:
    """Every finite scalar, by tag. The torn end of a killed run's file is left out."""
    points = collections.defaultdict(list)
    for path in sorted(Path(logdir).expanduser().glob("*.tfevents.*")):
        for block in framing.read(str(path), streams.BLOCK_BYTES):
            for event in map(event_pb2.Event.FromString, block if isinstance(block, list) else ()):
                for value in event.summary.value:
                    content = value.tensor.tensor_content
                    if value.tensor.dtype == types_pb2.DT_FLOAT and len(content) == 4:
                        points[value.tag].append((event.step, content))
    curves = {}
    for tag, pairs in points.items():
        steps, contents = zip(*pairs, strict=True)
        values = np.frombuffer(b"".join(contents), "<f4").astype(np.float64)
        if (finite := np.isfinite(values)).any():
            curves[tag] = Curve(np.array(steps)[finite], values[finite])
    return curves
