"""Plays many members of a population at once, all on the same episodes."""

import operator
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.trajectories.time_step import StepType

from tfa_ext import environments
from tfa_ext.agents.population import Population
from tfa_ext.environments.bandits import KnownBandit
from tfa_ext.environments.loading import READY_MADE, seed_rows
from tfa_ext.training import threads
from tfa_ext.training.evaluation import MAX_EPISODE_STEPS
from tfa_ext.utils import rng

_PART, _MAX_PARTS = 64, 64
_ENDED = -1  # In place of the steps elapsed, in a row that restarts next.


class Outcome(NamedTuple):
    """Each member's mean return, the steps that all took, and where each row ended up."""

    fitness: np.ndarray
    steps: int
    state: Any


class Arena:
    """Compiled once for `members` rows of weights, which each play `episodes` episodes.

    With `length`, each plays that many steps instead. A restart takes one, and pays nothing.
    """

    def __init__(
        self, population: Population, env: str, members: int, episodes: int, length: int | None
    ) -> None:
        self.population, self._length = population, length
        self._members, self._episodes = members, episodes
        in_graph = env in READY_MADE
        self._env = environments.load(
            env, batch_size=episodes * (1 if in_graph else members), seed=0
        )
        play: Any = self._play_gymnasium
        if in_graph:
            play = self._play_bandit if isinstance(self._env, KnownBandit) else self._play_episodes
        self._in_parts = play == self._play_episodes
        self._play = tf.function(play, autograph=False, jit_compile=self._in_parts)
        self._threads = futures.ThreadPoolExecutor(threads.cores())

    def __call__(self, weights: np.ndarray, seed: int, state: Any = None) -> Outcome:
        """`state` is where an earlier call left each row of a `tf/` environment."""
        if isinstance(self._env, KnownBandit):
            self._env.reseed(seed)
        elif hasattr(self._env, "pyenv"):
            seed_rows(self._env.pyenv, np.tile(seed + np.arange(self._episodes), self._members))
        count = len(weights)  # A last, smaller group is filled up with copies.
        weights = (
            weights
            if count == self._members
            else np.resize(weights, (self._members, weights.shape[1]))
        )
        counter = tf.constant(rng.first_counter(seed, 0))
        if self._in_parts:
            totals, steps, state = self._play_in_parts(weights, counter, state)
        else:
            totals, steps, state = self._play(tf.constant(weights))
        fitness = np.reshape(totals, (self._members, -1))[:count].mean(1, np.float64)
        if not np.isfinite(fitness).all():
            raise ValueError("the environment paid a reward that is NaN or infinite")
        return Outcome(fitness, int(np.sum(np.asarray(steps)[: count * self._episodes])), state)

    def first_state(self, seed: int) -> Any:
        """That of a `tf/` environment whose rows have just started."""
        return self._fresh(rng.Seed(rng.first_counter(seed, 0)), self._members)

    def close(self) -> None:
        """Closes the environments."""
        self._env.close()
        self._threads.shutdown()

    def _play_in_parts(self, weights: np.ndarray, counter: tf.Tensor, start: Any) -> Any:
        """XLA runs a loop this small on one core, so each core gets members of its own."""
        size = max(_PART, -(-self._members // _MAX_PARTS))

        def play(first: int) -> Any:
            rows = slice(first * self._episodes, (first + size) * self._episodes)
            state = start and tf.nest.map_structure(operator.itemgetter(rows), start)
            return self._play(tf.constant(weights[first : first + size]), counter, state)

        parts = self._threads.map(play, range(0, self._members, size))
        return tf.nest.map_structure(lambda *leaves: np.concatenate(leaves), *parts)

    def _play_episodes(self, weights: tf.Tensor, counter: tf.Tensor, start: Any) -> Any:
        """On the environment's pure functions, so that every member can meet the same starts."""
        env, act, members = self._env, self.population.actors(weights), weights.shape[0]

        def step(time: tf.Tensor, carried: Any) -> Any:
            (state, elapsed), seed = carried, rng.Seed(counter + time * rng.NEXT)
            action = act(env.observe(state, seed.fold(1)))
            state, reward, terminated = env.transition(state, action, seed.fold(2))
            ended = elapsed + 1 >= env.max_episode_steps
            ended = ended if terminated is None else ended | terminated
            if not self._length:
                return (state, elapsed + 1), reward, True, ended
            real, going_on = elapsed != _ENDED, (state, tf.where(ended, _ENDED, elapsed + 1))
            fresh = self._fresh(seed.fold(3), members)
            carried = tf.nest.map_structure(lambda *pair: tf.where(real, *pair), going_on, fresh)
            return carried, reward, real, ended

        return self._loop(step, start or self._fresh(rng.Seed(counter), members), members)

    def _play_gymnasium(self, weights: tf.Tensor) -> Any:
        act = self.population.actors(weights)

        def step(_: tf.Tensor, observation: Any) -> Any:
            after = self._env.step(act(observation))
            real = tf.not_equal(after.step_type, StepType.FIRST)
            return after.observation, after.reward, real, after.is_last()

        return *self._loop(step, self._env.reset().observation, self._members)[:2], None

    def _play_bandit(self, weights: tf.Tensor) -> Any:
        act = self.population.actors(weights)

        def step(_: tf.Tensor, nothing: Any) -> Any:
            rewards = self._env.play_together(
                lambda context: tf.reshape(
                    act(_repeated(context, self._members)), [self._members, -1]
                )
            )
            return nothing, tf.reshape(rewards, [-1]), True, True

        return *self._loop(step, (), self._members)[:2], None

    def _loop(self, step: Any, start: Any, members: int) -> Any:
        def body(time: tf.Tensor, carried: Any, totals: Any, steps: Any, running: Any) -> Any:
            carried, reward, real, ended = step(time, carried)
            totals += tf.where(running & real, reward, 0.0)
            steps += tf.cast(running & real, tf.int32)
            running = running if self._length else running & tf.logical_not(ended)
            return time + 1, carried, totals, steps, running

        rows = [members * self._episodes]
        longest = self._length or MAX_EPISODE_STEPS
        _, end, totals, steps, _ = tf.while_loop(
            lambda time, *rest: tf.reduce_any(rest[-1]) & (time < longest),
            body,
            (np.int64(0), start, tf.zeros(rows), tf.zeros(rows, tf.int32), tf.ones(rows, tf.bool)),
            parallel_iterations=1,
        )
        return totals, steps, end

    def _fresh(self, seed: rng.Seed, members: int) -> Any:
        start = self._env.initial(seed.fold(0)), tf.zeros([self._episodes], tf.int32)
        return _repeated(start, members)


def _repeated(rows: Any, times: int) -> Any:
    return tf.nest.map_structure(lambda x: tf.tile(x, [times] + [1] * (x.shape.rank - 1)), rows)
