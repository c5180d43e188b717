"""Reads runs and datasets: figures, findings, and what another policy would have earned."""

from tfa_ext.analysis.bandit_logs import BanditLog, bandit_log, read_bandit_log, write_bandit_log
from tfa_ext.analysis.curves import read_curves
from tfa_ext.analysis.experience import Experience, play
from tfa_ext.analysis.figures import (
    plot_action_histograms,
    plot_action_maps,
    plot_critic_estimates,
    plot_divergences,
    plot_learning_curves,
)
from tfa_ext.analysis.findings import Finding, find_problems
from tfa_ext.analysis.inspection import inspect_dataset, inspect_path
from tfa_ext.analysis.off_policy import Estimate, PolicyValue, estimate_value
from tfa_ext.analysis.report import write_report

__all__ = [
    "BanditLog",
    "Estimate",
    "Experience",
    "Finding",
    "PolicyValue",
    "bandit_log",
    "estimate_value",
    "find_problems",
    "inspect_dataset",
    "inspect_path",
    "play",
    "plot_action_histograms",
    "plot_action_maps",
    "plot_critic_estimates",
    "plot_divergences",
    "plot_learning_curves",
    "read_bandit_log",
    "read_curves",
    "write_bandit_log",
    "write_report",
]
