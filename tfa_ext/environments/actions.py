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
                low, high = spec.minimum, spec.maximum
                fine, wanted = (leaf >= low) & (leaf <= high), f"values from {low} to {high}"
                if not np.isfinite([np.min(low), np.max(high)]).all():
                    fine &= tf.math.is_finite(leaf)
            elif spec.dtype.is_floating:
                fine, wanted = tf.math.is_finite(leaf), "finite values"
            else:
                continue
            message = " ".join(f"{path}: expected {wanted}, got NaN or a value outside".split())
            conditions.append((tf.reduce_all(fine), message))
        return conditions
