"""Summaries from an update that XLA compiles, kept in variables until they can be written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.agents import summaries
from tfa_ext.utils import xla

# A variable needs a fixed size; this many rows are kept where the batch size is not static.
_ROWS_IF_UNKNOWN = 256


def post(
    relay: xla.Relay, condition: tf.Tensor, reports: Sequence[summaries.Report], step: Any
) -> None:
    """Keeps the readings of the latest step on which `condition` held."""
    prefix = tf.get_current_name_scope()
    waiting_step = xla.new_variable(np.int64(-1))
    stored: list[summaries.Reading] = []

    def store() -> None:
        waiting_step.assign(tf.cast(step, tf.int64))
        for reading in summaries.collect(reports, prefix):
            values = _with_fixed_size(reading.values)
            variable = xla.new_variable(np.zeros(values.shape, np.float32))
            variable.assign(values)
            stored.append(reading._replace(values=variable))

    tf.cond(condition, store, lambda: None)
    with tf.init_scope():
        # Traced now, to bind the writer that is the default now.
        write = tf.function(
            lambda: summaries.write(stored, waiting_step), autograph=False
        ).get_concrete_function()

    def delivery() -> None:
        if waiting_step.numpy() >= 0:
            write()
            waiting_step.assign(-1)

    relay.subscribe(delivery)


def _with_fixed_size(values: Any) -> tf.Tensor:
    values = tf.cast(values, tf.float32)
    flat = tf.reshape(values, [-1])
    if values.shape.is_fully_defined():
        return flat
    size = _ROWS_IF_UNKNOWN * int(np.prod([n for n in values.shape if n is not None]))
    return tf.ensure_shape(tf.concat([flat, tf.fill([size], np.nan)], 0)[:size], [size])
