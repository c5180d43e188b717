"""Joins an agent to an environment: replay, the training loop, evaluation and run folders."""

from tfa_ext.training.bandit_run import train_bandit
from tfa_ext.training.breeding import EvolveSettings
from tfa_ext.training.collection import collect
from tfa_ext.training.evaluation import Evaluator
from tfa_ext.training.evolution import evolve
from tfa_ext.training.exporting import export_policy, export_run
from tfa_ext.training.hparams import write_hparams
from tfa_ext.training.named_runs import train_by_name
from tfa_ext.training.parallel import executor
from tfa_ext.training.progress import Interrupted, TrainResult
from tfa_ext.training.replay import ReplayBuffer
from tfa_ext.training.run import train
from tfa_ext.training.run_evaluation import Evaluation, evaluate_run
from tfa_ext.training.sac_run import train_sac
from tfa_ext.training.search_spaces import Range
from tfa_ext.training.settings import TrainSettings
from tfa_ext.training.stored_runs import load_agent
from tfa_ext.training.sweeps import Trial, sweep
from tfa_ext.training.threads import tune_threads
from tfa_ext.training.trainer import OfflineTrainer, Trainer

__all__ = [
    "Evaluation",
    "Evaluator",
    "EvolveSettings",
    "Interrupted",
    "OfflineTrainer",
    "Range",
    "ReplayBuffer",
    "TrainResult",
    "TrainSettings",
    "Trainer",
    "Trial",
    "collect",
    "evaluate_run",
    "evolve",
    "executor",
    "export_policy",
    "export_run",
    "load_agent",
    "sweep",
    "train",
    "train_bandit",
    "train_by_name",
    "train_sac",
    "tune_threads",
    "write_hparams",
]
