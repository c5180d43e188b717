"""Builds a SAC agent from an environment's specs."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec
from tf_agents.utils import nest_utils

from tfa_ext.agents import action_distributions, masks, networks
from tfa_ext.agents.cql_sac_agent import CqlSacAgent, DiscreteCqlSacAgent
from tfa_ext.agents.discrete_sac_agent import DiscreteSacAgent
from tfa_ext.agents.encoding import ObservationEncoder
from tfa_ext.agents.policies import SeededActorPolicy, new_counter
from tfa_ext.agents.sac_agent import SacAgent
from tfa_ext.utils import rng

PRECISIONS = ("float32", "bfloat16")
_CQL_DEFAULTS = {
    "cql_alpha": 1.0,
    "num_cql_samples": 10,
    "include_critic_entropy_term": False,
    "use_lagrange_cql_alpha": False,
}
_PLAIN_OPTIONS = ("gamma", "n_step_update", "target_entropy", "cql_alpha")
_SPLITTER = "observation_and_action_constraint_splitter"


def make_sac_agent(
    time_step_spec: Any,
    action_spec: Any,
    *,
    hidden: Sequence[int] = (256, 256),
    seed: int | None = None,
    learning_rate: Any = 1e-3,
    precision: str = "float32",
    conservative: bool = False,
    distribution: Any = None,
    **agent_options: Any,
) -> SacAgent:
    """An initialised agent of the right class, with networks and an optimiser that fit the specs.

    Args:
        time_step_spec: Its observation may be any nest of numeric leaves, at any scale.
        action_spec: Any nest of bounded float, simplex and integer leaves.
        hidden: Layer widths of the actor and of each critic.
        seed: Fixes the initial weights, the policy's actions and the update's noise.
        learning_rate: Adam's, for all three losses: a number or a Keras schedule.
        precision: `bfloat16` runs the hidden layers' products in that type.
        conservative: Makes a CQL agent, for learning from a dataset.
        distribution: A class of your own for the actor, as `action_distribution` takes it.
        **agent_options: Other arguments of the agent, such as `gamma` or `n_step_update`.
    """
    time_step_spec, action_spec = tensor_spec.from_spec((time_step_spec, action_spec))
    _check_specs(time_step_spec, action_spec)
    _check_settings(hidden, learning_rate, precision)
    weights_seed = rng.resolve(seed)
    if any(isinstance(kind, str) for kind in tf.nest.flatten(distribution)):
        raise ValueError(f"distribution: SAC needs a class that samples, got {distribution!r}")
    if not conservative and (
        stray := [k for k in _CQL_DEFAULTS if agent_options.get(k) is not None]
    ):
        raise ValueError(f"{stray[0]}: applies only to CQL, a conservative agent")
    observation, cls = time_step_spec.observation, CqlSacAgent if conservative else SacAgent
    splitter = agent_options.get(_SPLITTER) or masks.default_splitter(observation, action_spec)
    if any(spec.dtype.is_integer for spec in tf.nest.flatten(action_spec)):
        cls = DiscreteCqlSacAgent if conservative else DiscreteSacAgent
        observation = masks.ActionMask(observation, action_spec, splitter).network_spec
    elif splitter:
        raise ValueError(f"{_SPLITTER}: a mask needs an integer action, got none")
    encoder = ObservationEncoder(observation, weights_seed)
    layout = (observation, action_spec, encoder, hidden, precision, weights_seed)
    # The legacy class has a fused kernel; the newer one takes ten ops per variable.
    adam = tf.keras.optimizers.legacy.Adam(learning_rate)
    defaults = {
        "actor_network": networks.ActorNetwork(*layout, distribution),
        "critic_network": networks.CriticNetwork(*layout, name="critic_1"),
        "actor_optimizer": adam,
        "critic_optimizer": adam,
        "alpha_optimizer": adam,
        "gamma": 0.99,
        "target_update_tau": 0.005,
        "initial_log_alpha": float(np.log(0.2)),
        "target_entropy": action_distributions.target_entropy(action_spec),
        "debug_summaries": True,
        "train_step_counter": new_counter("train_step"),
        **(_CQL_DEFAULTS if conservative else {}),
        **({_SPLITTER: splitter} if splitter else {}),
    }
    if seed is not None:
        defaults["actor_policy_ctor"] = functools.partial(SeededActorPolicy, seed=seed)
    options = defaults | {k: v for k, v in agent_options.items() if v is not None}
    if isinstance(options["gamma"], numbers.Real) and not 0 <= float(options["gamma"]) <= 1:
        raise ValueError(f"gamma: expected a number from 0 to 1, got {options['gamma']}")
    agent = cls(time_step_spec, action_spec, seed=seed, encoder=encoder, **options)
    agent.initialize()
    arguments = {
        "hidden": list(map(int, hidden)),
        "seed": seed,
        "learning_rate": learning_rate,
        "precision": precision,
        "conservative": conservative,
        **{name: agent_options.pop(name, None) for name in _PLAIN_OPTIONS},
    }
    if distribution is None and not agent_options and all(map(_is_plain, arguments.values())):
        agent.__dict__["made_with"] = arguments  # For a run to store; set past the checkpoint.
    if (
        options["critic_optimizer"]
        is options["actor_optimizer"]
        is options["alpha_optimizer"]
        is adam
    ):
        # A `tf.function` that has to create them traces the whole update twice.
        adam._create_all_weights(agent.trained_variables)
    return agent


def _is_plain(value: Any) -> bool:
    return value is None or isinstance(value, (numbers.Real, str, list))


def _check_specs(time_step_spec: Any, action_spec: Any) -> None:
    reward = time_step_spec.reward
    if tf.nest.is_nested(reward) or reward.shape.rank != 0 or reward.dtype != tf.float32:
        raise ValueError(f"reward: expected one float32 scalar, got {reward}")
    for path, spec in nest_utils.flatten_with_joined_paths({"action": action_spec}):
        if spec.dtype.is_floating and not action_distributions.is_bounded(spec).all():
            low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
            raise ValueError(
                f"{path}: SAC needs finite bounds, got an unbounded action "
                f"({np.min(low)} to {np.max(high)}); give it a minimum and a maximum"
            )
    action_distributions.action_distribution(action_spec)


def _check_settings(hidden: Sequence[int], learning_rate: Any, precision: str) -> None:
    networks.check_widths(hidden)
    if isinstance(learning_rate, numbers.Real) and not 0 < float(learning_rate) < np.inf:
        raise ValueError(f"learning_rate: expected a positive number, got {learning_rate}")
    if precision not in PRECISIONS:
        raise ValueError(f"precision: expected one of {', '.join(PRECISIONS)}, got {precision!r}")
