"""Reads datasets, and says what is in them and what another policy would have earned."""

from tfa_ext.analysis.bandit_logs import BanditLog, bandit_log, read_bandit_log, write_bandit_log
from tfa_ext.analysis.inspection import inspect_dataset, inspect_path
from tfa_ext.analysis.off_policy import Estimate, PolicyValue, estimate_value

__all__ = [
    "BanditLog",
    "Estimate",
    "PolicyValue",
    "bandit_log",
    "estimate_value",
    "inspect_dataset",
    "inspect_path",
    "read_bandit_log",
    "write_bandit_log",
]
