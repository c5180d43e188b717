"""Action masks: one flag per choice, in the order of the discrete leaves and their elements."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.agents import update_scope
from tfa_ext.agents.categorical import choice_counts, sum_by_element
from tfa_ext.utils import nests

KEY = "action_mask"
EMPTY = "action mask: expected at least one legal choice for each discrete action, got none"

Splitter = Callable[[Any], tuple[Any, Any]]


def default_splitter(observation_spec: Any, action_spec: Any) -> Splitter | None:
    """Takes the `action_mask` of a dict observation, and leaves it for the networks to see too."""
    discrete = any(spec.dtype.is_integer for spec in tf.nest.flatten(action_spec))
    if discrete and isinstance(observation_spec, Mapping) and KEY in observation_spec:
        return lambda observation: (observation, observation[KEY])
    return None


class ActionMask:
    """Reads the mask of an observation through a splitter, which may be `None`."""

    def __init__(self, observation_spec: Any, action_spec: Any, splitter: Splitter | None) -> None:
        self._splitter, self.given = splitter, splitter is not None
        counts = [
            choice_counts(spec).ravel() if spec.dtype.is_integer else np.zeros(0, np.int64)
            for spec in tf.nest.flatten(action_spec)
        ]
        self.sizes = np.concatenate(counts)
        self._widths = tuple(int(leaf.sum()) for leaf in counts)
        self.network_spec = self.for_network(observation_spec)
        if splitter is not None:
            self._shapes = tuple(s.shape for s in tf.nest.flatten(splitter(observation_spec)[1]))
            flags = sum(shape.num_elements() for shape in self._shapes)
            if flags != self.sizes.sum():
                raise ValueError(
                    f"action mask: expected {self.sizes.sum()} flags, one for each choice of "
                    f"each discrete action, got {flags}"
                )

    def for_network(self, observation: Any) -> Any:
        """The part of an observation that the networks read."""
        return observation if self._splitter is None else self._split(observation)[0]

    def legal(self, observation: Any) -> tf.Tensor:
        """`[..., choices]`, as bool."""
        flags = []
        leaves = tf.nest.flatten(self._split(observation)[1])
        for leaf, shape in zip(map(tf.convert_to_tensor, leaves), self._shapes, strict=True):
            outer = nests.leading_shape(leaf, leaf.shape.rank - shape.rank)
            flags.append(tf.reshape(tf.cast(leaf, tf.bool), [*outer, shape.num_elements()]))
        return tf.concat(flags, -1)

    def by_leaf(self, observation: Any) -> list[tf.Tensor | None]:
        """Each action leaf's part of the mask, or `None` where nothing is masked."""
        if self._splitter is None:
            return [None] * len(self._widths)
        parts = tf.split(self.legal(observation), self._widths, axis=-1)
        return [part if width else None for part, width in zip(parts, self._widths, strict=True)]

    def lost_entropy(self, observation: Any) -> Any:
        """By how much the mask lowers the entropy of a uniform policy, for each row."""
        if self._splitter is None:
            return 0.0
        shares = tf.maximum(self._counts(observation), 1.0) / self.sizes.astype(np.float32)
        return -tf.reduce_sum(tf.math.log(shares), -1)

    def allows_a_choice(self, observation: Any, exempt: tf.Tensor) -> tf.Tensor:
        """Whether every row that is not exempt has a legal choice for every element."""
        return tf.reduce_all(tf.reduce_all(self._counts(observation) > 0, -1) | exempt)

    def require_a_choice(self, observation: Any, exempt: tf.Tensor) -> None:
        """Raises `InvalidArgumentError` unless `allows_a_choice`."""
        tf.raw_ops.Assert(condition=self.allows_a_choice(observation, exempt), data=[EMPTY])

    def _counts(self, observation: Any) -> tf.Tensor:
        return sum_by_element(tf.cast(self.legal(observation), tf.float32), self.sizes)

    def _split(self, observation: Any) -> Any:
        splitter: Any = self._splitter
        return update_scope.once((self, observation), lambda: splitter(observation))
