"""Builds a SAC agent from an environment's specs."""

import functools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec
from tf_agents.utils import nest_utils

from tfa_ext.agents import networks
from tfa_ext.agents.distributions import center_and_radius
from tfa_ext.agents.encoding import ObservationEncoder
from tfa_ext.agents.policies import SeededActorPolicy, new_counter
from tfa_ext.agents.sac_agent import SacAgent
from tfa_ext.utils import rng

PRECISIONS = ("float32", "bfloat16")
MAX_LAYER_WIDTH = 16_384
# Gymnasium users often write the largest float where they mean no bound.
_LARGEST_BOUND = 1e18


def make_sac_agent(
    time_step_spec: Any,
    action_spec: Any,
    *,
    hidden: Sequence[int] = (256, 256),
    seed: int | None = None,
    learning_rate: Any = 1e-3,
    precision: str = "float32",
    **agent_options: Any,
) -> SacAgent:
    """An initialised agent with networks and an optimiser that fit the specs.

    Args:
        time_step_spec: Its observation may be any nest of numeric leaves, at any scale.
        action_spec: Any nest of bounded float leaves.
        hidden: Layer widths of the actor and of each critic.
        seed: Fixes the initial weights, the policy's actions and the update's noise.
        learning_rate: Adam's, for all three losses: a number or a Keras schedule.
        precision: `bfloat16` runs the hidden layers' products in that type.
        **agent_options: Other arguments of `SacAgent`, such as `gamma` or `target_entropy`.
    """
    time_step_spec, action_spec = tensor_spec.from_spec((time_step_spec, action_spec))
    _check_specs(time_step_spec, action_spec)
    _check_settings(hidden, learning_rate, precision)
    weights_seed = rng.resolve(seed)
    encoder = ObservationEncoder(time_step_spec.observation)
    layout = (time_step_spec.observation, action_spec, encoder, hidden, precision, weights_seed)
    # The legacy class has a fused kernel; the newer one takes ten ops per variable.
    adam = tf.keras.optimizers.legacy.Adam(learning_rate)
    defaults = {
        "actor_network": networks.ActorNetwork(*layout),
        "critic_network": networks.CriticNetwork(*layout, name="critic_1"),
        "actor_optimizer": adam,
        "critic_optimizer": adam,
        "alpha_optimizer": adam,
        "gamma": 0.99,
        "target_update_tau": 0.005,
        "initial_log_alpha": float(np.log(0.2)),
        "target_entropy": _target_entropy(action_spec),
        "debug_summaries": True,
        "train_step_counter": new_counter("train_step"),
    }
    if seed is not None:
        defaults["actor_policy_ctor"] = functools.partial(SeededActorPolicy, seed=seed)
    options = defaults | {k: v for k, v in agent_options.items() if v is not None}
    if isinstance(options["gamma"], numbers.Real) and not 0 <= float(options["gamma"]) <= 1:
        raise ValueError(f"gamma: expected a number from 0 to 1, got {options['gamma']}")
    agent = SacAgent(time_step_spec, action_spec, seed=seed, normalizer=encoder, **options)
    agent.initialize()
    if (
        options["critic_optimizer"]
        is options["actor_optimizer"]
        is options["alpha_optimizer"]
        is adam
    ):
        # A `tf.function` that has to create them traces the whole update twice.
        adam._create_all_weights(agent.trained_variables)
    return agent


def _target_entropy(action_spec: Any) -> float:
    """-1 per element, as in the paper, shifted so that it means the same for any bounds."""
    radii = np.concatenate([center_and_radius(s)[1].ravel() for s in tf.nest.flatten(action_spec)])
    return float(np.sum(np.log(np.where(radii > 0, radii, 1.0)) - 1))


def _check_specs(time_step_spec: Any, action_spec: Any) -> None:
    reward = time_step_spec.reward
    if tf.nest.is_nested(reward) or reward.shape.rank != 0 or reward.dtype != tf.float32:
        raise ValueError(f"reward: expected one float32 scalar, got {reward}")
    leaves = nest_utils.flatten_with_joined_paths({"action": action_spec})
    if not leaves:
        raise ValueError("action: expected at least one leaf, got none")
    for path, spec in leaves:
        if not spec.dtype.is_floating or not spec.shape.num_elements():
            raise ValueError(
                f"{path}: SAC needs continuous actions of a fixed shape, "
                f"got {spec.dtype.name} {spec.shape}"
            )
        low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
        if not np.all((np.abs(low) < _LARGEST_BOUND) & (np.abs(high) < _LARGEST_BOUND)):
            raise ValueError(
                f"{path}: SAC needs finite bounds, got an unbounded action "
                f"({np.min(low)} to {np.max(high)}); give it a minimum and a maximum"
            )


def _check_settings(hidden: Sequence[int], learning_rate: Any, precision: str) -> None:
    if not isinstance(hidden, Sequence) or not all(
        isinstance(n, numbers.Integral) and 0 < int(n) <= MAX_LAYER_WIDTH for n in hidden
    ):
        raise ValueError(
            f"hidden: expected layer widths from 1 to {MAX_LAYER_WIDTH}, got {hidden!r}"
        )
    if isinstance(learning_rate, numbers.Real) and not 0 < float(learning_rate) < np.inf:
        raise ValueError(f"learning_rate: expected a positive number, got {learning_rate}")
    if precision not in PRECISIONS:
        raise ValueError(f"precision: expected one of {', '.join(PRECISIONS)}, got {precision!r}")
