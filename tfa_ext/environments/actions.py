"""Checks actions against their spec."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.utils import nests


class ActionChecker:
    """Structure, dtype and shape are checked in Python; values in the graph."""

    def __init__(self, spec: Any, batch_size: int) -> None:
        self._leaves = nests.leaves_by_path({"action": spec})
        self._flatten = nests.flattener(spec, "action")
        self.signature = nests.with_outer_shape(list(self._leaves.values()), [batch_size])

    def flatten(self, action: Any) -> list[tf.Tensor]:
        """The leaves as tensors. Python numbers take the spec's dtype; arrays must have it."""
        tensors = []
        for path, spec, leaf in zip(
            self._leaves, self.signature, self._flatten(action), strict=True
        ):
            tensor = tf.convert_to_tensor(
                leaf, dtype_hint=None if hasattr(leaf, "dtype") else spec.dtype
            )
            if tensor.dtype != spec.dtype or not spec.shape.is_compatible_with(tensor.shape):
                raise ValueError(
                    f"{path}: expected {nests.describe(spec)}, got {nests.describe(tensor)}"
                )
            tensors.append(tensor)
        return tensors

    def conditions(self, leaves: list[tf.Tensor]) -> list[tuple[tf.Tensor, str]]:
        """Whether each leaf is in range, and what to say if it is not."""
        conditions = []
        for (path, spec), leaf in zip(self._leaves.items(), leaves, strict=True):
            if hasattr(spec, "minimum"):
                wanted = f"values from {spec.minimum} to {spec.maximum}"
                fine = _within(leaf, spec.minimum, spec.maximum)
            elif spec.dtype.is_floating:
                fine, wanted = tf.reduce_all(tf.math.is_finite(leaf)), "finite values"
            else:
                continue
            message = " ".join(f"{path}: expected {wanted}, got NaN or a value outside".split())
            conditions.append((fine, message))
        return conditions


def _within(leaf: tf.Tensor, low: np.ndarray, high: np.ndarray) -> tf.Tensor:
    """Whether every value is finite, and inside its bounds."""
    if leaf.dtype.is_floating:
        low, high = np.maximum(low, leaf.dtype.min), np.minimum(high, leaf.dtype.max)
        if np.all(low == -high):  # Comparisons are the slow part: they are not vectorised.
            return tf.reduce_all(tf.abs(leaf) <= high)
    return tf.reduce_all((leaf >= low) & (leaf <= high))
