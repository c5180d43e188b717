"""Trains an off-policy agent on a `TFEnvironment`."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tqdm
from tf_agents.environments import tf_environment
from tf_agents.policies import greedy_policy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories.time_step import TimeStep
from tf_agents.utils import nest_utils

from tfa_ext.training import interrupts
from tfa_ext.training.evaluation import Evaluator
from tfa_ext.training.hparams import write_hparams
from tfa_ext.training.loop import Loop
from tfa_ext.training.monitor import HEADLINE_TAGS, Monitor
from tfa_ext.training.replay import ReplayBuffer
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.training.settings import TrainSettings
from tfa_ext.utils import spec_to_json

# A block is long enough to hide the cost of a graph call, and short enough that batches are fresh.
_BLOCK_LENGTH = 100
_BLOCK_BYTES = 64 << 20


@dataclasses.dataclass(frozen=True)
class TrainResult:
    """How a run ended. `eval_return` is `None` without a final evaluation."""

    steps: int
    updates: int
    seconds: float
    eval_return: float | None
    eval_episodes: int
    complete: bool


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised after the run has been saved."""

    def __init__(self, result: TrainResult) -> None:
        super().__init__(f"stopped after {result.steps} steps")
        self.result = result


class Trainer:
    """Collects and updates one block at a time, keeping to `updates_per_step` exactly."""

    def __init__(self, agent: Any, env: Any, settings: TrainSettings) -> None:
        if agent.train_sequence_length != 2:
            raise ValueError(
                "the trainer replays single transitions, but this agent trains on sequences; "
                "use a stock driver and replay buffer with agent.train"
            )
        _check_environment("env", env, agent)
        self.steps = self.updates = 0
        self._env, self._settings = env, settings
        self._loop = Loop(agent, env, settings.batch_size, settings.jit_compile)
        # Episodes of one step fill two slots per transition, and nothing fills more.
        capacity = min(settings.buffer_size, 2 * (settings.steps + env.batch_size))
        # Room for two steps of each row, one of which is sure to be a transition.
        capacity = max(capacity, 2 * env.batch_size)
        self.replay = ReplayBuffer(
            agent.time_step_spec, self._loop.action_spec, capacity, env.batch_size, settings.seed
        )
        self.replay.start(env.reset())
        rows = _BLOCK_BYTES // self.replay.transition_bytes
        self._max_updates = _clamp(min(rows // settings.batch_size, settings.summary_interval))
        per_env_step = settings.updates_per_step * env.batch_size
        self._max_env_steps = _clamp(min(self._max_updates / per_env_step, rows // env.batch_size))

    @property
    def done(self) -> bool:
        """Whether every step has been collected and every update made."""
        return self.steps >= self._settings.steps and not self._updates_owed()

    def advance(self) -> TimeStep:
        """Runs one block, and returns its `[time, envs]` time steps."""
        owed = self._updates_owed()
        steps_left = max(self._settings.steps - self.steps, 0)
        env_steps = min(self._max_env_steps, -(-steps_left // self._env.batch_size))
        updates = min(owed, self._max_updates)
        batches = self.replay.sample(updates, self._settings.batch_size)
        actions, time_steps = self._loop(env_steps if updates == owed else 0, batches)
        self.steps += self.replay.add(actions, time_steps)
        self.updates += updates
        return time_steps

    def _updates_owed(self) -> int:
        after_warmup = max(self.steps - self._settings.warmup_steps, 0)
        return int(after_warmup * self._settings.updates_per_step) - self.updates


def train(
    agent: Any,
    env: Any,
    *,
    eval_env: Any = None,
    logdir: str | os.PathLike[str] | None = None,
    progress: bool = False,
    notes: Mapping[str, Any] | None = None,
    **settings: Any,
) -> TrainResult:
    """Trains `agent` on `env`, and returns how it went.

    Args:
        agent: An initialised off-policy agent.
        env: Any `TFEnvironment` with the agent's specs.
        eval_env: A separate environment for greedy evaluation.
        logdir: An unused folder for the settings, the TensorBoard events and the final weights.
        progress: Shows a progress bar on standard error.
        notes: Further settings to store with the run and show in HParams.
        **settings: The fields of `TrainSettings`.

    Raises:
        Interrupted: On Ctrl-C, after saving.
    """
    config = TrainSettings(**settings)
    evaluator = None
    if eval_env is not None:
        if eval_env is env:
            raise ValueError("eval_env: expected a separate environment, got the training one")
        _check_environment("eval_env", eval_env, agent)
        evaluator = Evaluator(greedy_policy.GreedyPolicy(agent.policy), eval_env)
    trainer = Trainer(agent, env, config)
    run = None if logdir is None else RunFolder(logdir)
    started, returns = time.perf_counter(), np.empty(0)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(interrupts.deferred())
        if run is not None:
            _open_run(run, agent, {"train": dataclasses.asdict(config), **(notes or {})}, stack)
        counter = agent.train_step_counter
        stack.enter_context(tf.summary.record_if(lambda: counter % config.summary_interval == 0))
        bar = stack.enter_context(tqdm.tqdm(total=config.steps, unit="step", disable=not progress))
        monitor = Monitor(env.batch_size, config.summary_interval, bar)
        try:
            next_evaluation = interval = config.steps_between_evaluations
            while not trainer.done and not stop.is_set():
                block_started = time.perf_counter()
                time_steps = trainer.advance()
                monitor.on_steps(trainer.steps, time_steps, time.perf_counter() - block_started)
                if evaluator and next_evaluation <= trainer.steps < config.steps:
                    monitor.on_evaluation(trainer.steps, evaluator())
                    next_evaluation = (trainer.steps // interval + 1) * interval
            monitor.write_window(trainer.steps)
            if config.jit_compile:
                agent.flush()
            if evaluator and not stop.is_set():
                returns = evaluator(config.eval_episodes)
                monitor.on_evaluation(trainer.steps, returns)
        finally:  # After an error too: a refused update leaves the weights sound.
            result = TrainResult(
                steps=trainer.steps,
                updates=trainer.updates,
                seconds=time.perf_counter() - started,
                eval_return=float(returns.mean()) if len(returns) else None,
                eval_episodes=len(returns),
                complete=trainer.done,
            )
            if run is not None:
                run.save(agent, dataclasses.asdict(result))
    if stop.is_set():
        raise Interrupted(result)
    return result


def _open_run(
    run: RunFolder, agent: Any, settings: dict[str, Any], stack: contextlib.ExitStack
) -> None:
    specs = spec_to_json({"time_step": agent.time_step_spec, "action": agent.action_spec})
    run.create({"settings": settings, "specs": specs})
    # Each write is a whole step's report, so none is held back from TensorBoard.
    writer = tf.summary.create_file_writer(str(run.path), max_queue=0)
    stack.callback(writer.close)
    stack.enter_context(writer.as_default())
    write_hparams(settings, HEADLINE_TAGS, trial_id=run.path.resolve().name)


def _check_environment(name: str, env: Any, agent: Any) -> None:
    if not isinstance(env, tf_environment.TFEnvironment):
        raise TypeError(
            f"{name}: expected a TFEnvironment, got {type(env).__name__}; "
            "tfa_ext.environments.load makes one"
        )

    def describe(observation: Any, action: Any) -> dict[str, str]:
        specs = tensor_spec.from_spec({"observation": observation, "action": action})
        leaves = nest_utils.flatten_with_joined_paths(specs)
        return {path: f"{spec.dtype.name} {spec.shape}" for path, spec in leaves}

    expected = describe(agent.time_step_spec.observation, agent.action_spec)
    found = describe(env.observation_spec(), env.action_spec())
    for path in expected | found:
        if expected.get(path) != found.get(path):
            raise ValueError(
                f"{name}: {path}: the agent expects {expected.get(path, 'nothing')}, "
                f"got {found.get(path, 'nothing')}"
            )


def _clamp(length: float) -> int:
    return max(1, min(int(length), _BLOCK_LENGTH))
