"""Verifies a dataset and summarises it in one pass."""

import array
import dataclasses
import itertools
import math
import os
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories.time_step import StepType

from tfa_ext.analysis.findings import find_problems
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.utils import DamagedDataError, get_example_decoder, nests
from tfa_ext.utils.records import breaks, grouping, streams

# Where a Trajectory, a Transition and a driver's plain tuple keep the outcome of their step.
_OUTCOMES = {
    "step_type": ("next_step_type", "reward"),
    "time_step/step_type": ("next_time_step/step_type", "next_time_step/reward"),
    "0/step_type": ("2/step_type", "2/reward"),
}


def inspect_dataset(source: Any) -> dict[str, Any]:
    """Counts, returns and per-leaf statistics, as JSON values. Raises `DamagedDataError`.

    `steps` leaves out the records that only hold an episode's final observation. `episodes` and
    `returns` cover the episodes that were recorded from their first step to their last.
    """
    found = streams.find(source)
    spec = streams.common_spec(found)
    specs = nests.leaves_by_path(spec)
    leaves = {path: _LeafStatistics(leaf) for path, leaf in specs.items()}
    step_type = grouping.step_type_path(spec)
    outcome = _OUTCOMES.get(step_type or "", ("", ""))
    has_episodes = outcome[0] in specs
    has_returns = has_episodes and outcome[1] in specs and specs[outcome[1]].shape.rank == 0
    decoders = {flag: get_example_decoder(specs, True, flag) for flag in (False, True)}
    records, boundaries, returns = 0, 0, array.array("d")
    for stream in found:
        decode = decoders[streams.images_are_compressed([stream], spec)]
        tracker = _Returns(stream.num_envs, returns)
        for block in stream.blocks():
            try:
                values = {
                    path: getattr(v, "flat_values", v).numpy() for path, v in decode(block).items()
                }
            except tf.errors.InvalidArgumentError as error:
                raise DamagedDataError(
                    f"{stream.dataset}: does not match its spec: {error.message}"
                ) from error
            records += len(block)
            for path, statistics in leaves.items():
                statistics.add(values[path])
            if has_episodes:
                types = values[step_type or ""]
                rewards = values[outcome[1]] if has_returns else np.zeros(len(block))
                # A restart pays nothing. Stock's D4RL files have paid transitions marked LAST.
                boundaries += int(np.count_nonzero((types == StepType.LAST) & (rewards == 0)))
                tracker.add(types, values[outcome[0]], rewards, breaks.find(block))
    return {
        "files": sum(len(stream.paths) for stream in found),
        "records": records,
        "steps": records - boundaries,
        "episodes": len(returns) if has_episodes else None,
        "returns": _spread(np.asarray(returns)) if has_returns and returns else None,
        "leaves": {path: statistics.summary() for path, statistics in leaves.items()},
        "metadata": {s.dataset: s.manifest.metadata for s in found if s.manifest},
    }


def inspect_path(path: Any) -> dict[str, Any]:
    """What `tfa-ext inspect` does: `inspect_dataset`, or a run's state and findings."""
    if "://" in os.fspath(path) or not RunFolder(path).is_run():
        return inspect_dataset(path)
    run = RunFolder(path)
    saves = [point.steps for point in run.saves()]
    return {
        **(run.read_result() or {"steps": max(saves, default=0), "complete": False}),
        "saves": saves,
        "settings": run.read_settings()["settings"],
        "findings": [dataclasses.asdict(finding) for finding in find_problems(path)],
    }


class _Returns:
    """Sums each environment's rewards, and appends the sum of every whole episode."""

    def __init__(self, num_envs: int, finished: Any) -> None:
        self._totals: list[float | None] = [None] * num_envs
        self._turns, self._finished = itertools.cycle(range(num_envs)), finished

    def add(self, types: Any, next_types: Any, rewards: Any, broken: Any) -> None:
        columns = (types == StepType.FIRST, next_types == StepType.LAST, rewards, broken)
        for first, last, reward, is_break, env in zip(
            *(c.tolist() for c in columns), self._turns, strict=False
        ):
            total = 0.0 if first else None if is_break else self._totals[env]
            if total is not None:
                total += reward
                if last:
                    self._finished.append(total)
            self._totals[env] = None if last else total


class _LeafStatistics:
    def __init__(self, spec: Any) -> None:
        self._spec, self._nans, self._infinities = spec, 0, 0
        self._range: list[Any] = []

    def add(self, values: np.ndarray) -> None:
        dtype = self._spec.dtype
        if dtype.is_floating or dtype.is_complex:
            finite = np.isfinite(values)
            if not finite.all():
                nans = int(np.count_nonzero(np.isnan(values)))
                self._nans += nans
                self._infinities += values.size - int(np.count_nonzero(finite)) - nans
                values = values[finite]
        if values.size and dtype != tf.string and not dtype.is_complex:
            number = float if dtype.is_floating else int
            ends = [number(values.min()), number(values.max()), *self._range]
            self._range = [min(ends), max(ends)]

    def summary(self) -> dict[str, Any]:
        low, high = self._range or (None, None)
        counts = {"nan": self._nans, "inf": self._infinities}
        return {"spec": nests.describe(self._spec), "min": low, "max": high, **counts}


def _spread(values: np.ndarray) -> dict[str, float | None]:
    with np.errstate(invalid="ignore"):
        numbers = {name: float(getattr(values, name)()) for name in ("mean", "std", "min", "max")}
    return {name: number if math.isfinite(number) else None for name, number in numbers.items()}
