"""SAC agents, their losses, networks and diagnostics."""

from tfa_ext.agents.distributions import SquashedNormal
from tfa_ext.agents.factory import make_sac_agent
from tfa_ext.agents.sac_agent import SacAgent

__all__ = ["SacAgent", "SquashedNormal", "make_sac_agent"]
