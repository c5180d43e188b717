"""Trains an off-policy agent on an environment or a dataset."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

from tf_agents.policies import greedy_policy

from tfa_ext.training.evaluation import Evaluator
from tfa_ext.training.progress import TrainResult, run_to_end
from tfa_ext.training.settings import TrainSettings
from tfa_ext.training.trainer import OfflineTrainer, Trainer, check_environment


def train(
    agent: Any,
    env: Any = None,
    *,
    dataset: Any = None,
    eval_env: Any = None,
    logdir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: bool = False,
    notes: Mapping[str, Any] | None = None,
    **settings: Any,
) -> TrainResult:
    """Trains `agent` on `env` or on `dataset`, and returns how it went.

    Args:
        agent: An initialised off-policy agent.
        env: Any `TFEnvironment` with the agent's specs.
        dataset: In place of `env`, recorded steps to learn from. `steps` then counts updates.
        eval_env: A separate environment for greedy evaluation.
        logdir: A folder for the settings, the TensorBoard events and the save points.
        resume: Goes on from a run in `logdir`, which is otherwise refused. Build the same agent:
            only the settings and `notes` are compared.
        progress: Shows a progress bar on standard error.
        notes: Further settings to store with the run and show in HParams.
        **settings: The fields of `TrainSettings`.

    Raises:
        Interrupted: On Ctrl-C, after saving.
    """
    config = TrainSettings(**settings)
    if (env is None) == (dataset is None):
        raise ValueError("expected either an env or a dataset to train on")
    evaluator = None
    if eval_env is not None:
        if eval_env is env:
            raise ValueError("eval_env: expected a separate environment, got the training one")
        check_environment("eval_env", eval_env, agent)
        evaluator = Evaluator(greedy_policy.GreedyPolicy(agent.policy), eval_env)
    stored = {"train": dataclasses.asdict(config), **(notes or {})}
    trainer = OfflineTrainer(agent, dataset, config) if env is None else Trainer(agent, env, config)
    # Apart from the settings, which must stay the same for a resume.
    made = {
        "agent": getattr(agent, "made_with", {}),
        # From its own attributes, since a wrapper passes others on to the environment inside it.
        "env": {"name": getattr(eval_env or env, "__dict__", {}).get("loaded_by_name")},
    }
    return run_to_end(
        trainer,
        agent,
        evaluator,
        config,
        stored,
        logdir,
        progress=progress,
        resume=resume,
        made=made,
    )
