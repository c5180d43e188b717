"""The distribution of a bounded continuous leaf, and that of a nest of leaves."""

import math
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

from tfa_ext.utils import nests

# Quadrature over the normal's quantiles; Gauss-Hermite is far off once tanh is nearly a step.
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_LOG_CONSTANT = 0.5 * math.log(2 * math.pi) + 2 * math.log(2)


class SquashedNormal(tfp.distributions.Distribution):
    """`center + radius * tanh(normal(loc, exp(log_scale)))`, independent across elements.

    `center` and `radius` have the shape of one action. An element of radius 0 is constant.
    It is not a composite tensor, because a SavedModel that names one needs its class to load.
    """

    def __init__(
        self, loc: Any, log_scale: Any, center: Any, radius: Any, name: str = "SquashedNormal"
    ) -> None:
        parameters = dict(locals())
        self.loc = tf.convert_to_tensor(loc)
        self.log_scale = tf.convert_to_tensor(log_scale, self.loc.dtype)
        self.center = tf.convert_to_tensor(center, self.loc.dtype)
        self.radius = tf.convert_to_tensor(radius, self.loc.dtype)
        super().__init__(
            dtype=self.loc.dtype,
            reparameterization_type=tfp.distributions.FULLY_REPARAMETERIZED,
            validate_args=False,
            allow_nan_stats=True,
            parameters=parameters,
            name=name,
        )

    @classmethod
    def from_stock(cls, distribution: Any) -> "SquashedNormal":
        """The same distribution as a stock `SquashToSpecNormal`."""
        normal = distribution.input_distribution
        loc = normal.mean()
        event_shape = distribution.parameters["spec"].shape
        center, radius = (
            np.broadcast_to(bound, event_shape).astype(loc.dtype.as_numpy_dtype)
            for bound in (distribution.action_means, distribution.action_magnitudes)
        )
        return cls(loc, tf.math.log(normal.stddev()), center, radius)

    @classmethod
    def _parameter_properties(cls, dtype: Any, num_classes: Any = None) -> dict[str, Any]:
        per_element = tfp.util.ParameterProperties(event_ndims=lambda d: d.center.shape.rank)
        return dict.fromkeys(("loc", "log_scale", "center", "radius"), per_element)

    def draw(self, sample_shape: Any = (), seed: Any = None) -> tuple[tf.Tensor, tf.Tensor]:
        """Actions and their log-probabilities, exact even where tanh saturates."""
        noise = self._noise([*sample_shape, *nests.leading_shape(self.loc)], seed)
        raw = self.loc + tf.exp(self.log_scale) * noise
        return self._squash(raw), self._log_density(raw, noise)

    def _sample_n(self, n: Any, seed: Any = None) -> tf.Tensor:
        noise = self._noise(tf.concat([[n], tf.shape(self.loc)], 0), seed)
        return self._squash(self.loc + tf.exp(self.log_scale) * noise)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        limit = 1 - np.finfo(self.dtype.as_numpy_dtype).eps
        unit = tf.math.divide_no_nan(value - self.center, self.radius)
        raw = tf.atanh(tf.clip_by_value(unit, -limit, limit))
        return self._log_density(raw, (raw - self.loc) * tf.exp(-self.log_scale))

    def _mode(self) -> tf.Tensor:
        """The greedy action: the image of the normal's mode, as in stock."""
        return self._squash(self.loc)

    def _mean(self) -> tf.Tensor:
        values, weights = self._quadrature()
        return self.center + self.radius * tf.reduce_sum(weights * values, -1)

    def _stddev(self) -> tf.Tensor:
        values, weights = self._quadrature()
        offsets = values - tf.reduce_sum(weights * values, -1, keepdims=True)
        return self.radius * tf.sqrt(tf.reduce_sum(weights * tf.square(offsets), -1))

    def _entropy(self) -> tf.Tensor:
        quantiles, weights = self._nodes()
        raw = self.loc[..., None] + tf.exp(self.log_scale)[..., None] * quantiles
        # The nodes go first, since the density sums over the last dimensions.
        raw = tf.transpose(raw, np.roll(np.arange(raw.shape.rank), 1))
        # The noise enters as its square, whose mean is 1.
        return -tf.tensordot(weights, self._log_density(raw, tf.ones_like(raw)), 1)

    def _event_shape(self) -> tf.TensorShape:
        return self.center.shape

    def _event_shape_tensor(self) -> tf.Tensor:
        return tf.shape(self.center)

    def _noise(self, shape: tf.Tensor, seed: Any) -> tf.Tensor:
        if seed is None:
            return tf.random.normal(shape, dtype=self.dtype)
        return tf.random.stateless_normal(shape, tfp.random.sanitize_seed(seed), dtype=self.dtype)

    def _squash(self, raw: tf.Tensor) -> tf.Tensor:
        return self.center + self.radius * tf.tanh(raw)

    def _log_density(self, raw: tf.Tensor, noise: tf.Tensor) -> tf.Tensor:
        # log(1 - tanh(x)^2) = 2 log 2 + 2x - 2 softplus(2x), which stays finite for large x.
        twice = 2 * raw
        varying = 2 * tf.nn.softplus(twice) - twice - self.log_scale - 0.5 * tf.square(noise)
        log_radius = tf.math.log(tf.where(self.radius > 0, self.radius, 1))
        axes = list(range(-self.center.shape.rank, 0))
        return tf.reduce_sum(varying, axes) - tf.reduce_sum(log_radius + _LOG_CONSTANT)

    def _quadrature(self) -> tuple[tf.Tensor, tf.Tensor]:
        quantiles, weights = self._nodes()
        return tf.tanh(self.loc[..., None] + tf.exp(self.log_scale)[..., None] * quantiles), weights

    def _nodes(self) -> tuple[tf.Tensor, tf.Tensor]:
        quantiles = tf.math.ndtri(tf.constant((_NODES + 1) / 2, self.dtype))
        return quantiles, tf.constant(_WEIGHTS / 2, self.dtype)


