"""Many environment steps in one graph loop."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_agents.trajectories.policy_step import PolicyStep
from tf_agents.trajectories.time_step import TimeStep

from tfa_ext.utils.nests import with_outer_shape


def after(time_step: Any, value: Any) -> tf.Tensor:
    """`value`, once the environment has given `time_step`, to start a loop's condition with.

    A policy that ignores its observation could otherwise step a Python environment before that.
    """
    with tf.control_dependencies(tf.nest.flatten(time_step)):
        return tf.identity(value)


def rollout(
    env: Any,
    act: Callable[[TimeStep, Any], PolicyStep],
    action_spec: Any,
    steps: Any,
    policy_state: Any,
) -> tuple[tuple[Any, TimeStep], Any]:
    """Goes on from the current time step.

    Returns each step's (action, info) and outcome as `[steps, envs, ...]`, and the policy's state.
    `action_spec` is that of the (action, info) pair.
    """

    def step(index: tf.Tensor, time_step: TimeStep, policy_state: Any, arrays: Any) -> Any:
        action = act(time_step, policy_state)
        time_step = env.step(action.action)
        row = tf.nest.flatten(((action.action, action.info), time_step))
        arrays = [array.write(index, value) for array, value in zip(arrays, row, strict=True)]
        return index + 1, time_step, action.state, arrays

    rows = with_outer_shape((action_spec, env.time_step_spec()), [env.batch_size])
    arrays = [
        tf.TensorArray(row.dtype, steps, element_shape=row.shape) for row in tf.nest.flatten(rows)
    ]
    first = env.current_time_step()
    start = (after(first, 0), first, policy_state, arrays)
    *_, policy_state, arrays = tf.while_loop(
        lambda i, *_: i < steps, step, start, parallel_iterations=1
    )
    return tf.nest.pack_sequence_as(rows, [array.stack() for array in arrays]), policy_state
