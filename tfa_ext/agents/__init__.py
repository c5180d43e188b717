"""Agents and policies: SAC with its losses and diagnostics, and stock's bandit agents."""

from tfa_ext.agents.bandit_agents import EpsilonGreedyPolicy, make_bandit_agent
from tfa_ext.agents.distributions import SquashedNormal
from tfa_ext.agents.factory import make_sac_agent
from tfa_ext.agents.policies import RandomPolicy
from tfa_ext.agents.recording_policy import RecordingPolicy
from tfa_ext.agents.sac_agent import SacAgent

__all__ = [
    "EpsilonGreedyPolicy",
    "RandomPolicy",
    "RecordingPolicy",
    "SacAgent",
    "SquashedNormal",
    "make_bandit_agent",
    "make_sac_agent",
]
