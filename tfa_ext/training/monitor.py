"""Shows a run's progress in TensorBoard."""

from typing import Any

import numpy as np
from tf_agents.trajectories.time_step import TimeStep

from tfa_ext.agents import summaries
from tfa_ext.agents.summaries import Kind, Reading
from tfa_ext.training.episodes import EpisodeTracker

HEADLINE_TAGS = ("eval/return", "episode/return", "speed/steps_per_second")


class Monitor:
    """Writes to the default writer, against environment steps."""

    def __init__(self, num_envs: int, interval: int) -> None:
        self._episodes = EpisodeTracker(num_envs)
        self._interval = interval
        self.latest: dict[str, str] = {}  # For a progress bar.
        self._finished: list[np.ndarray]
        self._start_window(0)

    def on_steps(self, steps: int, time_steps: TimeStep, seconds: float) -> None:
        """Takes in a block of time steps; `steps` is the run's total after it."""
        self.on_episodes(steps, self._episodes.update(time_steps), seconds)

    def on_episodes(self, steps: int, episodes: np.ndarray, seconds: float) -> None:
        """Takes in the (return, length) rows of the episodes that a block finished."""
        self._finished.append(episodes)
        self._seconds += seconds
        if steps - self._window_start >= self._interval:
            self.write_window(steps)

    def write_window(self, steps: int) -> None:
        """Writes the speed and the episodes since the last write."""
        if steps == self._window_start:
            return
        speed = (steps - self._window_start) / self._seconds
        readings = [Reading("speed/steps_per_second", Kind.MEAN, speed)]
        returns, lengths = np.concatenate(self._finished).T
        if len(returns):
            readings.append(Reading("episode/return", Kind.MEAN, returns))
            readings.append(Reading("episode/length", Kind.MEAN, lengths))
            self._show("return", returns)
        summaries.write(readings, steps)
        self._start_window(steps)

    def on_evaluation(self, steps: int, returns: np.ndarray) -> None:
        """Takes in the returns of greedy episodes."""
        summaries.write([Reading("eval/return", Kind.MEAN, returns)], steps)
        self._show("eval", returns)

    def get_state(self) -> dict[str, Any]:
        """What has happened since the last write, as JSON values."""
        return {
            "running": self._episodes.running.tolist(),
            "finished": [episode for block in self._finished for episode in block.tolist()],
            "window": [self._window_start, self._seconds],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        """The inverse of `get_state`."""
        self._episodes.running[:] = np.reshape(state["running"], (-1, 2))
        self._finished = [np.reshape(state["finished"], (-1, 2))]
        self._window_start, self._seconds = state["window"]

    def drop_episodes(self) -> None:
        """Forgets the episodes under way."""
        self._episodes.running[:] = 0

    def _start_window(self, steps: int) -> None:
        self._window_start, self._seconds = steps, 0.0
        self._finished = []

    def _show(self, name: str, returns: np.ndarray) -> None:
        self.latest[name] = f"{returns.mean():.5g}"
