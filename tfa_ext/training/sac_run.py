"""A whole SAC run from an environment's name."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

from tfa_ext import agents, environments
from tfa_ext.training.run import TrainResult, train
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.training.settings import MAX_ROWS, TrainSettings, check_count, derive_seeds

_EVAL_ENVS = 5


def train_sac(
    env: str,
    logdir: str | os.PathLike[str],
    *,
    seed: int = 0,
    num_envs: int = 1,
    hidden: Sequence[int] = (256, 256),
    learning_rate: float = 1e-3,
    gamma: float = 0.99,
    precision: str = "float32",
    progress: bool = False,
    **settings: Any,
) -> TrainResult:
    """What `tfa-ext train` does. `settings` are the fields of `TrainSettings`."""
    TrainSettings(seed=seed, **settings)
    check_count("num_envs", num_envs, most=MAX_ROWS)
    RunFolder(logdir).check_unused()
    train_seed, eval_seed = derive_seeds(seed, 2)
    agent_settings: dict[str, Any] = {
        "hidden": list(hidden),
        "seed": seed,
        "learning_rate": learning_rate,
        "gamma": gamma,
        "precision": precision,
    }
    with contextlib.ExitStack() as stack:
        train_env, eval_env = (
            stack.enter_context(contextlib.closing(environments.load(env, batch_size=rows, seed=s)))
            for rows, s in ((num_envs, train_seed), (_EVAL_ENVS, eval_seed))
        )
        return train(
            agents.make_sac_agent(
                train_env.time_step_spec(), train_env.action_spec(), **agent_settings
            ),
            train_env,
            eval_env=eval_env,
            logdir=logdir,
            progress=progress,
            notes={"env": {"name": env, "num_envs": num_envs}, "agent": agent_settings},
            seed=seed,
            **settings,
        )
