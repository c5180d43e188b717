"""Writes readings to TensorBoard as one event, in the form that `tf.summary` gives them.

`tf.summary.scalar` and `histogram` would add thousands of nodes to the graph for a full SAC
report, which costs seconds of tracing and time on every step, recorded or not.
"""

import enum
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tensorboard.compat.proto import summary_pb2, types_pb2
from tensorboard.plugins.histogram import metadata as histogram_metadata
from tensorboard.plugins.scalar import metadata as scalar_metadata

_BUCKETS = 30
_SCALAR = scalar_metadata.create_summary_metadata(display_name=None, description=None)
_HISTOGRAM = histogram_metadata.create_summary_metadata(display_name=None, description=None)


class Kind(enum.Enum):
    """How a reading's values are shown."""

    MEAN = enum.auto()  # One scalar at the tag.
    HISTOGRAM = enum.auto()  # One histogram at the tag.
    SPREAD = enum.auto()  # histogram, mean, mean_abs, max, min and std under the tag.


class Reading(NamedTuple):
    """Values to show under a tag. NaN marks entries to leave out."""

    tag: str
    kind: Kind
    values: Any


# Called only on recorded steps, so what it computes costs nothing on the others.
Report = Callable[[], Iterable[Reading]]


def recording() -> tf.Tensor | None:
    """Whether this step is recorded, or `None` if it is already certain that it is not."""
    condition = tf.summary.should_record_summaries()
    known = tf.get_static_value(condition)
    return None if known is not None and not known else condition


def collect(reports: Iterable[Report], prefix: str) -> list[Reading]:
    """Runs the reports and puts their tags under `prefix`, a name scope."""
    prefix = f"{prefix}/" if prefix else ""
    return [r._replace(tag=prefix + r.tag) for report in reports for r in report()]


def write_if(condition: tf.Tensor, reports: Iterable[Report], step: Any) -> None:
    """Runs and writes the reports where `condition` holds."""
    prefix = tf.get_current_name_scope()
    if tf.executing_eagerly():
        if condition:
            write(collect(reports, prefix), step)
        return
    # Keeps the conditional one node. Inlined, its idle branch would be walked on every step.
    with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR"):
        tf.cond(condition, lambda: write(collect(reports, prefix), step), lambda: None)


def write(readings: Sequence[Reading], step: Any) -> None:
    """Writes to the default writer, eagerly or in a graph, whatever `record_if` says."""
    labels = [(reading.tag, reading.kind) for reading in readings]

    def serialize(*arrays: np.ndarray) -> bytes:
        summary = summary_pb2.Summary()
        for (tag, kind), values in zip(labels, arrays, strict=True):
            _add(summary, tag, kind, np.asarray(values, np.float64).ravel())
        return summary.SerializeToString()

    values = [reading.values for reading in readings]
    if tf.executing_eagerly():
        event = serialize(*values)
    else:
        event = tf.numpy_function(serialize, values, tf.string, stateful=False)
    with tf.summary.record_if(True):
        tf.summary.experimental.write_raw_pb(event, step=tf.cast(step, tf.int64))


def _add(summary: Any, tag: str, kind: Kind, values: np.ndarray) -> None:
    values = values[np.isfinite(values)]
    if kind is Kind.MEAN:
        _add_scalar(summary, tag, values.mean() if values.size else np.nan)
    elif values.size:
        low, high = values.min(), values.max()
        _add_histogram(
            summary, f"{tag}/histogram" if kind is Kind.SPREAD else tag, values, low, high
        )
        if kind is Kind.SPREAD:
            _add_scalar(summary, f"{tag}/mean", values.mean())
            _add_scalar(summary, f"{tag}/mean_abs", np.abs(values).mean())
            _add_scalar(summary, f"{tag}/max", high)
            _add_scalar(summary, f"{tag}/min", low)
            _add_scalar(summary, f"{tag}/std", values.std())


def _add_scalar(summary: Any, tag: str, value: float) -> None:
    tensor = summary.value.add(tag=tag, metadata=_SCALAR).tensor
    tensor.dtype = types_pb2.DT_FLOAT
    tensor.tensor_content = np.float32(value).tobytes()


def _add_histogram(summary: Any, tag: str, values: np.ndarray, low: float, high: float) -> None:
    edges = np.linspace(low, high, _BUCKETS + 1)
    buckets = np.searchsorted(edges[1:-1], values, side="right")
    counts = np.bincount(buckets, minlength=_BUCKETS)
    tensor = summary.value.add(tag=tag, metadata=_HISTOGRAM).tensor
    tensor.dtype = types_pb2.DT_DOUBLE
    tensor.tensor_shape.dim.add(size=_BUCKETS)
    tensor.tensor_shape.dim.add(size=3)
    tensor.tensor_content = np.column_stack([edges[:-1], edges[1:], counts]).tobytes()
