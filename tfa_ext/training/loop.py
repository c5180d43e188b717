"""The compiled collect-and-update loop."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import trajectory
from tf_agents.trajectories.policy_step import PolicyStep
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.training.replay import Batch
from tfa_ext.training.rollout import rollout
from tfa_ext.utils.nests import with_outer_shape


class Loop:
    """Runs a block of environment steps beside a block of updates, as one graph call.

    The batches are sampled before the block, and the policy acts on a copy of the weights taken
    before it. Neither half waits for the other, so the result does not depend on their timing.
    """

    def __init__(
        self, agent: Any, env: Any, max_updates: int, batch_size: int, jit_compile: bool
    ) -> None:
        self._agent, self._env, self._max_updates = agent, env, max_updates
        self._batch_size, self._jit_compile = batch_size, jit_compile
        self._policy_state = agent.collect_policy.get_initial_state(env.batch_size)
        self._action_spec = (agent.action_spec, agent.collect_policy.info_spec)
        self._block: Any = None

    def __call__(self, env_steps: int, batches: Batch) -> tuple[Any, TimeStep]:
        """Returns each step's action (with the policy's info) and outcome as `[time, envs]` arrays.

        The first call binds the default summary writer and the `record_if` condition.
        """
        if self._block is None:
            self._block = self._compile()
        counts = np.int32(env_steps), np.int32(len(batches.discount))
        inputs = tf.nest.map_structure(
            tf.constant, (*counts, tf.nest.map_structure(self._pad, batches))
        )
        collected, self._policy_state = self._block(*inputs, self._policy_state)
        if self._jit_compile:
            self._agent.flush()
        return tf.nest.map_structure(np.asarray, collected)

    def _pad(self, leaf: np.ndarray) -> np.ndarray:
        """XLA would compile again for each new number of batches."""
        if len(leaf) == self._max_updates:
            return leaf
        padded = np.zeros((self._max_updates, *leaf.shape[1:]), leaf.dtype)
        padded[: len(leaf)] = leaf
        return padded

    def _compile(self) -> Any:
        spec = self._agent.time_step_spec
        batches = with_outer_shape(
            Batch(
                spec.observation, self._action_spec, spec.reward, spec.discount, spec.observation
            ),
            [self._max_updates, self._batch_size],
        )
        count = tf.TensorSpec((), tf.int32)
        update = _trace(self._update, count, batches, jit_compile=self._jit_compile)
        time_step = with_outer_shape(spec, [self._env.batch_size])
        policy = self._agent.collect_policy
        act = _trace(lambda *inputs: policy.action(*inputs), time_step, self._policy_state)
        copies = _give_own_copies(act, update.variables)

        def block(
            env_steps: tf.Tensor, updates: tf.Tensor, batches: Batch, policy_state: Any
        ) -> Any:
            for copy, original in copies:
                copy.assign(original)
            update(updates, batches)
            return rollout(self._env, act, self._action_spec, env_steps, policy_state)

        return _trace(block, count, count, batches, self._policy_state)

    def _update(self, count: tf.Tensor, batches: Batch) -> None:
        def step(index: tf.Tensor) -> tuple[tf.Tensor]:
            batch = tf.nest.map_structure(lambda leaf: tf.gather(leaf, index), batches)
            # A constant step type tells the agent that no row needs masking.
            mid = tf.constant(StepType.MID, shape=[self._batch_size])
            action, info = batch.action
            transition = trajectory.Transition(
                TimeStep(mid, batch.reward, batch.discount, batch.observation),
                PolicyStep(action, (), info),
                TimeStep(mid, batch.reward, batch.discount, batch.next_observation),
            )
            with tf.compat.v1.get_default_graph().name_scope(None):  # Or tags start with `while/`.
                self._agent.train(transition)
            return (index + 1,)

        tf.while_loop(lambda index: index < count, step, (0,), parallel_iterations=1)


def _trace(function: Any, *arguments: Any, jit_compile: bool = False) -> Any:
    compiled = tf.function(function, autograph=False, jit_compile=jit_compile)
    return compiled.get_concrete_function(*arguments)


def _give_own_copies(function: Any, variables: Any) -> list[tuple[tf.Variable, tf.Variable]]:
    """Makes a traced function read copies of `variables`; returns (copy, original) pairs."""
    originals = {id(variable.handle): variable for variable in variables}
    captures, pairs = list(function.captured_inputs), []
    for index, capture in enumerate(captures):
        if (original := originals.get(id(capture))) is not None:
            copy = tf.Variable(original, trainable=False)
            captures[index] = copy.handle
            pairs.append((copy, original))
    function.set_external_captures(captures)
    return pairs
