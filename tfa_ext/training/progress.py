"""Drives any trainer to its end: evaluation, save points, resuming and Ctrl-C."""

import contextlib
import dataclasses
import os
import sys
import time
import zlib
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
import tqdm

from tfa_ext import _errors
from tfa_ext.training import interrupts
from tfa_ext.training.hparams import write_hparams
from tfa_ext.training.monitor import HEADLINE_TAGS, Monitor
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.training.save_points import SavePoint, SaveWriter
from tfa_ext.training.settings import TrainSettings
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


class Resumable(Protocol):
    """A trainer, as `run_to_end` needs it."""

    steps: int
    updates: int
    monitor: Monitor
    saved: dict[str, Any]  # Objects with variables, to checkpoint beside the agent.
    replay: Any  # A buffer to save, or `None`.

    @property
    def done(self) -> bool:
        """Whether there is nothing left to do."""

    def advance(self) -> None:
        """Does one block of work."""

    def get_state(self) -> Any:
        """Whatever else a resume needs, as JSON values."""

    def set_state(self, state: Any) -> None:
        """Called last, when the counters, the variables and the buffer are back."""


def run_to_end(
    trainer: Resumable,
    agent: Any,
    evaluator: Callable[..., np.ndarray] | None,
    config: TrainSettings,
    stored: dict[str, Any],
    logdir: str | os.PathLike[str] | None,
    *,
    progress: bool,
    resume: bool,
    clock: str = "steps",
    made: dict[str, Any] | None = None,
) -> TrainResult:
    """Advances the trainer until it is done. With `resume`, it goes on from a run in `logdir`.

    `clock` names the trainer's counter that `config` sets the length and the intervals of.
    `made` says how to build the agent and the environment again, where `stored` does not.
    """
    run = _Run(trainer, agent, evaluator, config, clock)
    with contextlib.ExitStack() as stack:
        stop = stack.enter_context(interrupts.deferred())
        if logdir is not None:
            document = {"settings": stored, **({"made": made} if made else {})}
            ended = run.open(RunFolder(logdir), document, resume, stack)
            if progress and (ended or run.time):
                state = "is finished already; nothing was trained" if ended else "is resumed"
                print(f"The run in {logdir} {state}.", file=sys.stderr)
            if ended:
                return ended
        bar = stack.enter_context(
            tqdm.tqdm(
                total=config.steps,
                initial=run.time,
                unit="step" if clock == "steps" else "it",
                disable=not progress,
            )
        )
        try:
            if not trainer.steps:
                run.evaluate()
            while not trainer.done and not stop.is_set():
                run.advance()
                bar.set_postfix(trainer.monitor.latest, refresh=False)
                bar.update(min(run.time, config.steps) - bar.n)
            returns = np.empty(0)
            if trainer.done:
                trainer.monitor.write_window(trainer.steps)
                returns = run.evaluate(config.eval_episodes)
        except Exception as error:
            # A refused update leaves the weights sound, but the block is only half done.
            if not isinstance(error, OSError):
                with contextlib.suppress(OSError):
                    run.end(np.empty(0), error=_errors.one_line(error))
            raise
        result = run.end(returns)
    if not result.complete:
        raise Interrupted(result)
    return result


class _Run:
    def __init__(
        self, trainer: Resumable, agent: Any, evaluator: Any, config: TrainSettings, clock: str
    ) -> None:
        self._trainer, self._agent, self._evaluator = trainer, agent, evaluator
        self._config, self._started = config, time.perf_counter()
        self._others = {**trainer.saved, **getattr(evaluator, "saved", {})}
        self._folder: RunFolder | None = None
        self._clock = clock

    @property
    def time(self) -> int:
        return getattr(self._trainer, self._clock)

    def open(
        self, folder: RunFolder, document: Any, resume: bool, stack: contextlib.ExitStack
    ) -> TrainResult | None:
        """Returns the stored result if the run has nothing left to do."""
        agent, steps = self._agent, self._config.steps
        specs = spec_to_json({"time_step": agent.time_step_spec, "action": agent.action_spec})
        document = {**document, "specs": specs}
        stack.enter_context(folder.claim(document, resume))
        if saves := folder.resumable_saves():
            newest = saves[-1]
            planned = folder.read_settings()["settings"]["train"]["steps"]
            if steps < min(planned, reached := newest.state[self._clock]):
                raise ValueError(
                    f"{folder.path} is at {reached} already, past the {steps} asked for"
                )
            if newest.state["complete"] and steps <= reached:
                newest.restore(agent)
                result = {f.name: newest.state[f.name] for f in dataclasses.fields(TrainResult)}
                folder.write_result(result)
                return TrainResult(**result)
        if (base := folder.resume_point()) is not None:
            self._restore(base)
        folder.write_settings(document)
        self._folder, self._saves = folder, SaveWriter(folder.path, self._config.keep, base)
        self._checkpoint = tf.train.Checkpoint(agent=agent, **self._others)
        self._events = folder.open_events(base.state["events"] if base else {})
        stack.callback(self._events.close)
        stack.enter_context(self._events.as_default())
        # HParams merges trials of one name, and `a/run` and `b/run` are different runs.
        path = folder.path.resolve()
        write_hparams(
            document["settings"], HEADLINE_TAGS, f"{path.name} {zlib.crc32(bytes(path)):08x}"
        )
        return None

    def advance(self) -> None:
        config, before = self._config, self.time
        self._trainer.advance()
        if self.time >= config.steps:
            return
        evaluate, save = (
            before // interval < self.time // interval
            for interval in (config.steps_between_evaluations, config.steps_between_saves)
        )
        if evaluate or save:
            returns = self.evaluate()
            if save:
                self._save(self._result(returns, complete=False))

    def evaluate(self, episodes: int = 1) -> np.ndarray:
        if self._evaluator is None:
            return np.empty(0)
        returns = self._evaluator(episodes)
        self._trainer.monitor.on_evaluation(self._trainer.steps, returns)
        return returns

    def end(self, returns: np.ndarray, error: str | None = None) -> TrainResult:
        result = self._result(returns, complete=error is None and self._trainer.done)
        self._save(result, resumable=error is None)
        if self._folder is not None:
            self._folder.write_result(
                dataclasses.asdict(result) | ({"error": error} if error else {})
            )
        return result

    def _result(self, returns: np.ndarray, complete: bool) -> TrainResult:
        return TrainResult(
            steps=self._trainer.steps,
            updates=self._trainer.updates,
            seconds=time.perf_counter() - self._started,
            eval_return=float(returns.mean()) if len(returns) else None,
            eval_episodes=len(returns),
            complete=complete,
        )

    def _save(self, result: TrainResult, resumable: bool = True) -> None:
        if self._folder is None:
            return
        state, trainer = dataclasses.asdict(result), self._trainer
        if resumable:
            self._events.flush()
            state["events"] = self._folder.event_sizes()
            state |= {"monitor": trainer.monitor.get_state(), "trainer": trainer.get_state()}
        self._saves.write(self._checkpoint, state, trainer.replay if resumable else None)

    def _restore(self, point: SavePoint) -> None:
        trainer, state = self._trainer, point.state
        point.restore(self._agent, **self._others)
        if trainer.replay is not None:
            trainer.replay.restore(point.replay_segments())
        trainer.steps, trainer.updates = state["steps"], state["updates"]
        trainer.monitor.set_state(state["monitor"])
        trainer.set_state(state["trainer"])
        self._started -= state["seconds"]
