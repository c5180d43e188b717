"""A whole run of one of stock's bandit agents, with regret curves."""

import os
import time
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories import trajectory

from tfa_ext import agents, environments
from tfa_ext.agents import summaries
from tfa_ext.environments.bandits import KnownBandit
from tfa_ext.training.evaluation import Evaluator
from tfa_ext.training.monitor import Monitor
from tfa_ext.training.progress import TrainResult, run_to_end
from tfa_ext.training.settings import MAX_ROWS, TrainSettings, derive_seeds
from tfa_ext.utils.counts import check_count

_EVAL_ROWS = 2000
_POINTS = 100  # Of each curve.
_MAX_ROUNDS_PER_BLOCK = 200


class BanditTrainer:
    """Plays rounds in a graph loop, training on each, and writes the regret after every block."""

    def __init__(self, agent: Any, env: KnownBandit, steps: int) -> None:
        self.steps = self.updates = 0
        self.regret = 0.0
        self.monitor = Monitor(env.batch_size, 1)
        self.saved, self.replay = {"env": env}, None
        self._agent, self._env, self._target = agent, env, steps
        self._rounds = max(1, min(steps // env.batch_size // _POINTS, _MAX_ROUNDS_PER_BLOCK))
        self._play = tf.function(self._rounds_in_graph, autograph=False)

    @property
    def done(self) -> bool:
        """Whether every step has been played."""
        return self.steps >= self._target

    def advance(self) -> None:
        """Plays one block of rounds."""
        started, rows = time.perf_counter(), self._env.batch_size
        rounds = min(self._rounds, -(-(self._target - self.steps) // rows))
        rewards, regrets = map(np.asarray, self._play(tf.constant(rounds)))
        self.steps, self.updates = self.steps + rounds * rows, self.updates + rounds
        self.regret += float(regrets.sum(dtype=np.float64))
        curves = {"cumulative": self.regret, "per_step": regrets, "suboptimal_arms": regrets > 0}
        readings = [
            summaries.Reading(f"regret/{k}", summaries.Kind.MEAN, v) for k, v in curves.items()
        ]
        summaries.write(readings, self.steps)
        episodes = np.column_stack([rewards.ravel(), np.ones(rewards.size)])
        self.monitor.on_episodes(self.steps, episodes, time.perf_counter() - started)

    def get_state(self) -> Any:
        """The regret so far."""
        return self.regret

    def set_state(self, state: Any) -> None:
        """The inverse of `get_state`."""
        self.regret = state

    def _rounds_in_graph(self, rounds: tf.Tensor) -> Any:
        def play(*_: Any) -> tuple[tf.Tensor, tf.Tensor]:
            before = self._env.current_time_step()
            action = self._agent.collect_policy.action(before)
            regret = self._env.regret(before.observation, action.action)
            after = self._env.step(action.action)
            step = trajectory.from_transition(before, action, after)
            self._agent.train(tf.nest.map_structure(lambda leaf: leaf[:, None], step))
            return after.reward, regret

        signature = (tf.TensorSpec([self._env.batch_size]),) * 2
        return tf.map_fn(
            play, tf.range(rounds), fn_output_signature=signature, parallel_iterations=1
        )


def train_bandit(
    env: str,
    logdir: str | os.PathLike[str],
    *,
    agent: str = "linucb",
    steps: int = 20_000,
    seed: int = 0,
    num_envs: int = 16,
    hidden: Any = (64, 64),
    learning_rate: float = 3e-3,
    eval_interval: int | None = None,
    save_interval: int | None = None,
    keep: int = 10,
    progress: bool = False,
    **env_options: Any,
) -> TrainResult:
    """What `tfa-ext train bandit/...` does. The agent is trained after every `num_envs` steps.

    Stock's agents draw from the global random streams, so this sets their seeds.
    """
    config = TrainSettings(
        steps=steps, seed=seed, eval_interval=eval_interval, save_interval=save_interval, keep=keep
    )
    check_count("num_envs", num_envs, most=MAX_ROWS)
    train_seed, eval_seed, agent_seed = derive_seeds(seed, 3)
    bandit = environments.load(env, batch_size=num_envs, seed=train_seed, **env_options)
    if not isinstance(bandit, KnownBandit):
        raise ValueError(f"{agent} needs a bandit/ environment, got {env!r}")
    tf.keras.utils.set_random_seed(agent_seed)
    specs = bandit.time_step_spec(), bandit.action_spec()
    described: dict[str, Any] = {
        "name": agent,
        "hidden": list(hidden),
        "learning_rate": learning_rate,
    }
    learner = agents.make_bandit_agent(*specs, **described)
    eval_env = environments.load(env, batch_size=_EVAL_ROWS, seed=eval_seed, **env_options)
    evaluator = Evaluator(agents.EpsilonGreedyPolicy(*specs, learner.policy, 0.0), eval_env)

    def evaluate(episodes: int = 1) -> np.ndarray:
        if hasattr(bandit, "weights"):  # Judged on the problem as it has drifted.
            eval_env.weights.assign(bandit.weights)
        return evaluator(episodes)

    # In full, since `evaluate` and `report` build the problem again from them.
    options = {name: np.asarray(value).tolist() for name, value in env_options.items()}
    stored = {
        "train": {"steps": steps, "seed": seed},
        "env": {"name": env, "num_envs": num_envs, **options},
        "agent": described,
    }
    trainer = BanditTrainer(learner, bandit, steps)
    return run_to_end(
        trainer, learner, evaluate, config, stored, logdir, progress=progress, resume=True
    )
