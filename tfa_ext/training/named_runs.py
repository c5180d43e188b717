"""A whole run of whichever agent suits an environment's name."""

import inspect
import os
from typing import Any

from tfa_ext.agents.bandit_agents import BANDIT_AGENTS
from tfa_ext.training.bandit_run import train_bandit
from tfa_ext.training.progress import TrainResult
from tfa_ext.training.sac_run import train_sac


def train_by_name(
    env: str, logdir: str | os.PathLike[str], *, agent: str | None = None, **options: Any
) -> TrainResult:
    """What `tfa-ext train` does: `train_bandit` for a bandit agent, and else `train_sac`."""
    agent = agent or ("linucb" if env.startswith("bandit/") else None)
    if agent not in BANDIT_AGENTS:
        return train_sac(env, logdir, agent=agent, **options)
    known = set(inspect.signature(train_bandit).parameters)
    known -= set() if agent == "neural" else {"hidden", "learning_rate"}
    if unused := sorted(set(options) - known):
        raise ValueError(f"--{unused[0].replace('_', '-')} does not apply to {agent}")
    return train_bandit(env, logdir, agent=str(agent), **options)
