"""What an update shows in TensorBoard. `docs/summaries.md` explains each tag."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from tf_agents.utils import nest_utils

from tfa_ext.agents import losses
from tfa_ext.agents.categorical import MultiCategorical
from tfa_ext.agents.distributions import center_and_radius
from tfa_ext.agents.sampling import Draw, LeafDraw
from tfa_ext.agents.summaries import Kind, Reading

_ON_BOUNDS = 0.99  # Of the half-width.
_MOMENT_SAMPLES = 32
_MAX_CHOICES = 64  # Of a leaf, that get a curve each.

Mask: TypeAlias = tf.Tensor | None


def loss_readings(loss_info: Any) -> Iterator[Reading]:
    """The weighted losses."""
    for name, value in loss_info._asdict().items():
        yield Reading(f"Losses/{name}", Kind.MEAN, value)


def critic_readings(targets: tf.Tensor, qs: Sequence[tf.Tensor], valid: Mask) -> Iterator[Reading]:
    """Targets, predictions, errors, and how far the critics disagree."""
    errors = tf.concat([_hide(targets - q, valid) for q in qs], 0)
    yield Reading("critic_loss/td_errors", Kind.SPREAD, errors)
    yield Reading("critic_loss/td_targets", Kind.SPREAD, _hide(targets, valid))
    for number, q in enumerate(qs, 1):
        yield Reading(f"critic_loss/pred_td_targets{number}", Kind.SPREAD, _hide(q, valid))
    yield Reading("sac/critic_gap", Kind.MEAN, _hide(tf.abs(qs[0] - qs[1]), valid))


def reward_readings(rewards: tf.Tensor, gamma: Any, valid: Mask) -> Iterator[Reading]:
    """What bounds the Q values."""
    yield Reading("critic_loss/rewards", Kind.SPREAD, _hide(rewards, valid))
    yield Reading("sac/gamma", Kind.MEAN, tf.cast(gamma, tf.float32))


def actor_readings(
    loss: tf.Tensor, draw: tuple[Any, tf.Tensor], q: tf.Tensor, action_spec: Any, valid: Mask
) -> Iterator[Reading]:
    """The actor's loss and its terms, and each action leaf under its path."""
    log_pi = _hide(draw[1], valid)
    yield Reading("actor_loss/actor_loss", Kind.SPREAD, loss)
    yield Reading("actor_loss/log_pi", Kind.SPREAD, log_pi)
    yield Reading("actor_loss/entropy_avg", Kind.MEAN, -log_pi)
    yield Reading("actor_loss/target_q_values", Kind.SPREAD, _hide(q, valid))
    specs = nest_utils.flatten_with_tuple_paths(action_spec)
    # A subclass that draws its own actions gives no distributions to describe.
    leaves = (
        draw.leaves
        if isinstance(draw, Draw)
        else [LeafDraw(None, a, draw[1]) for a in tf.nest.flatten(draw[0])]
    )
    for (path, spec), leaf in zip(specs, leaves, strict=True):
        prefix = "/".join(["actions", *map(_escape, path)])
        for name, kind, values in _leaf_readings(leaf, spec):
            yield Reading(f"{prefix}/{name}", kind, _hide(values, valid))


def alpha_readings(
    loss: tf.Tensor, log_alpha: tf.Tensor, surplus: tf.Tensor, target_entropy: Any, valid: Mask
) -> Iterator[Reading]:
    """The temperature, and the entropy beside its target."""
    surplus = _hide(surplus, valid)
    target = tf.cast(target_entropy, tf.float32)
    yield Reading("alpha_loss/alpha_loss", Kind.SPREAD, loss)
    yield Reading("alpha_loss/entropy_diff", Kind.SPREAD, surplus)
    yield Reading("alpha_loss/log_alpha", Kind.MEAN, log_alpha)
    yield Reading("sac/alpha", Kind.MEAN, tf.exp(log_alpha))
    yield Reading("sac/entropy", Kind.MEAN, surplus + target)
    yield Reading("sac/entropy_target", Kind.MEAN, target + 0 * surplus)


