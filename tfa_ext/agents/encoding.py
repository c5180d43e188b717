"""Turns nests of observations and actions into the float rows that the default networks read."""

import copy
import itertools
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.utils import nest_utils

from tfa_ext.agents import images, update_scope
from tfa_ext.agents.distributions import center_and_radius

_CLIP = 10.0  # Standard deviations.
_MIN_VARIANCE = 1e-16
# The statistics average the last thousand batches, so they follow the replay buffer's contents.
_MIN_RATE = 1e-3
_MAX_ONE_HOT_WIDTH = 1024


class ObservationEncoder(tf.Module):
    """Standardises numbers by running statistics, one-hot encodes categories, convolves images."""

    def __init__(self, spec: Any, seed: int = 0) -> None:
        super().__init__(name="observation")
        leaves = nest_utils.flatten_with_joined_paths({"observation": spec})
        for path, leaf in leaves:
            usable = leaf.dtype.is_floating or leaf.dtype.is_integer or leaf.dtype.is_bool
            if not usable or not leaf.shape.is_fully_defined():
                raise ValueError(
                    f"{path}: expected real numbers of a fixed shape, "
                    f"got {leaf.dtype.name} {leaf.shape}"
                )
        specs = [leaf for _, leaf in leaves]
        self._is_image = tuple(images.layout(leaf) is not None for leaf in specs)
        self.images = [
            images.ImageEncoder(leaf, [seed, index])
            for index, leaf in enumerate(itertools.compress(specs, self._is_image))
        ]
        self._specs = tuple(self._without_images(specs))
        self._classes = tuple(_class_count(leaf) for leaf in self._specs)
        sizes = [leaf.shape.num_elements() for leaf in self._specs]
        self.size = sum(n * (classes or 1) for n, classes in zip(sizes, self._classes, strict=True))
        self.size += images.FEATURES * len(self.images)
        if not self.size:
            raise ValueError("observation: expected at least one value, got none")
        numeric = sum(n for n, classes in zip(sizes, self._classes, strict=True) if not classes)
        options = {"trainable": False, "aggregation": tf.VariableAggregation.MEAN}
        self.mean = tf.Variable(tf.zeros([numeric]), name="observation_mean", **options)
        self.variance = tf.Variable(tf.ones([numeric]), name="observation_variance", **options)
        self.batches = tf.Variable(0.0, name="observation_batches", **options)

    def __call__(self, observation: Any) -> tf.Tensor:
        """`[rows, size]`, with all outer dimensions folded into the rows."""
        return update_scope.once((self, observation), lambda: self._encode(observation))

    def update(self, observation: Any) -> None:
        """Moves the statistics towards those of a batch."""
        if all(self._classes):
            return
        offsets = self._offsets(observation)
        shift = tf.reduce_mean(offsets, 0)
        spread = tf.reduce_mean(tf.math.squared_difference(offsets, shift), 0)
        rate = tf.maximum(1 / (self.batches + 1), _MIN_RATE)
        self.batches.assign_add(1.0)
        self.mean.assign_add(rate * shift)
        self.variance.assign((1 - rate) * (self.variance + rate * tf.square(shift)) + rate * spread)

    def frozen(self) -> "ObservationEncoder":
        """A copy with today's statistics as constants."""
        twin = copy.copy(self)
        with tf.init_scope():
            twin.__dict__.update(mean=self.mean.numpy(), variance=self.variance.numpy())
        return twin

    def _encode(self, observation: Any) -> tf.Tensor:
        parts = []
        if not all(self._classes):
            scores = self._offsets(observation) * tf.math.rsqrt(self.variance + _MIN_VARIANCE)
            parts.append(tf.clip_by_value(scores, -_CLIP, _CLIP))
        for leaf, spec, classes in self._leaves(observation):
            if classes:
                one_hot = tf.one_hot(leaf - spec.minimum, classes)
                parts.append(tf.reshape(one_hot, [-1, spec.shape.num_elements() * classes]))
        pictures = itertools.compress(tf.nest.flatten(observation), self._is_image)
        parts += [encode(leaf) for encode, leaf in zip(self.images, pictures, strict=True)]
        return tf.concat(parts, 1)

    def _offsets(self, observation: Any) -> tf.Tensor:
        def compute() -> tf.Tensor:
            rows = [
                _rows(leaf, spec)
                for leaf, spec, classes in self._leaves(observation)
                if not classes and spec.shape.num_elements()
            ]
            return tf.concat(rows, 1) - self.mean

        return update_scope.once((self, "offsets", observation), compute)

    def _leaves(self, observation: Any) -> Any:
        leaves = self._without_images(tf.nest.flatten(observation))
        return zip(leaves, self._specs, self._classes, strict=True)

    def _without_images(self, leaves: list[Any]) -> list[Any]:
        return [leaf for leaf, image in zip(leaves, self._is_image, strict=True) if not image]


def encode_action(action: Any, action_spec: Any) -> list[tf.Tensor]:
    """Each leaf as `[rows, elements]`, with its bounds mapped to -1 and 1."""
    parts = []
    for leaf, spec in zip(tf.nest.flatten(action), tf.nest.flatten(action_spec), strict=True):
        center, radius = center_and_radius(spec)
        inverse = np.divide(1, radius, out=np.zeros_like(radius), where=radius > 0)
        parts.append(_rows((leaf - center) * inverse, spec))
    return parts


def _rows(leaf: tf.Tensor, spec: Any) -> tf.Tensor:
    leaf = tf.cast(leaf, tf.float32)
    if leaf.shape.rank == 2 and spec.shape.rank == 1:
        return leaf
    return tf.reshape(leaf, [-1, spec.shape.num_elements()])


def _class_count(spec: Any) -> int:
    """The number of categories of a `Discrete` or `MultiDiscrete` leaf; 0 for any other."""
    if spec.dtype not in (tf.int32, tf.int64) or not hasattr(spec, "minimum"):
        return 0
    classes = int(np.max(spec.maximum.astype(np.float64) - spec.minimum)) + 1
    return classes if classes * spec.shape.num_elements() <= _MAX_ONE_HOT_WIDTH else 0
