"""A genetic algorithm over SAC's actor networks (Such et al., 2017)."""

import contextlib
import dataclasses
import os
import time
import uuid
from concurrent import futures
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext import agents, environments
from tfa_ext.agents import summaries
from tfa_ext.agents.population import Population
from tfa_ext.agents.summaries import Kind, Reading
from tfa_ext.environments.loading import READY_MADE
from tfa_ext.training import breeding, parallel
from tfa_ext.training.breeding import EvolveSettings
from tfa_ext.training.evaluation import Evaluator
from tfa_ext.training.fitness import Arena, Outcome
from tfa_ext.training.monitor import Monitor
from tfa_ext.training.progress import TrainResult, run_to_end
from tfa_ext.training.rollout import rollout
from tfa_ext.training.settings import TrainSettings, derive_seeds
from tfa_ext.utils.counts import check_count

_EVAL_ENVS, _SAMPLE_STEPS = 10, 200
_RECENT = 8  # Generations whose selections go with every task.


def evolve(
    env: str,
    logdir: str | os.PathLike[str],
    *,
    generations: int = 200,
    save_interval: int | None = None,
    keep: int = 10,
    executor: futures.Executor | None = None,
    progress: bool = False,
    **settings: Any,
) -> TrainResult:
    """What `tfa-ext evolve` does. `settings` are the fields of `EvolveSettings`.

    The result's `updates` are generations. A run in `logdir` is resumed or extended.
    """
    config = EvolveSettings(env, **settings)
    check_count("generations", generations)
    if executor is not None and env in READY_MADE:
        raise ValueError(f"workers are for Gymnasium; {env} plays a whole generation as one batch")
    schedule = TrainSettings(
        steps=generations,
        eval_interval=max(generations // 10, 1),
        save_interval=save_interval,
        keep=keep,
    )
    stored = {
        "train": {"steps": generations, "seed": config.seed},
        "env": {"name": env},
        "evolve": dataclasses.asdict(config),
    }
    sample_seed, eval_seed = derive_seeds(config.seed, 2)
    with contextlib.ExitStack() as stack:
        sample_env, eval_env = (
            stack.enter_context(
                contextlib.closing(environments.load(env, batch_size=_EVAL_ENVS, seed=s))
            )
            for s in (sample_seed, eval_seed)
        )
        population = config.new_population(eval_env.time_step_spec(), eval_env.action_spec())
        _fix_statistics(population, sample_env, sample_seed)
        trainer = Evolver(population, config, generations, executor)
        evaluator = Evaluator(population.collect_policy, eval_env)
        options: dict[str, Any] = {"progress": progress, "resume": True, "clock": "updates"}
        return run_to_end(trainer, population, evaluator, schedule, stored, logdir, **options)


class Evolver:
    """Mutates every member, plays them, and copies the better half over the rest."""

    def __init__(
        self,
        population: Population,
        settings: EvolveSettings,
        generations: int,
        executor: futures.Executor | None = None,
    ) -> None:
        self.steps = self.updates = 0
        self.monitor, self.replay = Monitor(0, 1), None
        self._population, self._settings, self._generations = population, settings, generations
        self._executor, self._token = executor, uuid.uuid4().hex
        self._scores = tf.Variable(np.zeros(settings.population))
        self._history = tf.Variable(
            np.zeros((0, settings.selected), np.int32), shape=[None, settings.selected]
        )
        self.saved: dict[str, Any] = {"scores": self._scores}
        self._arena = self._state = None
        if settings.env in READY_MADE:
            self._arena = Arena(
                population, settings.env, settings.population, settings.episodes, settings.length
            )
        else:
            self.saved["survivors"] = self._history
        if self._arena and settings.inherit_state:
            start = self._arena.first_state(settings.episode_seed(0))
            self._state = self.saved["state"] = tf.nest.map_structure(tf.Variable, start)
        population.adopt(settings.breed(None, population.scales, 0)[0])

    @property
    def done(self) -> bool:
        """Whether every generation has been played."""
        return self.updates >= self._generations

    def advance(self) -> None:
        """Runs one generation."""
        started, settings, population = time.perf_counter(), self._settings, self._population
        before = population.members.numpy() if self.updates else None
        weights = settings.breed(before, population.scales, self.updates)
        if self._arena:
            state = self._state and tf.nest.map_structure(tf.convert_to_tensor, self._state)
            outcome = self._arena(weights, settings.episode_seed(self.updates), state)
        else:
            outcome = self._play_in_groups()
        scores = outcome.fitness + settings.lineage * self._scores.numpy()
        survivors = np.argsort(-scores, kind="stable")[: settings.selected].astype(np.int32)
        parents = settings.parents(survivors)
        population.members.assign(weights[parents])
        population.adopt(weights[parents[0]])
        self._scores.assign(scores[parents])
        if not self._arena:
            self._history.assign(tf.concat([self._history, survivors[None]], 0))
        if self._state:
            rows = (parents[:, None] * settings.episodes + np.arange(settings.episodes)).ravel()
            tf.nest.map_structure(
                lambda v, x: v.assign(tf.gather(x, rows)), self._state, outcome.state
            )
        self.steps, self.updates = self.steps + outcome.steps, self.updates + 1
        readings = [
            Reading("evolve/fitness", Kind.SPREAD, outcome.fitness),
            Reading("evolve/generation", Kind.MEAN, self.updates),
        ]
        summaries.write(readings, self.steps)
        self.monitor.on_episodes(self.steps, np.empty((0, 2)), time.perf_counter() - started)

    def get_state(self) -> Any:
        """Nothing: the variables and the generation's number are all there is."""
        return None

    def set_state(self, state: Any) -> None:
        """See `get_state`."""

    def _play_in_groups(self) -> Outcome:
        history, settings = self._history.numpy(), self._settings
        statistics = [variable.numpy() for variable in self._population.statistics]
        outcomes: dict[int, Any] = dict.fromkeys(range(0, settings.population, breeding.GROUP))
        for survivors in (history[-_RECENT:], history):  # A new worker has to catch up.
            tasks = [
                breeding.Task(settings, statistics, self._token, self.updates, survivors, first)
                for first, outcome in outcomes.items()
                if outcome is None
            ]
            results = parallel.run_all(self._executor, breeding.play_group, tasks)
            outcomes |= {task.first: result for task, result in zip(tasks, results, strict=True)}
        fitness, steps, _ = zip(*outcomes.values(), strict=True)
        return Outcome(np.concatenate(fitness), sum(steps), None)


def _fix_statistics(population: Population, env: Any, seed: int) -> None:
    """Observations are scaled as a random policy finds them, once and for all."""
    policy = agents.RandomPolicy(env.time_step_spec(), env.action_spec(), seed=seed)
    env.reset()
    specs = (policy.action_spec, ())
    run = tf.function(
        lambda: rollout(env, policy.action, specs, _SAMPLE_STEPS, ()), autograph=False
    )
    population.encoder.update(run()[0][1].observation)
