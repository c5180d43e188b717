"""The agent of a finished run, from its folder."""

import os
from typing import Any

from tfa_ext import agents
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.utils import spec_from_json

_SAC_SETTINGS = ("hidden", "seed", "learning_rate", "gamma", "precision")
_SAC_VARIANTS = ("n_step_update", "target_entropy", "conservative", "cql_alpha")
_BANDIT_SETTINGS = ("name", "hidden", "learning_rate")


def load_agent(logdir: str | os.PathLike[str], agent: Any = None) -> Any:
    """The agent with its final weights. No environment is loaded.

    A run of `tfa-ext train`, `train_sac` or `train_bandit` describes its agent. For a run of
    `train`, build the same agent again and pass it as `agent`.
    """
    run = RunFolder(logdir)
    document = run.read_settings()
    if agent is None:
        try:
            specs, described = spec_from_json(document["specs"]), document["settings"]["agent"]
            is_bandit = "name" in described
            options = {
                key: described[key] for key in (_BANDIT_SETTINGS if is_bandit else _SAC_SETTINGS)
            }
        except KeyError as error:
            raise ValueError(
                f"{run.path} does not describe its agent (no {error} in the settings); "
                "build the agent and call load_agent(logdir, agent)"
            ) from error
        options |= {key: described[key] for key in _SAC_VARIANTS if key in described}
        make: Any = agents.make_bandit_agent if is_bandit else agents.make_sac_agent
        agent = make(specs["time_step"], specs["action"], **options)
    run.restore(agent)
    return agent
