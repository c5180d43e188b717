"""Applies an update whole or not at all."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tf_agents.utils import nest_utils

# What to say, and a scalar that must be finite.
Check = tuple[str, tf.Tensor]


def finite(name: str, value: tf.Tensor) -> Check:
    """Fails if the scalar is not finite."""
    return f"NaN, infinity or overflow in {name}", value


def holds(condition: tf.Tensor, cause: str) -> Check:
    """Fails unless the condition holds."""
    return cause, tf.where(condition, 0.0, float("nan"))


def half_squared_norm(tensors: Sequence[Any]) -> tf.Tensor:
    """Not finite if any entry is NaN, infinite, or so large that an optimiser would overflow."""
    dense = [t.values if isinstance(t, (tf.IndexedSlices, tf.SparseTensor)) else t for t in tensors]
    return tf.add_n([tf.nn.l2_loss(tf.cast(t, tf.float32)) for t in dense])


def batch_checks(transition: Any, weights: Any) -> list[Check]:
    """A check for each float leaf. Clipping or a ReLU can hide a bad one from the losses."""
    parts = {
        "observation": transition.time_step.observation,
        "action": transition.action_step.action,
        "reward": transition.next_time_step.reward,
        "discount": transition.next_time_step.discount,
        "next_observation": transition.next_time_step.observation,
        "weights": () if weights is None else tf.cast(weights, tf.float32),
    }
    return [
        finite(f"the {path} of the batch", half_squared_norm([leaf]))
        for path, leaf in nest_utils.flatten_with_joined_paths(parts)
        if leaf.dtype.is_floating
    ]


def first_fault(checks: Sequence[Check]) -> tf.Tensor:
    """The position of the first check that fails on any replica, or `len(checks)`."""
    values = tf.stack([tf.cast(value, tf.float32) for _, value in checks])
    values = tf.distribute.get_replica_context().all_reduce("SUM", values)
    return tf.reduce_min(tf.where(tf.math.is_finite(values), len(checks), tf.range(len(checks))))


def messages(checks: Sequence[Check]) -> list[str]:
    """What to say when each check fails."""
    return [f"SAC update refused, weights unchanged: {cause}" for cause, _ in checks]


def on_all_replicas(
    condition: tf.Tensor, if_true: Callable[[], None], if_false: Callable[[], None]
) -> None:
    """`tf.cond` for branches that synchronise replicas, as optimisers do."""

    def branch(strategy: Any, conditions: Any, true_fns: Any, false_fns: Any) -> None:
        def run(functions: Any) -> None:
            strategy.extended.call_for_each_replica(lambda fn: fn(), args=(functions,))

        agreed = strategy.experimental_local_results(conditions)[0]
        tf.cond(agreed, lambda: run(true_fns), lambda: run(false_fns))

    tf.distribute.get_replica_context().merge_call(branch, args=(condition, if_true, if_false))
