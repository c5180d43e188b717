"""Sine and cosine that stay vectorised under XLA, whose own take one number at a time on a CPU."""

import math

import tensorflow as tf

from tfa_ext.utils import xla

_TERMS = 8  # Of the Taylor series. Within a quarter turn, the rest is below 1e-10.


def sin_cos(angle: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Both, for an angle of a few turns at most."""
    if not xla.in_xla():
        return tf.sin(angle), tf.cos(angle)
    halves = tf.floor(angle * (1 / math.pi) + 0.5)
    rest, sign = angle - halves * math.pi, 1 - 2 * (halves - 2 * tf.floor(0.5 * halves))
    sin = tf.clip_by_value(rest * _series(rest, 1), -1, 1)  # Rounding can pass 1.
    return sign * sin, sign * _series(rest, 0)


def _series(x: tf.Tensor, first: int) -> tf.Tensor:
    """The sum over k of (-x^2)^k / (2k + first)!."""
    square, total = tf.square(x), tf.zeros_like(x)
    for k in reversed(range(_TERMS)):
        total = 1 / math.factorial(2 * k + first) - square * total
    return total
