"""Evaluates the save points of a run, and remembers the results in it."""

import contextlib
import dataclasses
import json
import os
import zlib
from typing import Any

import numpy as np
import tensorflow_probability as tfp
from absl import logging

from tfa_ext.environments.loading import READY_MADE, entry_point
from tfa_ext.training import documents
from tfa_ext.training.evaluation import Evaluator
from tfa_ext.training.fitness import Arena
from tfa_ext.training.save_points import SavePoint
from tfa_ext.training.settings import derive_seeds
from tfa_ext.training.stored_runs import StoredRun
from tfa_ext.utils.counts import check_count

FOLDER = "evaluations"
MAX_EPISODES = 1_000_000
_GYMNASIUM_ROWS, _GRAPH_ROWS = 20, 4096


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """A save point's mean greedy return, with its 95% confidence interval."""

    steps: int
    eval_return: float
    low: float
    high: float
    episodes: int
    cached: bool
    selected_half: list[float] | None  # Of an evolution, with "all": each member's mean return.


def evaluate_run(
    logdir: str | os.PathLike[str],
    *,
    episodes: int = 20,
    save: str | int = "last",
    seed: int = 0,
    env: str | None = None,
) -> list[Evaluation]:
    """What `tfa-ext evaluate` does. `save` is `"last"`, `"best"`, `"all"` or a number of steps.

    Every save point meets the same episodes, which no run trains on.
    """
    check_count("episodes", episodes, least=2, most=MAX_EPISODES)
    check_count("seed", seed, least=0)
    run = StoredRun(logdir)
    last = run.save_point("last" if save == "all" else save)
    agent = run.new_agent()
    settings = documents.as_stored({"env": run.env_name(env), "episodes": episodes, "seed": seed})
    results, with_half = [], save == "all" and run.evolution is not None
    for point in run.saves() if save == "all" else [last]:
        key = {**settings, "weights": point.checksums, "half": with_half}
        digest = zlib.crc32(json.dumps(key, sort_keys=True).encode())
        path = run.path / FOLDER / f"{point.path.name}-{digest:08x}.json"
        stored: dict[str, Any] = {}
        with contextlib.suppress(OSError, ValueError):
            stored = documents.read(path)
        if not (cached := stored.get("settings") == key and _is_fixed(settings["env"])):
            if save == "all" and not point.path.exists():  # A run that is going has dropped it.
                continue
            stored = {"settings": key, "returns": _play(run, agent, point, **settings).tolist()}
            if with_half:
                stored["half"] = _play_half(run, agent, **settings)
            try:
                path.parent.mkdir(exist_ok=True)
                documents.write(path, stored)
            except OSError as error:
                logging.warning("the evaluation is not stored: %s", error)
        interval = _confidence_interval(np.array(stored["returns"]))
        results.append(Evaluation(point.steps, *interval, episodes, cached, stored.get("half")))
    return results


def _confidence_interval(values: np.ndarray) -> tuple[float, float, float]:
    """The mean, and the ends of its 95% interval by Student's t."""
    student = tfp.distributions.StudentT(np.float64(len(values) - 1), 0, 1)
    margin = float(student.quantile(0.975)) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean()), float(values.mean() - margin), float(values.mean() + margin)


def unseen_seed(seed: int) -> int:
    """An environment's seed from a part of the stream that training and collecting leave alone."""
    return derive_seeds(seed, 8)[-1]


def _play(
    run: StoredRun, agent: Any, point: SavePoint, env: str, episodes: int, seed: int
) -> np.ndarray:
    point.restore(agent)
    rows = min(episodes, _rows(env))
    with run.environment(agent, rows, unseen_seed(seed), env) as source:
        return Evaluator(run.greedy_policy(agent), source)(episodes)[:episodes]


def _play_half(run: StoredRun, population: Any, env: str, episodes: int, seed: int) -> list[float]:
    members = population.members.numpy()[: run.evolution.selected]  # type: ignore[union-attr]
    group = min(len(members), max(1, _rows(env) // episodes))
    with contextlib.closing(Arena(population, env, group, episodes, None)) as arena:
        parts = (members[first : first + group] for first in range(0, len(members), group))
        return [
            value for part in parts for value in arena(part, unseen_seed(seed)).fitness.tolist()
        ]


def _is_fixed(env: str) -> bool:
    """Whether it is ours or Gymnasium's. A user's may have been edited since an evaluation."""
    return env in READY_MADE or entry_point(env).startswith("gymnasium.")


def _rows(env: str) -> int:
    return _GRAPH_ROWS if env in READY_MADE else _GYMNASIUM_ROWS
