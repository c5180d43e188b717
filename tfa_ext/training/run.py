"""A whole training run: the trainer, evaluation, the run folder and Ctrl-C."""

import contextlib
import dataclasses
import os
import time
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tqdm
from tf_agents.policies import greedy_policy

from tfa_ext.training import interrupts
from tfa_ext.training.evaluation import Evaluator
from tfa_ext.training.hparams import write_hparams
from tfa_ext.training.monitor import HEADLINE_TAGS
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.training.settings import TrainSettings
from tfa_ext.training.trainer import OfflineTrainer, Trainer, check_environment
from tfa_ext.utils import spec_to_json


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


def train(
    agent: Any,
    env: Any = None,
    *,
    dataset: Any = None,
    eval_env: Any = None,
    logdir: str | os.PathLike[str] | None = None,
    progress: bool = False,
    notes: Mapping[str, Any] | None = None,
    **settings: Any,
) -> TrainResult:
    """Trains `agent` on `env` or on `dataset`, and returns how it went.

    Args:
        agent: An initialised off-policy agent.
        env: Any `TFEnvironment` with the agent's specs.
        dataset: In place of `env`, recorded steps to learn from. `steps` then counts updates.
        eval_env: A separate environment for greedy evaluation.
        logdir: An unused folder for the settings, the TensorBoard events and the final weights.
        progress: Shows a progress bar on standard error.
        notes: Further settings to store with the run and show in HParams.
        **settings: The fields of `TrainSettings`.

    Raises:
        Interrupted: On Ctrl-C, after saving.
    """
    config = TrainSettings(**settings)
    if (env is None) == (dataset is None):
        raise ValueError("expected either an env or a dataset to train on")
    evaluator = None
    if eval_env is not None:
        if eval_env is env:
            raise ValueError("eval_env: expected a separate environment, got the training one")
        check_environment("eval_env", eval_env, agent)
        evaluator = Evaluator(greedy_policy.GreedyPolicy(agent.policy), eval_env)
    stored = {"train": dataclasses.asdict(config), **(notes or {})}
    trainer = OfflineTrainer(agent, dataset, config) if env is None else Trainer(agent, env, config)
    return run_to_end(trainer, agent, evaluator, config, stored, logdir, progress)


def run_to_end(
    trainer: Any,
    agent: Any,
    evaluator: Callable[..., np.ndarray] | None,
    config: TrainSettings,
    stored: dict[str, Any],
    logdir: str | os.PathLike[str] | None,
    progress: bool,
) -> TrainResult:
    """Advances any trainer until it is done, evaluating on the way, and saves the run."""
    run = None if logdir is None else RunFolder(logdir)
    started, returns = time.perf_counter(), np.empty(0)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(interrupts.deferred())
        if run is not None:
            _open_run(run, agent, stored, stack)
        bar = stack.enter_context(tqdm.tqdm(total=config.steps, unit="step", disable=not progress))
        monitor = trainer.monitor
        try:
            next_evaluation = interval = config.steps_between_evaluations
            while not trainer.done and not stop.is_set():
                trainer.advance()
                if evaluator and next_evaluation <= trainer.steps < config.steps:
                    monitor.on_evaluation(trainer.steps, evaluator())
                    next_evaluation = (trainer.steps // interval + 1) * interval
                bar.set_postfix(monitor.latest, refresh=False)
                bar.update(min(trainer.steps, config.steps) - bar.n)
            monitor.write_window(trainer.steps)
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
    # HParams merges trials of one name, and `a/run` and `b/run` are different runs.
    path = run.path.resolve()
    write_hparams(settings, HEADLINE_TAGS, f"{path.name} {zlib.crc32(bytes(path)):08x}")
