"""Finds the episodes in a stream of time steps."""

import numpy as np
from tf_agents.trajectories.time_step import StepType, TimeStep


class EpisodeTracker:
    """Keeps each environment's running return and length between blocks of steps."""

    def __init__(self, num_envs: int) -> None:
        self.running = np.zeros((num_envs, 2))

    def update(self, time_steps: TimeStep) -> np.ndarray:
        """One (return, length) row for each episode that ends in `[time, envs]` steps."""
        real = time_steps.step_type != StepType.FIRST
        gains = np.stack([np.where(real, time_steps.reward, 0), real], -1)
        totals = np.cumsum(np.concatenate([self.running[None], gains]), 0)
        envs, times = np.nonzero(time_steps.step_type.T == StepType.LAST)
        at_ends = totals[times + 1, envs]
        episodes = at_ends.copy()
        same_env = envs[1:] == envs[:-1]
        episodes[1:][same_env] -= at_ends[:-1][same_env]
        self.running = totals[-1].copy()
        np.subtract.at(self.running, envs, episodes)
        return episodes