@tfp.distributions.RegisterKL(SquashedNormal, SquashedNormal)
def _kl_divergence(a: SquashedNormal, b: SquashedNormal, name: Any = None) -> tf.Tensor:
    """That of the normals, which squashing both in the same way leaves as it is."""
    for ours, theirs in ((a.center, b.center), (a.radius, b.radius)):
        tf.debugging.assert_equal(ours, theirs, "KL divergence: expected the same bounds")
    first, second = (tfp.distributions.Normal(d.loc, tf.exp(d.log_scale)) for d in (a, b))
    return tf.reduce_sum(first.kl_divergence(second), list(range(-a.center.shape.rank, 0)))


class Product:
    """Independent distributions over the leaves of a nest, which `parts` holds."""

    def __init__(self, parts: Any) -> None:
        self.parts = parts

    def sample(self, sample_shape: Any = (), seed: Any = None) -> Any:
        """A nest of actions."""
        leaves = tf.nest.flatten(self.parts)
        seeds = tfp.random.split_seed(seed, len(leaves))
        values = [leaf.sample(sample_shape, s) for leaf, s in zip(leaves, seeds, strict=True)]
        return tf.nest.pack_sequence_as(self.parts, values)

    def mode(self) -> Any:
        """The greedy action."""
        return tf.nest.map_structure(lambda part: part.mode(), self.parts)

    def log_prob(self, value: Any) -> tf.Tensor:
        """The joint log-probability of a nest of actions."""
        return self._sum(lambda part, leaf: part.log_prob(leaf), value)

    def entropy(self) -> tf.Tensor:
        """The sum of the parts' entropies."""
        return self._sum(lambda part: part.entropy())

    def kl_divergence(self, other: "Product") -> tf.Tensor:
        """The sum of the parts' divergences."""
        return self._sum(tfp.distributions.kl_divergence, other.parts)

    def _sum(self, function: Any, *others: Any) -> tf.Tensor:
        terms = tf.nest.flatten(tf.nest.map_structure(function, self.parts, *others))
        return sum(tf.cast(term, tf.float32) for term in terms)


def center_and_radius(spec: Any) -> tuple[np.ndarray, np.ndarray]:
    """The midpoint and half-width of each element of a bounded spec, in its dtype."""
    low, high = (
        np.broadcast_to(bound, spec.shape).astype(np.float64)
        for bound in (spec.minimum, spec.maximum)
    )
    dtype = spec.dtype.as_numpy_dtype
    return np.asarray((high + low) / 2, dtype), np.asarray((high - low) / 2, dtype)
