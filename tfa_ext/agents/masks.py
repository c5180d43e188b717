"""Action masks: one flag per choice, in the order of the discrete leaves and their elements."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.agents import update_scope
from tfa_ext.agents.categorical import MultiCategorical, choice_counts, one_hot, sum_by_element
from tfa_ext.utils import nests

KEY = "action_mask"
EMPTY = "action mask: expected at least one legal choice for each discrete action, got none"
FORBIDDEN = "action: expected a choice that the action mask allows, got a masked one"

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
        self._action_specs = tuple(tf.nest.flatten(action_spec))
        if splitter is not None:
            flags = nests.leaves_by_path(splitter(observation_spec)[1])
            self._order = _order(list(flags), list(nests.leaves_by_path(action_spec)))
            self._shapes = tuple(list(flags.values())[index].shape for index in self._order)
            widths = [shape.num_elements() for shape in self._shapes]
            ends, element_ends = np.cumsum(widths), np.cumsum(self.sizes)
            if ends[-1] != element_ends[-1] or not np.isin(ends, element_ends).all():
                raise ValueError(
                    f"action mask: expected {' + '.join(map(str, self.sizes))} flags, one for "
                    f"each choice of each discrete action, got {' + '.join(map(str, widths))}"
                )

    def for_network(self, observation: Any) -> Any:
        """The part of an observation that the networks read."""
        return observation if self._splitter is None else self._split(observation)[0]

    def legal(self, observation: Any) -> tf.Tensor:
        """`[..., choices]`, as bool."""
        flags = []
        leaves = tf.nest.flatten(self._split(observation)[1])
        for index, shape in zip(self._order, self._shapes, strict=True):
            leaf = tf.convert_to_tensor(leaves[index])
            outer = nests.leading_shape(leaf, leaf.shape.rank - shape.rank)
            flags.append(tf.reshape(tf.cast(leaf, tf.bool), [*outer, shape.num_elements()]))
        return tf.concat(flags, -1)

    def by_leaf(self, observation: Any) -> list[tf.Tensor | None]:
        """Each action leaf's part of the mask, or `None` where nothing is masked."""
        if self._splitter is None:
            return [None] * len(self._widths)
        legal, ends = self.legal(observation), itertools.accumulate(self._widths)
        spans = zip(self._widths, ends, strict=True)
        return [legal[..., end - width : end] if width else None for width, end in spans]

    def restrict(self, distributions: Any, observation: Any) -> Any:
        """Gives each integer leaf a `MultiCategorical` over its legal choices."""
        leaves, masks = tf.nest.flatten(distributions), self.by_leaf(observation)
        for index, (spec, legal) in enumerate(zip(self._action_specs, masks, strict=True)):
            if spec.dtype.is_integer:
                choices = MultiCategorical.convert(leaves[index], spec)
                leaves[index] = choices if legal is None else choices.masked(legal)
        return tf.nest.pack_sequence_as(distributions, leaves)

    def lost_entropy(self, observation: Any) -> Any:
        """By how much the mask lowers the entropy of a uniform policy, for each row."""
        if self._splitter is None:
            return 0.0
        shares = tf.maximum(self._counts(observation), 1.0) / self.sizes.astype(np.float32)
        return -tf.reduce_sum(tf.math.log(shares), -1)

    def choices(self, actions: Any) -> tf.Tensor:
        """The weight of every choice: one-hot for integers, or else the probabilities given."""
        weights = [
            leaf
            if tf.as_dtype(leaf.dtype).is_floating
            else one_hot(leaf, spec.minimum, choice_counts(spec))
            for leaf, spec in zip(tf.nest.flatten(actions), self._action_specs, strict=True)
            if spec.dtype.is_integer
        ]
        return tf.concat(weights, -1)

    def allows(self, observation: Any, actions: Any, exempt: Any) -> tf.Tensor:
        """Whether the action of every row that is not exempt is legal."""
        legal = self.legal(observation) | tf.equal(self.choices(actions), 0)
        return tf.reduce_all(tf.reduce_all(legal, -1) | exempt)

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


def _order(mask_paths: list[str], action_paths: list[str]) -> tuple[int, ...]:
    """The mask's leaves in the order of the actions that they are named after, if they all are."""
    owners = [
        [index for index, action in enumerate(action_paths) if f"{path}/".startswith(f"{action}/")]
        for path in mask_paths
    ]
    return tuple(sorted(range(len(owners)), key=owners.__getitem__ if all(owners) else None))
