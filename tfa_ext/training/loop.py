"""The compiled collect-and-update loop."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import trajectory
from tf_agents.trajectories.policy_step import PolicyStep
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.agents import SacAgent
from tfa_ext.training.replay import Batch, ReplayBuffer
from tfa_ext.training.rollout import rollout
from tfa_ext.training.settings import TrainSettings
from tfa_ext.utils.nests import with_outer_shape

# A block is long enough to hide the cost of a graph call, and short enough that batches are fresh.
_BLOCK_LENGTH = 100
_BLOCK_BYTES = 64 << 20


class Loop:
    """Runs a block of environment steps beside a block of updates, as one graph call.

    The batches are sampled before the block, and the policy acts on a copy of the weights taken
    before it. Neither half waits for the other, so the result does not depend on their timing.
    Without an environment there are only the updates.
    """

    def __init__(self, agent: Any, env: Any, replay: ReplayBuffer, settings: TrainSettings) -> None:
        self._agent, self._env, self._replay, self._settings = agent, env, replay, settings
        self._n_step = getattr(agent, "n_step_update", 1)
        if agent.train_sequence_length != self._n_step + 1:
            raise ValueError(
                "the trainer replays single transitions, but this agent trains on sequences; "
                "use a stock driver and replay buffer with agent.train"
            )
        self._batch_size, ours = settings.batch_size, isinstance(agent, SacAgent)
        if settings.jit_compile and not ours:
            raise ValueError("jit_compile: under XLA only tfa_ext's agents keep their NaN checks")
        self._jit_compile = bool(settings.jit_compile)
        if settings.jit_compile is None:
            self._jit_compile = ours and agent.prefers_xla(settings.batch_size)
        rows, envs = _BLOCK_BYTES // replay.transition_bytes, env.batch_size if env else 1
        # A compiled block brings out the summaries of one update only.
        longest = settings.summary_interval if self._jit_compile else _BLOCK_LENGTH
        self.max_updates = _clamp(min(rows // settings.batch_size, longest))
        per_env_step = settings.updates_per_step * envs
        self.max_env_steps = _clamp(min(self.max_updates / per_env_step, rows // envs))
        self.policy_state = agent.collect_policy.get_initial_state(envs)
        self._action_spec = (agent.action_spec, agent.collect_policy.info_spec if env else ())
        # Always of the full length, or XLA would compile again for each new number of batches.
        self._batches = replay.empty_batch(self.max_updates, self._batch_size)
        self._block: Any = None

    def __call__(self, env_steps: int, updates: int) -> Any:
        """Returns each step's action (with the policy's info) and outcome as `[time, envs]` arrays.

        The first call binds the default summary writer.
        """
        if self._block is None:
            counter, interval = self._agent.train_step_counter, self._settings.summary_interval
            with tf.summary.record_if(lambda: counter % interval == 0):
                self._block = self._compile()
        gamma = float(self._agent.gamma) if self._n_step > 1 else 1.0
        self._replay.sample(
            updates, self._batch_size, n_step=self._n_step, gamma=gamma, out=self._batches
        )
        # A raw op shares an array's memory, where `tf.constant` would copy it twice.
        inputs = tf.nest.map_structure(
            lambda array: tf.raw_ops.Identity(input=array),
            (np.int32(env_steps), np.int32(updates), self._batches),
        )
        collected, self.policy_state = self._block(*inputs, self.policy_state)
        if self._jit_compile:
            self._agent.flush()
        return tf.nest.map_structure(np.asarray, collected)

    def _compile(self) -> Any:
        spec = self._agent.time_step_spec
        batches = with_outer_shape(
            Batch(
                spec.observation, self._action_spec, spec.reward, spec.discount, spec.observation
            ),
            [self.max_updates, self._batch_size],
        )
        count = tf.TensorSpec((), tf.int32)
        update = _trace(self._update, count, batches, jit_compile=self._jit_compile)
        if self._env is None:
            return lambda _, updates, batches, state: (update(updates, batches) or (), state)
        time_step = with_outer_shape(spec, [self._env.batch_size])
        policy = self._agent.collect_policy
        act = _trace(lambda *inputs: policy.action(*inputs), time_step, self.policy_state)
        copies = _give_own_copies(act, update.variables)

        def block(
            env_steps: tf.Tensor, updates: tf.Tensor, batches: Batch, policy_state: Any
        ) -> Any:
            for copy, original in copies:
                copy.assign(original)
            update(updates, batches)
            return rollout(self._env, act, self._action_spec, env_steps, policy_state)

        return _trace(block, count, count, batches, self.policy_state)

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


def _clamp(length: float) -> int:
    return max(1, min(int(length), _BLOCK_LENGTH))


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
