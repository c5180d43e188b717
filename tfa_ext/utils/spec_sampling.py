"""Random values within a spec, as a pure function of a seed."""

from typing import Any

import numpy as np
import tensorflow as tf

_MODERATE = 100  # The reach of an integer that has no bounds.
_HUGE = 1e18  # A float bound from here on means "none".


def sample_leaf(spec: Any, outer_shape: list[Any], seed: Any) -> tf.Tensor:
    """Uniform between bounds; normal, or small integers, where there are none.

    `seed` is a stateless seed of shape `[2]`.
    """
    shape, dtype = [*outer_shape, *spec.shape], spec.dtype
    if dtype == tf.string:
        return tf.strings.as_string(tf.random.stateless_uniform(shape, seed, 0, 10**6, tf.int32))
    if dtype.is_complex:
        parts = tf.random.stateless_normal([2, *shape], seed, dtype=dtype.real_dtype)
        return tf.complex(parts[0], parts[1])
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


def _integers(low: Any, high: Any, shape: list[Any], dtype: tf.DType, seed: Any) -> tf.Tensor:
    # Python's integers for the span, which cannot overflow; int64 for the sum, which wraps.
    span = np.asarray(high).astype(object) - np.asarray(low).astype(object) + 1
    span = np.asarray(np.minimum(np.asarray(span, object), 2**62), np.int64)
    if span.ndim == 0:
        offsets = tf.random.stateless_uniform(shape, seed, 0, span, tf.int64)
    else:
        offsets = tf.random.stateless_uniform(shape, seed, 0, 2**62, tf.int64) % span
    return tf.cast(offsets + np.asarray(low).astype(np.int64) if np.any(low) else offsets, dtype)


def _floats(spec: Any, shape: list[Any], seed: Any) -> tf.Tensor:
    work: Any = np.float64 if spec.dtype == tf.float64 else np.float32
    low = np.asarray(getattr(spec, "minimum", -np.inf)).astype(work)
    high = np.asarray(getattr(spec, "maximum", np.inf)).astype(work)
    has_low, has_high = low > -_HUGE, high < _HUGE
    if not (has_low | has_high).any():
        return tf.cast(tf.random.stateless_normal(shape, seed, dtype=work), spec.dtype)
    unit = tf.random.stateless_uniform(shape, seed, dtype=work)
    start, end = np.where(has_low, low, work(0)), np.where(has_high, high, work(0))
    values = start + (end - start) * unit
    if not (has_low & has_high).all():
        normal = tf.math.ndtri(tf.maximum(unit, 1e-7))
        tail = tf.where(
            has_low, start + tf.abs(normal), tf.where(has_high, end - tf.abs(normal), normal)
        )
        values = tf.maximum(tf.where(has_low & has_high, values, tail), low)
    return tf.cast(tf.minimum(values, high), spec.dtype)  # Rounding can pass the upper bound.
