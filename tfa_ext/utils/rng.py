"""Counter-based random numbers that are the same eagerly, in a graph and under XLA."""

import math
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfa_ext.utils.counts import check_count

_PHILOX = 1
# From one step's counter to the next. A draw itself runs through the first word.
NEXT = np.array([0, 1], np.int64)


class Seed(NamedTuple):
    """Philox's counter, as two int64, and the streams that make its key."""

    counter: Any
    streams: tuple[int, ...] = ()

    def fold(self, stream: int) -> "Seed":
        """An independent seed for each `stream`."""
        return self._replace(streams=(*self.streams, stream + 1))

    def uniform(
        self, shape: Any, low: Any = 0, high: Any = 1, dtype: Any = np.float32
    ) -> tf.Tensor:
        """Between bounds that are known when tracing. 0 and 1 are never reached by default."""
        # From raw bits, because XLA's own floats are made differently from the CPU kernel's.
        dtype = tf.as_dtype(dtype)
        bits = self._bits(shape, tf.int64 if dtype == tf.float64 else tf.int32)
        step = (1 - np.finfo(dtype.as_numpy_dtype).eps.item()) / 2.0 ** (8 * dtype.size)
        low, high = np.asarray(low, np.float64), np.asarray(high, np.float64)
        return tf.cast(bits, dtype) * ((high - low) * step) + (high + low) / 2

    def chance(self, shape: Any, probability: float) -> tf.Tensor:
        """True with a probability that is known when tracing."""
        if probability >= 1:
            return tf.ones(shape, tf.bool)
        return self._bits(shape, tf.int32) < int(probability * 2**32) - 2**31

    def normal(self, shape: Any, dtype: Any = np.float32) -> tf.Tensor:
        """Standard normal, by Box and Muller's method."""
        count = math.prod(shape)
        size, turn = tf.unstack(self.uniform([2, (count + 1) // 2], dtype=dtype))
        radius, angle = tf.sqrt(-2 * tf.math.log(size)), 2 * math.pi * turn
        pairs = tf.concat([radius * tf.cos(angle), radius * tf.sin(angle)], 0)
        return tf.reshape(pairs[:count], shape)

    def gumbel(self, shape: Any) -> tf.Tensor:
        """Noise which, added to logits, makes their argmax a sample."""
        return -tf.math.log(-tf.math.log(self.uniform(shape)))

    def integers(self, shape: Any, count: Any) -> tf.Tensor:
        """int64, from 0 up to `count`, which may differ by element."""
        return self._bits(shape, tf.int64) % count

    def _bits(self, shape: Any, dtype: tf.DType) -> tf.Tensor:
        key = np.random.SeedSequence(self.streams).generate_state(1, np.uint64)
        counter = tf.bitcast(self.counter, tf.uint64)
        return tf.raw_ops.StatelessRandomUniformFullIntV2(
            shape=shape, key=key, counter=counter, alg=_PHILOX, dtype=dtype
        )


def first_counter(*entropy: int) -> np.ndarray:
    """A place on Philox's cycle of 2**128 that is far from that of any other numbers."""
    return (np.random.SeedSequence(entropy).generate_state(2, np.uint64) >> 2).astype(np.int64)


def seed_at(seed: int, step: Any) -> Seed:
    """The seed of one step of a policy's stream."""
    return Seed(tf.cast(step, tf.int64) * NEXT + first_counter(seed, 1))


def resolve(seed: Any) -> int:
    """A checked seed. `None` draws one from TensorFlow's global stream."""
    if seed is None:
        with tf.init_scope():
            return int(tf.random.uniform([], maxval=2**62, dtype=tf.int64))
    check_count("seed", seed, least=0, most=2**128)
    return int(seed)
