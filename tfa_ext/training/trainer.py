"""Schedules collection and updates for an off-policy agent."""

import time
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.environments import tf_environment

from tfa_ext.environments.loading import seed_rows
from tfa_ext.training.evaluation import checkpointable
from tfa_ext.training.loop import Loop
from tfa_ext.training.monitor import Monitor
from tfa_ext.training.recorded import load_replay
from tfa_ext.training.replay import ReplayBuffer
from tfa_ext.training.settings import TrainSettings, derive_seeds
from tfa_ext.utils import nests


class Trainer:
    """Collects and updates one block at a time, keeping to `updates_per_step` exactly.

    Summaries go to the writer that is the default at the first `advance`.
    """

    def __init__(self, agent: Any, env: Any, settings: TrainSettings) -> None:
        check_environment("env", env, agent)
        self.steps = self.updates = 0
        self.monitor = Monitor(env.batch_size, settings.summary_interval)
        self._env, self._settings = env, settings
        # Episodes of one step fill two slots per transition, and nothing fills more.
        capacity = min(settings.buffer_size, 2 * (settings.steps + env.batch_size))
        # Room for two steps of each row, one of which is sure to be a transition.
        capacity = max(capacity, 2 * env.batch_size)
        actions = (agent.action_spec, agent.collect_policy.info_spec)
        self.replay = ReplayBuffer(
            agent.time_step_spec, actions, capacity, env.batch_size, settings.seed
        )
        self.replay.start(env.reset())
        self._loop = Loop(agent, env, self.replay, settings)
        self.saved = checkpointable(env=env)

    @property
    def done(self) -> bool:
        """Whether every step has been collected and every update made."""
        return self.steps >= self._settings.steps and not self._updates_owed()

    def advance(self) -> None:
        """Runs one block."""
        started = time.perf_counter()
        owed = self._updates_owed()
        steps_left = max(self._settings.steps - self.steps, 0)
        env_steps = min(self._loop.max_env_steps, -(-steps_left // self._env.batch_size))
        updates = min(owed, self._loop.max_updates)
        actions, time_steps = self._loop(env_steps if updates == owed else 0, updates)
        self.steps += self.replay.add(actions, time_steps)
        self.updates += updates
        self.monitor.on_steps(self.steps, time_steps, time.perf_counter() - started)

    def get_state(self) -> Any:
        """The sampler's and the policy's state."""
        policy = [np.asarray(leaf).tolist() for leaf in tf.nest.flatten(self._loop.policy_state)]
        return {"sampler": self.replay.rng.bit_generator.state, "policy": policy}

    def set_state(self, state: Any) -> None:
        """Goes on in mid-episode if the environment was saved, and else starts new episodes."""
        self.replay.rng.bit_generator.state = state["sampler"]
        if self.saved:
            old = self._loop.policy_state
            pairs = zip(state["policy"], tf.nest.flatten(old), strict=True)
            leaves = [tf.constant(values, leaf.dtype) for values, leaf in pairs]
            self._loop.policy_state = tf.nest.pack_sequence_as(old, leaves)
            return
        if hasattr(self._env, "pyenv"):  # Or the run's first episodes would come again.
            (first,) = derive_seeds([self._settings.seed, self.steps], 1)
            seed_rows(self._env.pyenv, range(first, first + self._env.batch_size))
        self.replay.start(self._env.reset())
        self.monitor.drop_episodes()

    def _updates_owed(self) -> int:
        after_warmup = max(self.steps - self._settings.warmup_steps, 0)
        return int(after_warmup * self._settings.updates_per_step) - self.updates


class OfflineTrainer:
    """Updates on a recorded dataset, one block at a time. A step is an update."""

    def __init__(self, agent: Any, dataset: Any, settings: TrainSettings) -> None:
        self.steps = self.updates = 0
        self.monitor = Monitor(0, settings.summary_interval)
        self._target = settings.steps
        self._data = load_replay(dataset, agent, settings.seed)
        self._fingerprint = self._data.checksum()
        self._loop = Loop(agent, None, self._data, settings)
        self.saved: dict[str, Any] = {}
        self.replay = None  # The dataset is read again on a resume.

    @property
    def done(self) -> bool:
        """Whether every update has been made."""
        return self.steps >= self._target

    def advance(self) -> None:
        """Runs one block."""
        started = time.perf_counter()
        updates = min(self._target - self.steps, self._loop.max_updates)
        self._loop(0, updates)
        self.steps = self.updates = self.steps + updates
        self.monitor.on_episodes(self.steps, np.empty((0, 2)), time.perf_counter() - started)

    def get_state(self) -> Any:
        """The sampler's state, and what tells this data from other data."""
        return {"sampler": self._data.rng.bit_generator.state, "data": self._fingerprint}

    def set_state(self, state: Any) -> None:
        """The inverse of `get_state`."""
        if state["data"] != self._fingerprint:
            raise ValueError("dataset: its records are not those that this run was started on")
        self._data.rng.bit_generator.state = state["sampler"]


def check_environment(name: str, env: Any, agent: Any) -> None:
    """Raises unless `env` is a `TFEnvironment` with the agent's shapes and dtypes."""
    if not isinstance(env, tf_environment.TFEnvironment):
        raise TypeError(
            f"{name}: expected a TFEnvironment, got {type(env).__name__}; "
            "pass it through tfa_ext.environments.load"
        )
    nests.check_same_leaves(
        {"observation": agent.time_step_spec.observation, "action": agent.action_spec},
        {"observation": env.observation_spec(), "action": env.action_spec()},
        f"{name} does not fit the agent",
    )
