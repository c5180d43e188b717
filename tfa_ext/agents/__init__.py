"""Agents and policies: SAC with its losses and diagnostics, and stock's bandit agents."""

from tfa_ext.agents.action_distributions import action_distribution
from tfa_ext.agents.bandit_agents import EpsilonGreedyPolicy, make_bandit_agent
from tfa_ext.agents.categorical import MultiCategorical
from tfa_ext.agents.cql_sac_agent import CqlSacAgent, DiscreteCqlSacAgent
from tfa_ext.agents.discrete_sac_agent import DiscreteSacAgent
from tfa_ext.agents.distributions import Product, SquashedNormal
from tfa_ext.agents.factory import make_sac_agent
from tfa_ext.agents.n_step import to_n_step_transition
from tfa_ext.agents.policies import RandomPolicy
from tfa_ext.agents.recording_policy import RecordingPolicy
from tfa_ext.agents.sac_agent import SacAgent

__all__ = [
    "CqlSacAgent",
    "DiscreteCqlSacAgent",
    "DiscreteSacAgent",
    "EpsilonGreedyPolicy",
    "MultiCategorical",
    "Product",
    "RandomPolicy",
    "RecordingPolicy",
    "SacAgent",
    "SquashedNormal",
    "action_distribution",
    "make_bandit_agent",
    "make_sac_agent",
    "to_n_step_transition",
]