def penalty_readings(penalties: tf.Tensor, valid: Mask) -> Iterator[Reading]:
    """CQL's penalty, step by step."""
    yield Reading("cql_loss/penalty", Kind.SPREAD, _hide(penalties, valid))


def gradient_norm_readings(half_squared_norms: dict[str, tf.Tensor]) -> Iterator[Reading]:
    """The norm of each loss's gradient, before clipping."""
    for name, value in half_squared_norms.items():
        yield Reading(f"gradient_norm/{name}", Kind.MEAN, tf.sqrt(2 * value))


def variable_readings(gradients_and_variables: Sequence[tuple[Any, Any]]) -> Iterator[Reading]:
    """Stock's `summarize_grads_and_vars` tags; a repeated variable name gets a number."""
    seen: dict[str, int] = {}
    for gradient, variable in gradients_and_variables:
        name = variable.name.replace(":", "_")
        seen[name] = seen.get(name, 0) + 1
        if seen[name] > 1:
            name = f"{name}_{seen[name]}"
        for tag, values in (
            (f"summarize_vars/{name}_value", tf.convert_to_tensor(variable)),
            (f"summarize_grads/{name}_gradient", getattr(gradient, "values", gradient)),
        ):
            yield Reading(tag, Kind.HISTOGRAM, values)
            yield Reading(f"{tag}_norm", Kind.MEAN, tf.linalg.global_norm([values]))


def _leaf_readings(leaf: LeafDraw, spec: Any) -> Iterator[Reading]:
    distribution = leaf.distribution
    if isinstance(distribution, MultiCategorical):
        yield from _choice_readings(distribution)
        return
    yield Reading("sample", Kind.SPREAD, leaf.action)
    if distribution is None:
        return
    if hasattr(distribution, "probs_parameter"):
        yield Reading("act_mode", Kind.SPREAD, distribution.mode())
    else:
        mean, stddev = _analytic(distribution, "mean"), _analytic(distribution, "stddev")
        if mean is None or stddev is None:
            samples = tf.stack([distribution.sample() for _ in range(_MOMENT_SAMPLES)])
            mean = tf.reduce_mean(samples, 0) if mean is None else mean
            stddev = tf.math.reduce_std(samples, 0) if stddev is None else stddev
        yield Reading("act_mean", Kind.SPREAD, mean)
        yield Reading("act_stddev", Kind.SPREAD, stddev)
    entropy = _analytic(distribution, "entropy")
    if entropy is None:
        entropy = -leaf.log_pi
    entropy = tf.reduce_sum(entropy, list(range(leaf.log_pi.shape.rank, entropy.shape.rank)))
    yield Reading("entropy", Kind.SPREAD, entropy)
    if hasattr(spec, "minimum") and np.isfinite([np.min(spec.minimum), np.max(spec.maximum)]).all():
        center, radius = center_and_radius(spec)
        on_bounds = tf.abs(leaf.action - center) > _ON_BOUNDS * radius
        yield Reading("on_bounds", Kind.MEAN, on_bounds)


def _choice_readings(distribution: MultiCategorical) -> Iterator[Reading]:
    yield Reading("act_mode", Kind.SPREAD, distribution.mode())
    yield Reading("entropy", Kind.SPREAD, distribution.entropy())
    names = (
        "/".join(map(str, (*element, int(distribution.minimum[element]) + choice)))
        for element, size in np.ndenumerate(distribution.sizes)
        for choice in range(size)
    )
    probabilities = tf.unstack(tf.exp(distribution.log_probs()[..., :_MAX_CHOICES]), axis=-1)
    for name, values in zip(names, probabilities, strict=False):
        yield Reading(f"probability/{name}", Kind.MEAN, values)


def _analytic(distribution: Any, statistic: str) -> tf.Tensor | None:
    try:
        return getattr(distribution, statistic)()
    except (AttributeError, NotImplementedError):
        return None


def _hide(values: tf.Tensor, valid: Mask) -> tf.Tensor:
    return losses.mask(tf.cast(values, tf.float32), valid, math.nan)


def _escape(key: Any) -> str:
    """Keeps the key `a/b` apart from the key `b` inside `a`."""
    return str(key).replace("%", "%25").replace("/", "%2F")
