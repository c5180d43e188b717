"""SAC agents, their losses, networks and diagnostics."""

from tfa_ext.agents.distributions import SquashedNormal
from tfa_ext.agents.factory import make_sac_agent
from tfa_ext.agents.policies import RandomPolicy
from tfa_ext.agents.recording_policy import RecordingPolicy
from tfa_ext.agents.sac_agent import SacAgent

__all__ = ["RandomPolicy", "RecordingPolicy", "SacAgent", "SquashedNormal", "make_sac_agent"]
