"""A whole SAC run from an environment's name."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfa_ext import agents, environments
from tfa_ext.environments.loading import name_of
from tfa_ext.training.progress import TrainResult
from tfa_ext.training.run import train
from tfa_ext.training.settings import MAX_ROWS, TrainSettings, derive_seeds
from tfa_ext.utils.counts import check_count
from tfa_ext.utils.records import files

_EVAL_ENVS = 5
# One discrete choice moves Q so little that a one-step target leaves the best one unclear.
_DISCRETE_STEPS = 3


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
    n_step: int | None = None,
    target_entropy: float | None = None,
    dataset: str | os.PathLike[str] | None = None,
    agent: str | None = None,
    cql_alpha: float | None = None,
    progress: bool = False,
    **settings: Any,
) -> TrainResult:
    """Trains SAC on an environment by name. `settings` are the fields of `TrainSettings`.

    A run in `logdir` with the same settings is resumed, or extended to `steps`.
    With a `dataset`, `env` is used only to evaluate, and `agent` is `"cql"` unless it is `"sac"`.
    """
    TrainSettings(seed=seed, **settings)
    check_count("num_envs", num_envs, most=MAX_ROWS)
    agent = agent or ("sac" if dataset is None else "cql")
    if agent not in ("sac", "cql"):
        raise ValueError(f"agent: expected sac or cql, got {agent!r}")
    if agent == "cql" and dataset is None:
        raise ValueError("cql learns from a dataset, and none was given")
    if dataset is not None and num_envs != 1:
        raise ValueError("num_envs: no environment is stepped when learning from a dataset")
    train_seed, eval_seed = derive_seeds(seed, 2)
    agent_settings: dict[str, Any] = {
        "hidden": list(hidden),
        "seed": seed,
        "learning_rate": learning_rate,
        "gamma": gamma,
        "precision": precision,
        "n_step_update": n_step,
        "target_entropy": target_entropy,
        "conservative": agent == "cql",
        "cql_alpha": cql_alpha,
    }
    source: dict[str, Any] = (
        {"num_envs": num_envs} if dataset is None else {"dataset": files.absolute(dataset)}
    )
    if name_of(env) is None:  # It cannot be loaded again, but a resume must tell it from others.
        source["made_by"] = env
    with contextlib.ExitStack() as stack:

        def load(rows: int, seed: int) -> Any:
            loaded = environments.load(env, batch_size=rows, seed=seed)
            return stack.enter_context(contextlib.closing(loaded))

        eval_env = load(_EVAL_ENVS, eval_seed)
        specs = eval_env.time_step_spec(), eval_env.action_spec()
        if n_step is None:
            discrete = any(spec.dtype.is_integer for spec in tf.nest.flatten(specs[1]))
            agent_settings["n_step_update"] = _DISCRETE_STEPS if discrete and not dataset else 1
        return train(
            agents.make_sac_agent(*specs, **agent_settings),
            load(num_envs, train_seed) if dataset is None else None,
            dataset=dataset,
            eval_env=eval_env,
            logdir=logdir,
            resume=True,
            progress=progress,
            notes={"env": {"name": name_of(env), **source}, "agent": agent_settings},
            seed=seed,
            **settings,
        )
