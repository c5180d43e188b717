"""The agent, the policy and the environment of a run, from its folder."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

from tf_agents.policies import greedy_policy

from tfa_ext import agents, environments
from tfa_ext.environments.loading import READY_MADE
from tfa_ext.training.breeding import EvolveSettings
from tfa_ext.training.run_folder import RunFolder
from tfa_ext.training.trainer import check_environment
from tfa_ext.utils import spec_from_json

_SAC_SETTINGS = (
    *("hidden", "seed", "learning_rate", "gamma", "precision"),
    *("n_step_update", "target_entropy", "conservative", "cql_alpha"),
)
_BANDIT_SETTINGS = ("name", "hidden", "learning_rate")


def load_agent(
    logdir: str | os.PathLike[str], agent: Any = None, *, save: str | int = "last"
) -> Any:
    """The agent as it was at a save point: `"last"`, `"best"` or a number of steps.

    A run describes an agent that `make_sac_agent` built from plain settings. Build any other again,
    and pass it as `agent`. No environment is loaded.
    """
    run = StoredRun(logdir)
    point = run.save_point(save)
    agent = run.new_agent() if agent is None else agent
    point.restore(agent)
    return agent


class StoredRun(RunFolder):
    """Builds what a run's settings describe."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(path)
        self._document = self.read_settings()
        parts = self._document.get("made", {}) | self._document.get("settings", {})
        # The `notes` of `train` may hold anything under these names.
        self.settings: dict[str, Any] = {
            name: part
            for name, part in parts.items()
            if isinstance(part, dict) or name not in ("train", "env", "agent", "evolve")
        }

    @functools.cached_property
    def specs(self) -> tuple[Any, Any]:
        """Of the time step and of the action."""
        specs = spec_from_json(self._document.get("specs", ""))
        return specs["time_step"], specs["action"]

    @property
    def is_bandit(self) -> bool:
        """Whether the agent is one of stock's bandit agents."""
        return "name" in self.settings.get("agent", {})

    @property
    def evolution(self) -> EvolveSettings | None:
        """The settings of a run of `evolve`."""
        return EvolveSettings(**self.settings["evolve"]) if "evolve" in self.settings else None

    @property
    def describes_agent(self) -> bool:
        """Whether `new_agent` can build it."""
        keys = _BANDIT_SETTINGS if self.is_bandit else _SAC_SETTINGS
        return bool(self.evolution) or set(keys) <= set(self.settings.get("agent", {}))

    def new_agent(self, **changes: Any) -> Any:
        """The run's agent, untrained."""
        if self.evolution:
            return self.evolution.new_population(*self.specs)
        if not self.describes_agent:
            raise ValueError(
                f"{self.path} does not describe its agent; "
                "build the agent in Python and call load_agent(logdir, agent)"
            )
        described = self.settings["agent"] | changes
        keys = _BANDIT_SETTINGS if self.is_bandit else _SAC_SETTINGS
        make: Any = agents.make_bandit_agent if self.is_bandit else agents.make_sac_agent
        return make(*self.specs, **{key: described[key] for key in keys})

    def greedy_policy(self, agent: Any) -> Any:
        """The policy that evaluation judges."""
        if self.is_bandit:
            return agents.EpsilonGreedyPolicy(*self.specs, agent.policy, 0.0)
        return greedy_policy.GreedyPolicy(agent.policy)

    def env_options(self, name: str) -> dict[str, Any]:
        """So that a policy meets the problem that it was trained on."""
        stored = dict(self.settings.get("env", {}))
        if stored.pop("name", None) != name or name not in READY_MADE:
            return {}
        return {key: value for key, value in stored.items() if key not in ("num_envs", "dataset")}

    def env_name(self, given: str | None = None) -> str:
        """The caller's environment, or else the run's own if loading it imports nothing."""
        name = given or self.settings.get("env", {}).get("name")
        if not name:
            raise ValueError(f"{self.path} does not name its environment; give one with --env")
        module, separator, _ = name.partition(":")
        if not given and separator and module not in sys.modules:
            raise ValueError(
                f"{self.path} names the module {module!r}, and a stored file may not choose code "
                f"to run; if you trust it, add --env {name}"
            )
        return name

    @contextlib.contextmanager
    def environment(self, agent: Any, rows: int, seed: int, name: str | None) -> Iterator[Any]:
        """A new environment that fits the agent, closed on leaving."""
        name = self.env_name(name)
        env = environments.load(name, batch_size=rows, seed=seed, **self.env_options(name))
        with contextlib.closing(env):
            check_environment(name, env, agent)
            yield env
