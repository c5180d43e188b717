"""Chooses the action distribution that fits a spec."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.specs import tensor_spec
from tf_agents.utils import nest_utils

from tfa_ext.agents.categorical import MultiCategorical, choice_counts
from tfa_ext.agents.distributions import Product, SquashedNormal, center_and_radius
from tfa_ext.utils import nests
from tfa_ext.utils.simplex import is_simplex
from tfa_ext.utils.spec_sampling import LARGEST_BOUND

tfd = tfp.distributions

MAX_CHOICES = 1 << 16  # Of one leaf: its elements times the values of the widest.
# The last figure is the sigmoid's input at an output of 0. It gives a standard deviation of 0.8,
# which tanh spreads almost evenly, and a concentration of 1.4, so exploration starts near uniform.
_LOG_STD = -5.0, 2.0, 0.76
_LOG_CONCENTRATION = -6.0, 8.0, -0.6
# Of the most that a discrete element can have. At the paper's 0.98 alpha grows without end.
_ENTROPY_SHARE = 0.3


class ActionHead(NamedTuple):
    """`build` turns `[..., size]` network outputs into a distribution."""

    build: Callable[[tf.Tensor], Any]
    size: int


def action_distribution(action_spec: Any, kind: Any = None) -> ActionHead:
    """The distribution for an action spec, and the number of network outputs it needs.

    Args:
        action_spec: A leaf, or a nest of leaves, which gets a `Product`.
        kind: `"deterministic"`, or a class with the class methods `output_size(spec)` and
            `from_outputs(outputs, spec)`. For a nest, also a nest of these and `None`.
    """
    action_spec = tensor_spec.from_spec(action_spec)
    leaves = nest_utils.flatten_with_joined_paths({"action": action_spec})
    if not leaves:
        raise ValueError("action: expected at least one leaf, got none")
    kinds = [kind] * len(leaves)
    if tf.nest.is_nested(kind):
        kinds = nest_utils.flatten_up_to(action_spec, kind)
    heads = [_head(path, spec, k) for (path, spec), k in zip(leaves, kinds, strict=True)]
    if not tf.nest.is_nested(action_spec):
        return heads[0]

    def build(outputs: tf.Tensor) -> Product:
        parts = tf.split(outputs, [head.size for head in heads], axis=-1)
        built = [head.build(part) for head, part in zip(heads, parts, strict=True)]
        return Product(tf.nest.pack_sequence_as(action_spec, built))

    return ActionHead(build, sum(head.size for head in heads))


def is_bounded(spec: Any) -> np.ndarray:
    """For each element, whether it has both a minimum and a maximum."""
    return np.logical_and(*_has_bounds(spec))


def uniform_entropy(spec: Any) -> float:
    """The most entropy that a bounded leaf can have: the logarithm of its volume."""
    if spec.dtype.is_integer:
        return float(np.log(choice_counts(spec)).sum())
    if is_simplex(spec):
        return -math.lgamma(spec.shape[-1]) * spec.shape[:-1].num_elements()
    radii = center_and_radius(spec)[1].astype(np.float64)
    return float(np.log(2 * np.where(radii > 0, radii, 1.0)).sum())


def target_entropy(action_spec: Any) -> float:
    """The paper's -1 per element of [-1, 1], as a distance from uniform that suits any bounds."""
    total = 0.0
    for spec in tf.nest.flatten(action_spec):
        if spec.dtype.is_integer:
            total += _ENTROPY_SHARE * uniform_entropy(spec)
        else:
            tied = spec.shape[:-1].num_elements() if is_simplex(spec) else 0
            total += uniform_entropy(spec) - (1 + math.log(2)) * (spec.shape.num_elements() - tied)
    return total


