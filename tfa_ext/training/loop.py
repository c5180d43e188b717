"""The compiled collect-and-update loop."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import trajectory
from tf_agents.trajectories.policy_step import PolicyStep
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.training.replay import Batch


class Loop:
    """Runs a block of environment steps and updates, evenly interleaved, as one graph call.

    The batches are sampled before the block starts. An environment step and an update then depend
    on each other only through the actor's weights, so they run side by side, and the result does
    not depend on which is faster.
    """

    def __init__(self, agent: Any, env: Any, batch_size: int, jit_compile: bool) -> None:
        self._agent, self._env, self._batch_size = agent, env, batch_size
        self._policy_state = agent.collect_policy.get_initial_state(env.batch_size)
        self._jit_compile = jit_compile
        spec = agent.time_step_spec
        self.action_spec = (agent.action_spec, agent.collect_policy.info_spec)
        batches = Batch(
            spec.observation, self.action_spec, spec.reward, spec.discount, spec.observation
        )
        self._signature = (
            tf.TensorSpec((), tf.int32),
            _with_outer_shape(batches, [None, batch_size]),
            self._policy_state,
        )
        self._compiled: Any = None

    def __call__(self, env_steps: int, batches: Batch) -> tuple[Any, TimeStep]:
        """Returns each step's action (with the policy's info) and outcome as `[time, envs]` arrays.

        The first call binds the default summary writer and the `record_if` condition.
        """
        if self._compiled is None:
            self._compiled = tf.function(self._block, autograph=False).get_concrete_function(
                *self._signature
            )
        inputs = tf.nest.map_structure(tf.constant, (np.int32(env_steps), batches))
        collected, self._policy_state = self._compiled(*inputs, self._policy_state)
        return tf.nest.map_structure(np.asarray, collected)

    def _block(self, env_steps: tf.Tensor, batches: Batch, policy_state: Any) -> tuple[Any, Any]:
        updates = tf.shape(batches.discount)[0]
        rows = _with_outer_shape(
            (self.action_spec, self._agent.time_step_spec), [self._env.batch_size]
        )
        arrays = tf.nest.map_structure(
            lambda row: tf.TensorArray(row.dtype, env_steps, element_shape=row.shape), rows
        )
        step = tf.function(self._env_step, autograph=False)
        update = self._update
        if self._jit_compile:
            update = tf.function(update, autograph=False, jit_compile=True)

        def collect(until: tf.Tensor, state: Any) -> Any:
            def body(index: tf.Tensor, time_step: TimeStep, policy_state: Any, arrays: Any) -> Any:
                action, time_step = step(time_step, policy_state)
                row = ((action.action, action.info), time_step)
                arrays = tf.nest.map_structure(lambda a, value: a.write(index, value), arrays, row)
                return index + 1, time_step, action.state, arrays

            return tuple(tf.while_loop(lambda i, *_: i < until, body, state, parallel_iterations=1))

        def collect_and_update(index: tf.Tensor, state: Any) -> Any:
            state = collect((index + 1) * env_steps // updates, state)
            update(tf.nest.map_structure(lambda leaf: tf.gather(leaf, index), batches))
            return index + 1, state

        state = (tf.constant(0), self._env.current_time_step(), policy_state, arrays)
        _, state = tf.while_loop(
            lambda index, _: index < updates, collect_and_update, (0, state), parallel_iterations=1
        )
        _, _, policy_state, arrays = collect(env_steps, state)  # All of them, during the warm-up.
        return tf.nest.map_structure(lambda array: array.stack(), arrays), policy_state

    def _env_step(self, time_step: TimeStep, policy_state: Any) -> tuple[PolicyStep, TimeStep]:
        action = self._agent.collect_policy.action(time_step, policy_state)
        next_time_step = self._env.step(action.action)
        return action, tf.nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), next_time_step, time_step
        )

    def _update(self, batch: Batch) -> None:
        # A constant step type tells the agent that no row needs masking.
        mid = tf.constant(StepType.MID, shape=[self._batch_size])
        action, info = batch.action
        transition = trajectory.Transition(
            TimeStep(mid, batch.reward, batch.discount, batch.observation),
            PolicyStep(action, (), info),
            TimeStep(mid, batch.reward, batch.discount, batch.next_observation),
        )
        self._agent.train(transition)


def _with_outer_shape(spec: Any, outer: list[int | None]) -> Any:
    return tf.nest.map_structure(
        lambda leaf: tf.TensorSpec([*outer, *leaf.shape], leaf.dtype), tensor_spec.from_spec(spec)
    )
