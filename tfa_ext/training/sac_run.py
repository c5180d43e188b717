"""A whole SAC run from an environment's name, and the agent back from its folder."""

import contextlib
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfa_ext import agents, environments
from tfa_ext.training.run import TrainResult, train
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.training.settings import MAX_ROWS, TrainSettings, check_count
from tfa_ext.utils import spec_from_json

_EVAL_ENVS = 5
_AGENT_SETTINGS = ("hidden", "seed", "learning_rate", "gamma", "precision")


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
    # Hashed, so that neighbouring seeds, and training and evaluation, share no episodes.
    train_seed, eval_seed = map(int, np.random.SeedSequence(seed).generate_state(2) >> 1)
    agent_settings: dict[str, Any] = dict(
        zip(_AGENT_SETTINGS, (list(hidden), seed, learning_rate, gamma, precision), strict=True)
    )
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


def load_agent(logdir: str | os.PathLike[str], agent: Any = None) -> Any:
    """The agent of a finished run, with its final weights. No environment is loaded.

    A run of `train_sac` or `tfa-ext train` describes its agent. For a run of `train`, build the
    same agent again and pass it as `agent`.
    """
    run = RunFolder(logdir)
    document = run.read_settings()
    if agent is None:
        try:
            specs = spec_from_json(document["specs"])
            options = {name: document["settings"]["agent"][name] for name in _AGENT_SETTINGS}
        except KeyError as error:
            raise ValueError(
                f"{run.path} does not describe its agent (no {error} in the settings); "
                "build the agent and call load_agent(logdir, agent)"
            ) from error
        agent = agents.make_sac_agent(specs["time_step"], specs["action"], **options)
    run.restore(agent)
    return agent
