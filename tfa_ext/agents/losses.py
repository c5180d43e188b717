"""SAC's losses (Haarnoja et al., 2018) as pure functions of `[batch]` or `[batch, time]` tensors.

`valid` marks the steps that may be trained on; `None` means all of them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.agents.categorical import sum_by_element
from tfa_ext.utils import nests


def td_targets(
    reward: tf.Tensor, discount: tf.Tensor, next_q: tf.Tensor, next_log_pi: tf.Tensor, alpha: Any
) -> tf.Tensor:
    """The soft Bellman backup. `discount` includes gamma; no gradient flows through it."""
    return tf.stop_gradient(reward + discount * (next_q - alpha * next_log_pi))


def critic_loss(
    targets: tf.Tensor,
    predictions: Sequence[tf.Tensor],
    error_fn: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = tf.math.squared_difference,
    valid: tf.Tensor | None = None,
) -> tf.Tensor:
    """Each step's error, summed over the critics."""
    # Masked on the way in, because a user's `error_fn` may reduce over the batch itself.
    targets = mask(targets, valid)
    return tf.add_n([error_fn(targets, mask(q, valid)) for q in predictions])


def actor_loss(q: tf.Tensor, log_pi: tf.Tensor, alpha: Any) -> tf.Tensor:
    """Each step's negated soft value of an action sampled from the policy."""
    return alpha * log_pi - q


def entropy_surplus(log_pi: tf.Tensor, target_entropy: Any) -> tf.Tensor:
    """How far each step's sampled entropy lies above the target."""
    return tf.stop_gradient(-log_pi - target_entropy)


def alpha_loss(log_alpha: Any, surplus: tf.Tensor, use_log_alpha: bool = True) -> tf.Tensor:
    """Each step's temperature loss: it lowers alpha while there is entropy to spare."""
    return (log_alpha if use_log_alpha else tf.exp(log_alpha)) * surplus


def table_q(table: tf.Tensor, choices: tf.Tensor, sizes: np.ndarray) -> tf.Tensor:
    """The Q value of one-hot `choices`, or its exact mean if they are probabilities.

    `sizes` gives each discrete element's number of choices. The table holds a value per choice,
    and may go on with further rows of factors, whose products value each pair of elements.
    """
    total = int(sizes.sum())
    if table.shape[-1] == total:
        return tf.reduce_sum(table * choices, -1)
    rows = table.shape[-1] // total
    weighted = table * tf.concat([choices] * rows, -1)
    values, factors = tf.split(weighted, [total, (rows - 1) * total], -1)
    outer = nests.leading_shape(table, table.shape.rank - 1)
    by_element = sum_by_element(factors, np.tile(sizes, rows - 1))
    by_row = tf.reduce_sum(tf.reshape(factors, [*outer, rows - 1, total]), -1)
    # The sum over pairs, at the cost of a sum over elements (Rendle, 2010).
    pairs = tf.reduce_sum(tf.square(by_row), -1) - tf.reduce_sum(tf.square(by_element), -1)
    return tf.reduce_sum(values, -1) + 0.5 * pairs


def soft_maximum(
    q: tf.Tensor, log_density: Any, sharpness: Any = 1.0, axis: int = 0
) -> tuple[tf.Tensor, tf.Tensor]:
    """The log-sum-exp of Q over candidates drawn with `log_density`, and each one's log-weight."""
    logits = sharpness * q - log_density
    return tf.reduce_logsumexp(logits, axis) / sharpness, logits


def conservative_penalty(maxima: Sequence[tf.Tensor], recorded: Sequence[tf.Tensor]) -> tf.Tensor:
    """Each step's soft maximum less the Q value of its recorded action, averaged over critics."""
    return (tf.add_n(list(maxima)) - tf.add_n(list(recorded))) / len(maxima)


def average(
    per_step: tf.Tensor, weights: Any = None, valid: tf.Tensor | None = None, valid_share: Any = 1.0
) -> tf.Tensor:
    """Sums over time and takes the weighted mean over the batch.

    `valid_share` is the fraction of steps that are valid. Dividing by it gives the loss of the
    batch with the other steps taken out.
    """
    # A user's loss function may have reduced the steps already, from inputs that were masked.
    per_row = (
        per_step
        if valid is None or per_step.shape.rank < valid.shape.rank
        else mask(per_step, valid)
    )
    if per_row.shape.rank > 1:
        per_row = tf.reduce_sum(per_row, axis=range(1, per_row.shape.rank))
    if weights is not None:
        weights = tf.cast(weights, per_row.dtype)
        if weights.shape.rank > 1:
            weights = tf.reshape(weights, [-1])  # [batch, 1] would broadcast to [batch, batch].
        per_row = tf.math.multiply_no_nan(per_row, weights)
    mean = tf.reduce_mean(per_row)
    return mean if valid is None else tf.math.divide_no_nan(mean, tf.cast(valid_share, mean.dtype))


def mask(values: tf.Tensor, valid: tf.Tensor | None, fill: float = 0.0) -> tf.Tensor:
    """`values` with `fill` at each invalid step. `valid` spans the leading dimensions."""
    if valid is None:
        return values
    for _ in range(values.shape.rank - valid.shape.rank):
        valid = valid[..., None]
    return tf.where(valid, values, tf.cast(fill, values.dtype))