def spread_outputs(action_spec: Any) -> np.ndarray:
    """Which of the default distribution's outputs the greedy action does not depend on."""
    heads = ((spec, action_distribution(spec).size) for spec in tf.nest.flatten(action_spec))
    return np.concatenate([(np.arange(n) >= n // 2) & _has_spread(spec) for spec, n in heads])


def _has_spread(spec: Any) -> bool:
    return spec.dtype.is_floating and not is_simplex(spec)


def _has_bounds(spec: Any) -> list[np.ndarray]:
    sides = (getattr(spec, side, np.inf) for side in ("minimum", "maximum"))
    return [np.abs(np.asarray(side, np.float64)) < LARGEST_BOUND for side in sides]


def _head(path: str, spec: Any, kind: Any) -> ActionHead:
    if kind is None:
        return _default_head(path, spec)
    if isinstance(kind, str) and kind == "deterministic":
        return _deterministic_head(_default_head(path, spec), spec)
    if not (hasattr(kind, "output_size") and hasattr(kind, "from_outputs")):
        raise ValueError(
            f'{path}: expected "deterministic" or a class with output_size and from_outputs, '
            f"got {kind!r}"
        )
    return ActionHead(lambda outputs: kind.from_outputs(outputs, spec), kind.output_size(spec))


def _default_head(path: str, spec: Any) -> ActionHead:
    count = spec.shape.num_elements()
    if not count or not (spec.dtype.is_floating or spec.dtype.is_integer):
        raise ValueError(
            f"{path}: expected floats or integers of a fixed shape, got {nests.describe(spec)}"
        )
    if spec.dtype.is_integer:
        if not is_bounded(spec).all() or choice_counts(spec).max() > MAX_CHOICES // count:
            raise ValueError(
                f"{path}: expected integers with bounds and at most {MAX_CHOICES} choices, "
                f"got {spec}"
            )
        size = int(choice_counts(spec).sum())
        return ActionHead(lambda outputs: MultiCategorical.for_spec(outputs, spec), size)
    if is_simplex(spec):
        if not spec.shape.rank or spec.shape[-1] < 2:
            raise ValueError(f"{path}: expected two shares or more, got {nests.describe(spec)}")
        return ActionHead(lambda outputs: _dirichlet(outputs, spec), count)
    if is_bounded(spec).all():
        bounds = center_and_radius(spec)
        return ActionHead(lambda x: SquashedNormal(*_loc_and_log_std(x, spec), *bounds), 2 * count)
    if any(side.any() for side in _has_bounds(spec)):
        raise ValueError(
            f"{path}: expected finite bounds on every element or on none, "
            f"got {spec.minimum} to {spec.maximum}"
        )
    return ActionHead(lambda outputs: _normal(outputs, spec), 2 * count)


def _deterministic_head(head: ActionHead, spec: Any) -> ActionHead:
    """The greedy action of `head`, without the outputs that give its spread."""
    has_spread = _has_spread(spec)

    def build(outputs: tf.Tensor) -> Any:
        greedy = head.build(tf.concat([outputs, outputs], -1) if has_spread else outputs).mode()
        return tfd.Independent(tfd.Deterministic(greedy), spec.shape.rank)

    return ActionHead(build, head.size // 2 if has_spread else head.size)


def _normal(outputs: tf.Tensor, spec: Any) -> Any:
    loc, log_std = _loc_and_log_std(outputs, spec)
    return tfd.Independent(tfd.Normal(loc, tf.exp(log_std)), spec.shape.rank)


def _dirichlet(outputs: tf.Tensor, spec: Any) -> Any:
    # Above 1, the density is finite everywhere and has one mode.
    concentration = 1 + tf.exp(_between(_as_action(outputs, spec), *_LOG_CONCENTRATION))
    shares = tfd.Dirichlet(concentration)
    return shares if spec.shape.rank == 1 else tfd.Independent(shares, spec.shape.rank - 1)


def _loc_and_log_std(outputs: tf.Tensor, spec: Any) -> tuple[tf.Tensor, tf.Tensor]:
    loc, spread = (_as_action(half, spec) for half in tf.split(outputs, 2, axis=-1))
    return loc, _between(spread, *_LOG_STD)


def _between(values: tf.Tensor, low: float, high: float, start: float) -> tf.Tensor:
    return low + (high - low) * tf.sigmoid(values + start)


def _as_action(outputs: tf.Tensor, spec: Any) -> tf.Tensor:
    values = tf.cast(outputs, spec.dtype)
    if spec.shape.rank == 1:
        return values
    return tf.reshape(values, [*nests.leading_shape(values, values.shape.rank - 1), *spec.shape])
