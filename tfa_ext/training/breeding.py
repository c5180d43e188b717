"""Makes each generation from a seed and the last one's ranking, here and in workers alike."""

import contextlib
import dataclasses
import math
import threading
from typing import Any, NamedTuple

import numpy as np

from tfa_ext import environments
from tfa_ext.agents.population import Population
from tfa_ext.training.fitness import Arena, Outcome
from tfa_ext.training.settings import MAX_ROWS, derive_seeds
from tfa_ext.utils.counts import check_count

GROUP = 8  # The members of one Gymnasium task, however many workers there are.


@dataclasses.dataclass(frozen=True)
class EvolveSettings:
    """All that decides the course of an evolution."""

    env: str
    population: int = 256
    hidden: tuple[int, ...] = (32, 32)
    seed: int = 0
    mutation: float = 0.1  # The noise on each weight, relative to its natural size.
    episodes: int = 4  # Of each member in each generation.
    length: int | None = None  # Steps of each such episode, through any restarts. None: one whole.
    inherit_state: bool = False  # A member goes on from where its parent's environment was.
    lineage: float = 0.0  # The share of its parent's fitness that a member starts with.

    def __post_init__(self) -> None:
        check_count("population", self.population, least=2, most=MAX_ROWS)
        check_count("episodes", self.episodes, most=16 * MAX_ROWS // self.population)
        check_count("seed", self.seed, least=0)
        if self.length is not None:
            check_count("length", self.length, most=2**30)
        if not 0 < self.mutation < math.inf:
            raise ValueError(f"mutation: expected a positive number, got {self.mutation}")
        if not 0 <= self.lineage <= 1:
            raise ValueError(f"lineage: expected a number from 0 to 1, got {self.lineage}")
        if self.inherit_state and not (self.length and self.env.startswith("tf/")):
            raise ValueError("inherit_state: needs a tf/ environment, and a length in steps")

    @property
    def selected(self) -> int:
        """The size of the better half."""
        return (self.population + 1) // 2

    def new_population(self, time_step_spec: Any, action_spec: Any) -> Population:
        """With every weight at 0."""
        layout: dict[str, Any] = {"population": self.population, "hidden": self.hidden}
        return Population(time_step_spec, action_spec, **layout, seed=self.seed)

    def episode_seed(self, generation: int) -> int:
        """The seed of the episodes that all members of a generation meet."""
        return derive_seeds([self.seed, generation, 1], 1)[0]

    def parents(self, survivors: np.ndarray) -> np.ndarray:
        """Each member's parent: the better half, twice over."""
        return np.resize(survivors, self.population)

    def breed(self, parents: np.ndarray | None, scales: np.ndarray, generation: int) -> np.ndarray:
        """The members of a generation: mutated copies of these weights, or else random ones."""
        rng = np.random.Generator(np.random.SFC64([self.seed, generation, 2]))
        noise = rng.standard_normal((self.population, len(scales)), np.float32)
        noise *= scales if parents is None else np.float32(self.mutation) * scales
        return noise if parents is None else np.add(noise, parents, out=noise)


class Task(NamedTuple):
    """One group of members to play. `survivors` covers the generations just before this one."""

    settings: EvolveSettings
    statistics: list[np.ndarray]  # Of the observations.
    token: str  # Tells this process's evolution from any other.
    generation: int
    survivors: np.ndarray
    first: int


class _Replica:
    """A worker's own copy of the population, which it keeps up to date from the selections."""

    def __init__(self, task: Task) -> None:
        self.token, self.generation, settings = task.token, -1, task.settings
        with contextlib.closing(environments.load(settings.env)) as env:
            population = settings.new_population(env.time_step_spec(), env.action_spec())
        self._arena = Arena(population, settings.env, GROUP, settings.episodes, settings.length)
        self._weights = np.empty(0)
        for variable, value in zip(population.statistics, task.statistics, strict=True):
            variable.assign(value)

    def play(self, task: Task) -> Outcome | None:
        settings, scales = task.settings, self._arena.population.scales
        known_from = task.generation - len(task.survivors)
        if not known_from <= self.generation <= task.generation:
            if known_from:
                return None
            self._weights, self.generation = settings.breed(None, scales, 0), 0
        for survivors in task.survivors[self.generation - known_from :]:
            self.generation += 1
            parents = self._weights[settings.parents(survivors)]
            self._weights = settings.breed(parents, scales, self.generation)
        group = self._weights[task.first : task.first + GROUP]
        return self._arena(group, settings.episode_seed(task.generation))


_local = threading.local()


def play_group(task: Task) -> Outcome | None:
    """`None` if this worker needs the selections of earlier generations too."""
    if getattr(_local, "replica", None) is None or _local.replica.token != task.token:
        _local.replica = _Replica(task)
    return _local.replica.play(task)
