"""Moves target networks towards the networks that they follow."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from tf_agents.utils import common


def make_updater(sources: Sequence[Any], targets: Sequence[Any], tau: Any, period: Any) -> Any:
    """A callable that does a Polyak step on every `period`-th call.

    Stock's builds three new tensors per variable; this works in place.
    """
    if not 0 <= tau <= 1:
        raise ValueError(f"target_update_tau: expected a number from 0 to 1, got {tau}")

    def move(target: tf.Variable, source: tf.Variable) -> Any:
        if tau == 1 or not target.trainable:
            return target.assign(source, read_value=False)
        return target.assign_add(tau * (source - target), read_value=False)

    def update() -> Any:
        # Keyed by target, so that a layer shared between networks moves once.
        pairs = {
            id(target): (target, source)
            for network, follower in zip(sources, targets, strict=True)
            for source, target in zip(network.variables, follower.variables, strict=True)
        }
        return tf.group([move(target, source) for target, source in pairs.values()])

    with tf.name_scope("update_target"):
        return common.Periodically(update, period, "update_targets")
