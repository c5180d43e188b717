"""Trains over many settings and seeds, and ranks them."""

import dataclasses
import inspect
import math
import os
import statistics
import zlib
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path
from typing import Any

import tqdm

from tfa_ext import _errors
from tfa_ext.agents.bandit_agents import BANDIT_AGENTS
from tfa_ext.training import documents, locations, parallel, run_folder
from tfa_ext.training.named_runs import train_by_name
from tfa_ext.training.sac_run import train_sac
from tfa_ext.training.search_spaces import Range, Space, draw_settings
from tfa_ext.training.settings import TrainSettings
from tfa_ext.utils.counts import check_count
from tfa_ext.utils.records import files

DEFAULT_SPACE: Space = {"learning_rate": Range(1e-4, 1e-2, log=True)}
_FILE = "sweep.json"
_SETTINGS = {
    *inspect.signature(train_sac).parameters,
    *inspect.signature(TrainSettings).parameters,
} - {"env", "logdir", "seed", "progress", "settings"}


@dataclasses.dataclass(frozen=True)
class Trial:
    """One choice of settings: its run folder, return and error for each seed."""

    settings: dict[str, Any]
    eval_return: float | None  # The mean over seeds; `None` if any failed.
    runs: list[str]
    returns: list[float | None]
    errors: list[str]


def sweep(
    env: str,
    logdir: str | os.PathLike[str],
    space: Space | None = None,
    *,
    trials: int | None = None,
    seeds: int = 2,
    seed: int = 0,
    max_concurrent: int | None = None,
    executor: futures.Executor | None = None,
    progress: bool = False,
    **fixed: Any,
) -> list[Trial]:
    """What `tfa-ext sweep` does. Returns the trials, best first.

    Args:
        env: As for `train_by_name`, which trains each run.
        logdir: A folder for the runs. A sweep that is in it already goes on.
        space: For each setting to vary, a list of choices or a `Range`.
        trials: How many settings to try. By default the whole grid, or 8 if there is a range.
        seeds: Runs per trial, seeded from `seed` up.
        seed: Also fixes the sampled settings.
        max_concurrent: The most runs at a time. By default, one per worker.
        executor: Where the runs go; see `executor`.
        progress: Shows a progress bar on standard error.
        **fixed: Settings of every run.
    """
    if not space:
        choose_agent = env.startswith("bandit/") and "agent" not in fixed
        space = {"agent": list(BANDIT_AGENTS)} if choose_agent else DEFAULT_SPACE
    check_count("seeds", seeds, most=1000)
    check_count("seed", seed, least=0)
    check_count("max_concurrent", 1 if max_concurrent is None else max_concurrent)
    for name in space:
        if name not in _SETTINGS or name in fixed:
            raise ValueError(
                f"{name}: expected a setting that is not fixed, of {sorted(_SETTINGS)}"
            )
    drawn = draw_settings(space, trials, seed)
    if fixed.get("dataset"):
        fixed["dataset"] = files.absolute(fixed["dataset"])
    folder = locations.local_folder(logdir).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    with run_folder.exclusive(folder):
        description = {"env": env, **fixed}
        _claim(folder, description)
        # Named by their settings, so that a run is found again in a larger or another space.
        names = [f"{zlib.crc32(repr(documents.as_stored(s)).encode()):08x}" for s in drawn]
        tasks = [
            (env, str(folder / f"trial-{name}-seed{s}"), {**fixed, **settings, "seed": s})
            for name, settings in zip(names, drawn, strict=True)
            for s in range(seed, seed + seeds)
        ]
        outcomes = parallel.run_all(
            executor, _train, tasks, max_concurrent, on_death=_errors.one_line
        )
        bar = tqdm.tqdm(outcomes, total=len(tasks), unit="run", disable=not progress)
        ranked = sorted(_trials(drawn, tasks, list(bar)), key=_rank)
        if not any(value is not None for trial in ranked for value in trial.returns):
            raise ValueError(f"every run failed: {ranked[0].errors[0]}")
        table = [dataclasses.asdict(trial) for trial in ranked]
        documents.write(folder / _FILE, {"fixed": description, "trials": table})
    return ranked


def _claim(folder: Path, fixed: dict[str, Any]) -> None:
    if any(folder.glob("trial-*")) and (folder / _FILE).is_file():
        stored = documents.read(folder / _FILE).get("fixed", {})
        run_folder.check_same_settings(folder, {"train": stored}, {"train": fixed})
        if fixed.get("steps", math.inf) < stored.get("steps", 0):
            raise ValueError(
                f"steps: expected {stored['steps']} or more, as before, got {fixed['steps']}"
            )
    else:
        if (folder / _FILE).exists():
            documents.read(folder / _FILE)  # Raises if it is someone else's.
        documents.write(folder / _FILE, {"fixed": fixed})


def _train(task: tuple[str, str, dict[str, Any]]) -> float | str | None:
    env, logdir, options = task
    try:
        return train_by_name(env, logdir, **options).eval_return
    except Exception as error:
        return _errors.one_line(error)


def _trials(drawn: list[dict[str, Any]], tasks: list[Any], outcomes: list[Any]) -> Iterator[Trial]:
    seeds = len(tasks) // len(drawn)
    for index, settings in enumerate(drawn):
        part = slice(index * seeds, (index + 1) * seeds)
        failures = [outcome for outcome in outcomes[part] if isinstance(outcome, str)]
        returns = [None if isinstance(outcome, str) else outcome for outcome in outcomes[part]]
        mean = None if failures else statistics.fmean(outcomes[part])
        yield Trial(settings, mean, [task[1] for task in tasks[part]], returns, failures)


def _rank(trial: Trial) -> float:
    return math.inf if trial.eval_return is None else -trial.eval_return
