"""The action distribution of an integer leaf."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfa_ext.utils import nests

# Finite, so that a probability of 0 times its logarithm is 0 and not NaN.
IMPOSSIBLE = -1e9
# Up to this many choices times elements, a matrix product is the fastest way to add them up.
_MAX_DENSE = 4096


class MultiCategorical(tfp.distributions.Distribution):
    """One categorical per element, over `minimum` to `minimum + sizes - 1`.

    `minimum` and `sizes` are arrays with the shape of one action. The last dimension of `logits`
    lists the choices of the first element, then those of the second, and so on.
    """

    def __init__(self, logits: Any, minimum: Any, sizes: Any, name: str = "Categorical") -> None:
        parameters = dict(locals())
        self.logits = tf.convert_to_tensor(logits, tf.float32)
        self.minimum, self.sizes = np.asarray(minimum), np.asarray(sizes)
        self._real = _real_choices(self.sizes)
        super().__init__(
            dtype=tf.as_dtype(self.minimum.dtype),
            reparameterization_type=tfp.distributions.NOT_REPARAMETERIZED,
            validate_args=False,
            allow_nan_stats=True,
            parameters=parameters,
            name=name,
        )

    @classmethod
    def for_spec(cls, logits: Any, spec: Any) -> "MultiCategorical":
        """Over the values of a bounded integer spec."""
        minimum = np.full(spec.shape, spec.minimum, spec.dtype.as_numpy_dtype)
        return cls(logits, minimum, choice_counts(spec))

    @classmethod
    def convert(cls, distribution: Any, spec: Any) -> "MultiCategorical":
        """The same distribution as TensorFlow Probability's `Categorical`, or as one of these."""
        if isinstance(distribution, cls):
            return distribution
        if not isinstance(distribution, tfp.distributions.Categorical):
            kind = type(distribution).__name__
            raise TypeError(f"actor_network: expected a categorical for {spec}, got {kind}")
        logits = distribution.logits_parameter()
        return cls.for_spec(_reshape_tail(logits, spec.shape.rank + 1, [-1]), spec)

    @classmethod
    def _parameter_properties(cls, dtype: Any, num_classes: Any = None) -> dict[str, Any]:
        return {"logits": tfp.util.ParameterProperties(event_ndims=1)}

    def masked(self, legal: tf.Tensor) -> "MultiCategorical":
        """Restricted to the choices that `legal`, laid out as `logits`, allows."""
        return MultiCategorical(tf.where(legal, self.logits, IMPOSSIBLE), self.minimum, self.sizes)

    def log_probs(self) -> tf.Tensor:
        """Each choice's log-probability, laid out as `logits`."""
        if self.sizes.size == 1:
            return tf.nn.log_softmax(self.logits)
        padded = _reshape_tail(tf.nn.log_softmax(self._table()), 2, [-1])
        return padded if self._real.all() else tf.gather(padded, self._real_columns, axis=-1)

    def _sample_n(self, n: Any, seed: Any = None) -> tf.Tensor:
        table = self._table()
        shape = tf.concat([[n], tf.shape(table)], 0)
        uniform = tf.random.stateless_uniform(shape, tfp.random.sanitize_seed(seed), 1e-30, 1.0)
        return self._best(table - tf.math.log(-tf.math.log(uniform)))

    def _mode(self) -> tf.Tensor:
        return self._best(self._table())

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        chosen = one_hot(value, self.minimum, self.sizes)
        within = tf.equal(tf.reduce_sum(chosen, -1), self.sizes.size)
        return tf.where(within, tf.reduce_sum(chosen * self.log_probs(), -1), -np.inf)

    def _entropy(self) -> tf.Tensor:
        log_probs = self.log_probs()
        return -tf.reduce_sum(tf.exp(log_probs) * log_probs, -1)

    def _event_shape(self) -> tf.TensorShape:
        return tf.TensorShape(self.sizes.shape)

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.constant(self.sizes.shape, tf.int32)

    @property
    def _real_columns(self) -> np.ndarray:
        return np.flatnonzero(self._real).astype(np.int32)

    def _table(self) -> tf.Tensor:
        """`[..., elements, widest]`. Padding ranks below even a masked choice."""
        if self._real.all():
            return _reshape_tail(self.logits, 1, self._real.shape)
        columns = (np.cumsum(self._real).reshape(self._real.shape) - 1).astype(np.int32)
        return tf.where(self._real, tf.gather(self.logits, columns, axis=-1), 2 * IMPOSSIBLE)

    def _best(self, table: tf.Tensor) -> tf.Tensor:
        best = _reshape_tail(tf.argmax(table, -1), 1, self.sizes.shape)
        return tf.cast(best + self.minimum.astype(np.int64), self.dtype)


@tfp.distributions.RegisterKL(MultiCategorical, MultiCategorical)
def _kl_divergence(a: MultiCategorical, b: MultiCategorical, name: Any = None) -> tf.Tensor:
    if not (np.array_equal(a.minimum, b.minimum) and np.array_equal(a.sizes, b.sizes)):
        raise ValueError("KL divergence: expected distributions over the same choices")
    log_probs = a.log_probs()
    return tf.reduce_sum(tf.exp(log_probs) * (log_probs - b.log_probs()), -1)


def choice_counts(spec: Any) -> np.ndarray:
    """How many values each element of a bounded integer spec has."""
    spans = np.asarray(spec.maximum, np.int64) - np.asarray(spec.minimum, np.int64)
    return np.full(spec.shape, spans + 1, np.int64)


def one_hot(value: tf.Tensor, minimum: Any, sizes: np.ndarray) -> tf.Tensor:
    """1 at each element's choice, laid out as `MultiCategorical.logits`."""
    offsets = tf.cast(value, tf.int64) - np.asarray(minimum, np.int64)
    if not sizes.ndim:
        return tf.one_hot(offsets, int(sizes))
    elements, choices = np.nonzero(_real_choices(sizes))
    repeated = tf.gather(_reshape_tail(offsets, sizes.ndim, [-1]), elements, axis=-1)
    return tf.cast(tf.equal(repeated, choices), tf.float32)


def sum_by_element(values: tf.Tensor, sizes: np.ndarray) -> tf.Tensor:
    """Adds up each element's choices: `[..., choices]` to `[..., elements]`."""
    rank, owners = values.shape.rank, np.repeat(np.arange(sizes.size), sizes.ravel())
    if len(owners) * sizes.size <= _MAX_DENSE:
        members = np.equal.outer(owners, np.arange(sizes.size)).astype(np.float32)
        return tf.tensordot(values, members, 1)
    choices_first = tf.transpose(values, np.roll(np.arange(rank), 1))
    sums = tf.math.unsorted_segment_sum(choices_first, owners, sizes.size)
    return tf.transpose(sums, np.roll(np.arange(rank), -1))


def _real_choices(sizes: np.ndarray) -> np.ndarray:
    return np.arange(sizes.max()) < sizes.reshape(-1, 1)


def _reshape_tail(values: tf.Tensor, rank: int, tail: Any) -> tf.Tensor:
    cut = values.shape.rank - rank
    if list(tail) == [-1]:
        tail = [values.shape[cut:].num_elements()]
    return tf.reshape(values, [*nests.leading_shape(values, cut), *map(int, tail)])
