"""SAC agents, their losses, networks and diagnostics."""

from tfa_ext import _keras

_keras.require_keras_2()

from tfa_ext.agents.distributions import SquashedNormal  # noqa: E402
from tfa_ext.agents.factory import make_sac_agent  # noqa: E402
from tfa_ext.agents.sac_agent import SacAgent  # noqa: E402

__all__ = ["SacAgent", "SquashedNormal", "make_sac_agent"]
