"""Reads datasets and runs, and says what is in them."""

from tfa_ext.analysis.inspection import inspect_dataset

__all__ = ["inspect_dataset"]
