"""Environments, by name or from Gymnasium."""

from tfa_ext.environments.loading import load
from tfa_ext.environments.spaces import space_to_spec, spec_to_space

__all__ = ["load", "space_to_spec", "spec_to_space"]
