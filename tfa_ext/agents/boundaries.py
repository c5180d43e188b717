"""Keeps the jump from one episode's last step to the next one's first out of training."""

from typing import Any, NamedTuple

import tensorflow as tf
from tf_agents.trajectories.time_step import StepType
from tf_agents.trajectories.trajectory import Trajectory

from tfa_ext.agents import update_scope


class Validity(NamedTuple):
    """Which steps start a real transition (`None`: all), and their share over all replicas."""

    mask: tf.Tensor | None
    share: Any


def validity(step_type: Any) -> Validity:
    """Adds nothing to the graph where the step types are constants, none of them LAST."""

    def compute() -> Validity:
        known = tf.get_static_value(step_type)
        replica = tf.distribute.get_replica_context()
        alone = replica is None or replica.num_replicas_in_sync == 1
        if alone and known is not None and not (known == StepType.LAST).any():
            return Validity(None, 1.0)
        mask = tf.not_equal(step_type, StepType.LAST)
        share = tf.reduce_mean(tf.cast(mask, tf.float32))
        return Validity(mask, share if alone else replica.all_reduce("MEAN", share))

    return update_scope.once((validity, step_type), compute)


def label_resets(experience: Any) -> Any:
    """Relabels as LAST a MID step that a reset cut off, since its successor is not its outcome."""
    if not isinstance(experience, Trajectory) or len(experience.step_type.shape) != 2:
        return experience
    types = tf.convert_to_tensor(experience.step_type)
    cut_off = tf.equal(types, StepType.MID) & tf.equal(tf.roll(types, -1, 1), StepType.FIRST)
    cut_off &= tf.equal(experience.next_step_type, StepType.MID)
    return experience._replace(step_type=tf.where(cut_off, StepType.LAST, types))


def without_boundary_data(transition: Any) -> Any:
    """Overwrites each boundary row of a batch with a valid row, keeping its LAST step type.

    A zero weight is not enough: the row's values would still reach batch statistics, and an
    overflow in it would turn the gradient into NaN. Sequences pass unchanged, because a recurrent
    network needs every step.
    """
    step_type = transition.time_step.step_type
    valid = validity(step_type).mask
    if valid is None or valid.shape.rank != 1:
        return transition
    rows = tf.where(valid, tf.range(tf.size(valid)), tf.argmax(valid, output_type=tf.int32))

    def replace(leaf: Any) -> Any:
        return leaf if isinstance(leaf, tf.SparseTensor) else tf.gather(leaf, rows)

    clean = tf.nest.map_structure(replace, transition)
    return clean._replace(time_step=clean.time_step._replace(step_type=step_type))
