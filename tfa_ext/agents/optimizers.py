"""Applies gradients through the user's own optimiser, with Adam's fused kernel where it fits."""

import functools
from collections.abc import Sequence
from typing import Any

import tensorflow as tf


def apply_gradients(optimizer: Any, pairs: Sequence[tuple[Any, tf.Variable]]) -> None:
    """`optimizer.apply_gradients(pairs)`.

    Keras' `Adam` and `AdamW` take about twenty ops per variable, which costs a third of a SAC
    update. For this call, that one step is done by TensorFlow's kernel for the same formula, on
    the optimiser's own state. Clipping, weight decay, schedules and averaging stay with Keras.
    """
    if not _fits_fused_kernel(optimizer, pairs):
        optimizer.apply_gradients(pairs)
        return

    @functools.cache
    def coefficients() -> dict[str, tf.Tensor]:
        step = tf.cast(optimizer.iterations + 1, tf.float32)
        return {
            "lr": tf.cast(optimizer.learning_rate, tf.float32),
            "beta1": optimizer.beta_1,
            "beta2": optimizer.beta_2,
            "beta1_power": tf.pow(optimizer.beta_1, step),
            "beta2_power": tf.pow(optimizer.beta_2, step),
            "epsilon": optimizer.epsilon,
        }

    def update_step(gradient: tf.Tensor, variable: tf.Variable) -> None:
        index = optimizer._index_dict[optimizer._var_key(variable)]
        m, v = optimizer._momentums[index], optimizer._velocities[index]
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle, m=m.handle, v=v.handle, grad=gradient, **coefficients()
        )

    vars(optimizer)["update_step"] = update_step
    try:
        optimizer.apply_gradients(pairs)
    finally:
        del vars(optimizer)["update_step"]


def _fits_fused_kernel(optimizer: Any, pairs: Sequence[tuple[Any, tf.Variable]]) -> bool:
    return (
        type(optimizer) in (tf.keras.optimizers.Adam, tf.keras.optimizers.AdamW)
        and isinstance(optimizer.beta_1, float)
        and isinstance(optimizer.beta_2, float)
        and not (optimizer.amsgrad or optimizer.jit_compile or tf.distribute.has_strategy())
        and not getattr(optimizer, "adaptive_epsilon", False)
        and all(isinstance(g, tf.Tensor) and v.dtype == tf.float32 for g, v in pairs)
    )
