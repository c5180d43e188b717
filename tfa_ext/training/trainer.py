"""Schedules collection and updates for an off-policy agent."""

import time
from typing import Any

import tensorflow as tf
from tf_agents.environments import tf_environment

from tfa_ext.agents import SacAgent
from tfa_ext.training.loop import Loop
from tfa_ext.training.monitor import Monitor
from tfa_ext.training.replay import ReplayBuffer
from tfa_ext.training.settings import TrainSettings
from tfa_ext.utils import nests

# A block is long enough to hide the cost of a graph call, and short enough that batches are fresh.
_BLOCK_LENGTH = 100
_BLOCK_BYTES = 64 << 20


class Trainer:
    """Collects and updates one block at a time, keeping to `updates_per_step` exactly.

    Summaries go to the writer that is the default at the first `advance`.
    """

    def __init__(self, agent: Any, env: Any, settings: TrainSettings) -> None:
        if agent.train_sequence_length != 2:
            raise ValueError(
                "the trainer replays single transitions, but this agent trains on sequences; "
                "use a stock driver and replay buffer with agent.train"
            )
        check_environment("env", env, agent)
        self.steps = self.updates = 0
        self.monitor = Monitor(env.batch_size, settings.summary_interval)
        self._agent, self._env, self._settings = agent, env, settings
        # Episodes of one step fill two slots per transition, and nothing fills more.
        capacity = min(settings.buffer_size, 2 * (settings.steps + env.batch_size))
        # Room for two steps of each row, one of which is sure to be a transition.
        capacity = max(capacity, 2 * env.batch_size)
        actions = (agent.action_spec, agent.collect_policy.info_spec)
        self.replay = ReplayBuffer(
            agent.time_step_spec, actions, capacity, env.batch_size, settings.seed
        )
        self.replay.start(env.reset())
        jit_compile = settings.jit_compile
        if jit_compile is None:
            jit_compile = isinstance(agent, SacAgent) and agent.prefers_xla(settings.batch_size)
        elif jit_compile and not isinstance(agent, SacAgent):
            raise ValueError("jit_compile: under XLA only tfa_ext's agents keep their NaN checks")
        rows = _BLOCK_BYTES // self.replay.transition_bytes
        # A compiled block brings out the summaries of one update only.
        longest = settings.summary_interval if jit_compile else _BLOCK_LENGTH
        self._max_updates = _clamp(min(rows // settings.batch_size, longest))
        per_env_step = settings.updates_per_step * env.batch_size
        self._max_env_steps = _clamp(min(self._max_updates / per_env_step, rows // env.batch_size))
        self._loop = Loop(agent, env, self._max_updates, settings.batch_size, jit_compile)

    @property
    def done(self) -> bool:
        """Whether every step has been collected and every update made."""
        return self.steps >= self._settings.steps and not self._updates_owed()

    def advance(self) -> None:
        """Runs one block."""
        started = time.perf_counter()
        owed = self._updates_owed()
        steps_left = max(self._settings.steps - self.steps, 0)
        env_steps = min(self._max_env_steps, -(-steps_left // self._env.batch_size))
        updates = min(owed, self._max_updates)
        batches = self.replay.sample(updates, self._settings.batch_size)
        counter, interval = self._agent.train_step_counter, self._settings.summary_interval
        with tf.summary.record_if(lambda: counter % interval == 0):
            actions, time_steps = self._loop(env_steps if updates == owed else 0, batches)
        self.steps += self.replay.add(actions, time_steps)
        self.updates += updates
        self.monitor.on_steps(self.steps, time_steps, time.perf_counter() - started)

    def _updates_owed(self) -> int:
        after_warmup = max(self.steps - self._settings.warmup_steps, 0)
        return int(after_warmup * self._settings.updates_per_step) - self.updates


def check_environment(name: str, env: Any, agent: Any) -> None:
    """Raises unless `env` is a `TFEnvironment` with the agent's shapes and dtypes."""
    if not isinstance(env, tf_environment.TFEnvironment):
        raise TypeError(
            f"{name}: expected a TFEnvironment, got {type(env).__name__}; "
            "tfa_ext.environments.load makes one"
        )
    nests.check_same_leaves(
        {"observation": agent.time_step_spec.observation, "action": agent.action_spec},
        {"observation": env.observation_spec(), "action": env.action_spec()},
        f"{name} does not fit the agent",
    )


def _clamp(length: float) -> int:
    return max(1, min(int(length), _BLOCK_LENGTH))
