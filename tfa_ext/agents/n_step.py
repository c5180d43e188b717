"""Returns over several steps, which stop where the episode does."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tf_agents.trajectories.policy_step import PolicyStep
from tf_agents.trajectories.time_step import StepType, TimeStep
from tf_agents.trajectories.trajectory import Trajectory, Transition

from tfa_ext.agents import boundaries

MAX_STEPS = 1000


def fold(
    rewards: Sequence[Any],
    discounts: Sequence[Any],
    goes_on: Sequence[Any],
    gamma: Any,
    where: Callable[..., Any],
) -> tuple[Any, Any, Any]:
    """The return, discount and length of windows, given step by step as arrays or tensors.

    `goes_on` has an entry for each step after the first. As in stock, the discount lacks the last
    factor of gamma, which the loss supplies.
    """
    reward, discount, length, alive = rewards[0], discounts[0], 1, True
    for next_reward, next_discount, real in zip(rewards[1:], discounts[1:], goes_on, strict=True):
        alive = real & alive
        reward = where(alive, reward + gamma * discount * next_reward, reward)
        discount = where(alive, gamma * discount * next_discount, discount)
        length = where(alive, length + 1, length)
    return reward, discount, length


def to_n_step_transition(trajectory: Trajectory, gamma: Any) -> Transition:
    """Stock's function, for `[batch, n + 1]` steps, except that it never leaves the episode.

    After a time limit, the transition leads to the final observation and keeps its discount.
    """
    steps = boundaries.label_resets(tf.nest.map_structure(tf.convert_to_tensor, trajectory))
    if steps.step_type.shape.rank != 2 or (steps.step_type.shape[1] or 0) < 2:
        raise ValueError(f"expected [batch, n + 1] steps, got {steps.step_type.shape}")
    goes_on = tf.equal(steps.step_type[:, 1:-1], StepType.MID)
    rewards, discounts = (tf.unstack(x[:, :-1], axis=1) for x in (steps.reward, steps.discount))
    reward, discount, length = fold(
        rewards, discounts, tf.unstack(goes_on, axis=1), gamma, tf.where
    )
    length = tf.broadcast_to(length, tf.shape(reward))
    first = tf.nest.map_structure(lambda leaf: leaf[:, 0], steps)
    end_type, end_observation = tf.nest.map_structure(
        lambda leaf: tf.gather(leaf, length, batch_dims=1), (steps.step_type, steps.observation)
    )
    return Transition(
        TimeStep(first.step_type, tf.zeros_like(reward), tf.ones_like(discount), first.observation),
        PolicyStep(first.action, (), first.policy_info),
        TimeStep(end_type, reward, discount, end_observation),
    )
