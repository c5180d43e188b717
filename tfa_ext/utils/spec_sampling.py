"""Random values within a spec, as a pure function of a seed."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.utils.rng import Seed
from tfa_ext.utils.simplex import is_simplex

_FLOAT_SPAN = 4  # The range of a float that lacks a bound.
_MODERATE = 100  # The reach of an integer that has no bounds.
# Gymnasium users often write the largest float where they mean no bound.
LARGEST_BOUND = 1e18


def sample(spec: Any, outer_shape: list[Any], seed: Seed) -> Any:
    """A nest of values with `outer_shape` in front."""
    leaves = [
        _leaf(leaf, outer_shape, seed.fold(i)) for i, leaf in enumerate(tf.nest.flatten(spec))
    ]
    return tf.nest.pack_sequence_as(spec, leaves)


def _leaf(spec: Any, outer_shape: list[Any], seed: Seed) -> tf.Tensor:
    """Uniform between the bounds, and of moderate size where there are none."""
    shape, dtype = [*outer_shape, *spec.shape], spec.dtype
    if dtype == tf.string:
        return tf.strings.as_string(seed.integers(shape, 10**6))
    if dtype.is_complex:
        parts = seed.uniform([2, *shape], -1, 1, dtype.real_dtype)
        return tf.complex(parts[0], parts[1])
    if is_simplex(spec):
        gaps = -tf.math.log(seed.uniform(shape))
        return tf.cast(gaps / tf.reduce_sum(gaps, -1, keepdims=True), dtype)
    if dtype.is_floating:
        return _floats(spec, shape, seed)
    if dtype.is_bool:
        low, high = 0, 1
    elif dtype.size == 1:
        low, high = dtype.min, dtype.max
    else:
        low, high = max(dtype.min, -_MODERATE), _MODERATE
    return _integers(
        getattr(spec, "minimum", low), getattr(spec, "maximum", high), shape, dtype, seed
    )


def _integers(low: Any, high: Any, shape: list[Any], dtype: tf.DType, seed: Seed) -> tf.Tensor:
    # Python's integers for the span, which cannot overflow; int64 for the sum, which wraps.
    span = np.asarray(high).astype(object) - np.asarray(low).astype(object) + 1
    span = np.asarray(np.minimum(np.asarray(span, object), 2**62), np.int64)
    if dtype.size == 1:  # Pixels, in their millions: half the bits, and no division.
        offsets = tf.cast(seed.uniform(shape, 0, span * (1 - 1e-6)), tf.int32)
        return tf.cast(offsets + np.asarray(low, np.int32) if np.any(low) else offsets, dtype)
    offsets = seed.integers(shape, span)
    return tf.cast(offsets + np.asarray(low).astype(np.int64) if np.any(low) else offsets, dtype)


def _floats(spec: Any, shape: list[Any], seed: Seed) -> tf.Tensor:
    work: Any = np.float64 if spec.dtype == tf.float64 else np.float32
    low = np.asarray(getattr(spec, "minimum", -np.inf)).astype(np.float64)
    high = np.asarray(getattr(spec, "maximum", np.inf)).astype(np.float64)
    has_low, has_high = low > -LARGEST_BOUND, high < LARGEST_BOUND
    low = np.where(has_low, low, np.where(has_high, high - _FLOAT_SPAN, -_FLOAT_SPAN / 2))
    high = np.where(has_high, high, low + _FLOAT_SPAN)
    # Pulled in by a few roundings' worth, which saves clipping every value afterwards.
    margin = np.minimum(
        2.0 * np.finfo(work).eps * np.maximum(abs(low), abs(high)), (high - low) / 2
    )
    return tf.cast(seed.uniform(shape, low + margin, high - margin, work), spec.dtype)
