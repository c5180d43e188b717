"""Environments: in the graph, or from Gymnasium."""

from tfa_ext.environments.bandit_environment import BanditTFEnvironment
from tfa_ext.environments.checking import check_environment
from tfa_ext.environments.episodic import EpisodicEnvironment
from tfa_ext.environments.loading import load
from tfa_ext.environments.random_environment import RandomTFEnvironment
from tfa_ext.environments.spaces import Simplex, space_to_spec, spec_to_space

__all__ = [
    "BanditTFEnvironment",
    "EpisodicEnvironment",
    "RandomTFEnvironment",
    "Simplex",
    "check_environment",
    "load",
    "space_to_spec",
    "spec_to_space",
]
