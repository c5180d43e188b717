"""Carries errors and summaries out of XLA, which can neither raise nor write files.

A compiled update leaves both in variables. They are picked up just before the compiled function
next runs, or by `XlaRelay.deliver`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.agents import guard, summaries

# A variable needs a fixed size; this many rows are kept where the batch size is not static.
_ROWS_IF_UNKNOWN = 256


def in_xla() -> bool:
    """Whether the code being traced will be compiled by XLA."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


class XlaRelay:
    """The mail left by each compiled trace of one agent's update."""

    def __init__(self) -> None:
        self._deliveries: list[Callable[[], None]] = []

    def deliver(self) -> None:
        """Writes the waiting summaries and raises the waiting error."""
        for delivery in self._deliveries:
            delivery()

    def post_fault(self, fault: tf.Tensor, names: Sequence[str]) -> None:
        """Keeps a failed check until it has been raised."""
        none = len(names)
        waiting = _new_variable(np.int32(none))
        waiting.assign(tf.minimum(waiting, fault))

        def delivery() -> None:
            found = waiting.read_value()
            if found.numpy() != none:
                waiting.assign(none)
                guard.raise_on(found, names)

        self._subscribe(delivery)

    def post_reports(
        self, condition: tf.Tensor, reports: Sequence[summaries.Report], step: Any
    ) -> None:
        """Keeps the readings of the latest step on which `condition` held."""
        prefix = tf.get_current_name_scope()
        waiting_step = _new_variable(np.int64(-1))
        stored: list[summaries.Reading] = []

        def store() -> None:
            waiting_step.assign(tf.cast(step, tf.int64))
            for reading in summaries.collect(reports, prefix):
                values = _with_fixed_size(reading.values)
                variable = _new_variable(np.zeros(values.shape, np.float32))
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

        self._subscribe(delivery)

    def _subscribe(self, delivery: Callable[[], None]) -> None:
        self._deliveries.append(delivery)

        def before_each_call() -> tf.Tensor:
            delivery()
            return tf.constant(True)

        graph = tf.compat.v1.get_default_graph()
        graph.capture_call_time_value(before_each_call, tf.TensorSpec((), tf.bool))


def _new_variable(initial_value: Any) -> tf.Variable:
    # `tf.function` forbids new variables after its first trace; another thread is outside it.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(tf.Variable, initial_value, trainable=False).result()


def _with_fixed_size(values: Any) -> tf.Tensor:
    values = tf.cast(values, tf.float32)
    flat = tf.reshape(values, [-1])
    if values.shape.is_fully_defined():
        return flat
    size = _ROWS_IF_UNKNOWN * int(np.prod([n for n in values.shape if n is not None]))
    return tf.ensure_shape(tf.concat([flat, tf.fill([size], np.nan)], 0)[:size], [size])
