"""Measures a policy's return."""

from typing import Any

import numpy as np
import tensorflow as tf
from absl import logging

from tfa_ext.environments.stateful import StatefulEnvironment
from tfa_ext.training.rollout import after

MAX_EPISODE_STEPS = 30_000


def checkpointable(**envs: Any) -> dict[str, Any]:
    """Those of the environments whose whole state a checkpoint holds."""
    return {name: env for name, env in envs.items() if isinstance(env, StatefulEnvironment)}


class Evaluator:
    """Plays whole episodes of `policy` on `env`, which it resets; compiled once, called often."""

    def __init__(self, policy: Any, env: Any, max_episode_steps: int = MAX_EPISODE_STEPS) -> None:
        self._policy, self._env, self._max_steps = policy, env, max_episode_steps
        self.saved = checkpointable(eval_env=env)
        self._play = tf.function(self._one_episode_per_row, autograph=False)

    def __call__(self, episodes: int = 1) -> np.ndarray:
        """The undiscounted returns of at least `episodes` episodes.

        Every row plays the same number, so short episodes are not over-represented.
        """
        returns = []
        for _ in range(-(-episodes // self._env.batch_size)):
            totals, running = self._play()
            if not np.isfinite(totals).all():
                raise ValueError(
                    "evaluation: the environment paid a reward that is NaN or infinite"
                )
            if np.any(running):
                logging.warning("evaluation cut an episode off after %d steps", self._max_steps)
            returns.append(totals.numpy())
        return np.concatenate(returns)

    def _one_episode_per_row(self) -> tuple[tf.Tensor, tf.Tensor]:
        def step(time_step: Any, state: Any, totals: tf.Tensor, running: tf.Tensor) -> Any:
            action = self._policy.action(time_step, state)
            time_step = self._env.step(action.action)
            totals += tf.where(running, tf.cast(time_step.reward, tf.float64), 0.0)
            return time_step, action.state, totals, running & ~time_step.is_last()

        rows, first = self._env.batch_size, self._env.reset()
        start = (
            first,
            self._policy.get_initial_state(rows),
            tf.zeros([rows], tf.float64),
            after(first, tf.ones([rows], tf.bool)),
        )
        *_, totals, running = tf.while_loop(
            lambda *state: tf.reduce_any(state[-1]),
            step,
            start,
            parallel_iterations=1,
            maximum_iterations=self._max_steps,
        )
        return totals, running
