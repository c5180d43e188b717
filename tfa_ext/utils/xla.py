"""Gets results out of XLA, which can neither raise an error nor write a file.

Compiled code leaves them in variables. They are picked up just before the compiled function next
runs, or by `Relay.deliver`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf


def in_xla() -> bool:
    """Whether the code being traced will be compiled by XLA."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def new_variable(initial_value: Any) -> tf.Variable:
    """A variable, also where `tf.function` forbids one: another thread is outside the trace."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(tf.Variable, initial_value, trainable=False).result()


class Relay:
    """What the compiled traces of one object have left to be picked up."""

    def __init__(self) -> None:
        self._deliveries: list[Callable[[], None]] = []

    def deliver(self) -> None:
        """Runs every delivery."""
        for delivery in self._deliveries:
            delivery()

    def subscribe(self, delivery: Callable[[], None]) -> None:
        """Also runs `delivery` before each call of the function being traced."""
        self._deliveries.append(delivery)

        def before_each_call() -> tf.Tensor:
            delivery()
            return tf.constant(True)

        graph = tf.compat.v1.get_default_graph()
        graph.capture_call_time_value(before_each_call, tf.TensorSpec((), tf.bool))

    def raise_on(self, fault: tf.Tensor, messages: Sequence[str]) -> Any:
        """Raises `InvalidArgumentError(messages[fault])`, unless `fault` is past their end.

        Under XLA the error waits for delivery. In a graph, this returns the op that raises it.
        """
        none = len(messages)
        if not in_xla():
            return tf.raw_ops.Assert(
                condition=fault >= none, data=[tf.gather([*messages, ""], fault)]
            )
        waiting = new_variable(np.int32(none))

        def delivery() -> None:
            found = waiting.read_value()
            if found.numpy() != none:
                waiting.assign(none)
                self.raise_on(found, messages)

        self.subscribe(delivery)
        return waiting.assign(tf.minimum(waiting, fault), read_value=False)

    def require(self, condition: tf.Tensor, message: str) -> Any:
        """`raise_on`, for a single condition."""
        if in_xla():
            return self.raise_on(tf.cast(condition, tf.int32), [message])
        return tf.raw_ops.Assert(condition=condition, data=[message])
