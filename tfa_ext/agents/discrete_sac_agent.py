"""SAC for discrete and mixed actions, with exact expectations (Christodoulou, 2019)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec
from tf_agents.trajectories.time_step import TimeStep
from tf_agents.utils import nest_utils

from tfa_ext.agents import (
    action_distributions,
    guard,
    losses,
    masks,
    sampling,
    update_scope,
)
from tfa_ext.agents.discrete_networks import MaskedActor, TableCritic, continuous_part
from tfa_ext.agents.sac_agent import SacAgent

_OTHER_CRITICS = ("critic_network_2", "target_critic_network", "target_critic_network_2")


class DiscreteSacAgent(SacAgent):
    """`SacAgent`, whose losses take the mean over each discrete leaf in place of a sample.

    Args:
        critic_network: Maps an observation to a Q value for each choice, as stock's `QNetwork`
            does. With continuous leaves too, it takes (observation, a tuple of those leaves).
        actor_network: Gives a categorical for each integer leaf.
        observation_and_action_constraint_splitter: Splits an observation, or its spec, into the
            networks' input and a mask that is true or 1 for each legal choice.
        **options: The other arguments of `SacAgent`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Any,
        critic_network: Any,
        actor_network: Any,
        actor_optimizer: Any,
        critic_optimizer: Any,
        alpha_optimizer: Any,
        *,
        observation_and_action_constraint_splitter: masks.Splitter | None = None,
        **options: Any,
    ) -> None:
        time_step_spec, action_spec = tensor_spec.from_spec((time_step_spec, action_spec))
        self._check_action_spec(action_spec)
        mask = masks.ActionMask(
            time_step_spec.observation, action_spec, observation_and_action_constraint_splitter
        )
        for name in _OTHER_CRITICS:
            if options.get(name) is not None:
                options[name] = TableCritic(options[name], mask, action_spec)
        super().__init__(
            time_step_spec,
            action_spec,
            TableCritic(critic_network, mask, action_spec),
            MaskedActor(actor_network, mask, action_spec),
            actor_optimizer,
            critic_optimizer,
            alpha_optimizer,
            **options,
        )
        self.mask = mask
        if (split := observation_and_action_constraint_splitter) is not None:
            # For wrappers such as `EpsilonGreedyPolicy`. The actor does its own splitting.
            self.policy._observation_and_action_constraint_splitter = lambda observation: (
                observation,
                split(observation)[1],
            )
        most = sum(map(action_distributions.uniform_entropy, tf.nest.flatten(action_spec)))
        if isinstance(self._target_entropy, (int, float)) and self._target_entropy > most:
            raise ValueError(
                f"target_entropy: expected at most {most:.4g}, that of a uniform policy, "
                f"got {self._target_entropy}"
            )

    def _actions_and_log_probs(self, time_steps: TimeStep, training: Any = False) -> sampling.Draw:
        """A discrete leaf's action is its probabilities, and its log-probability is their mean."""
        return self._draw(time_steps, training, exact=True)

    def _q_values(
        self, critics: Sequence[Any], time_steps: TimeStep, actions: Any, training: bool = False
    ) -> list[tf.Tensor]:
        tables = self._tables(critics, time_steps, actions, training)
        choices = self.mask.choices(actions)
        return [losses.table_q(table, choices, self.mask.sizes) for table in tables]

    def _policy_value(
        self, critics: Sequence[Any], time_steps: TimeStep, actions: Any
    ) -> tf.Tensor:
        """With one discrete element the smaller critic is taken per choice, as in the paper."""
        if len(self.mask.sizes) > 1:
            return super()._policy_value(critics, time_steps, actions)
        smaller = tf.minimum(*self._tables(critics, time_steps, actions))
        return losses.table_q(smaller, self.mask.choices(actions), self.mask.sizes)

    def _entropy_target(self, time_steps: TimeStep) -> Any:
        """Asks each row for the same share of the entropy that its legal choices allow."""
        most = float(np.log(self.mask.sizes).sum())
        if not self.mask.given or not most:
            return self._target_entropy
        floats = continuous_part(self.action_spec, self.action_spec)
        discrete = self._target_entropy - action_distributions.target_entropy(floats)
        share = tf.clip_by_value(tf.cast(discrete, tf.float32) / most, 0.0, 1.0)
        return self._target_entropy - share * self.mask.lost_entropy(time_steps.observation)

    def _batch_checks(self, transition: Any, weights: Any) -> list[guard.Check]:
        checks = super()._batch_checks(transition, weights)
        now, policy_steps, then = transition
        leaves = nest_utils.flatten_with_joined_paths({"action": self.action_spec})
        for (path, spec), leaf in zip(leaves, tf.nest.flatten(policy_steps.action), strict=True):
            if spec.dtype.is_integer:
                within = tf.reduce_all((leaf >= spec.minimum) & (leaf <= spec.maximum))
                checks.append(guard.holds(within, f"the {path} of the batch is out of bounds"))
        if self.mask.given:
            unused = now.is_last() | tf.equal(then.discount, 0)
            fine = self.mask.allows_a_choice(now.observation, now.is_last())
            fine &= self.mask.allows_a_choice(then.observation, unused)
            checks.append(guard.holds(fine, masks.EMPTY))
        return checks

    def _tables(
        self, critics: Sequence[Any], time_steps: TimeStep, actions: Any, training: bool = False
    ) -> list[tf.Tensor]:
        """Without continuous leaves, one pass of a critic serves every loss."""
        key = (time_steps.observation, continuous_part(actions, self.action_spec))
        run = super()._q_values
        return [
            update_scope.once((c, key), lambda c=c: run([c], time_steps, actions, training)[0])  # type: ignore[misc]
            for c in critics
        ]

    def _check_action_spec(self, action_spec: Any) -> None:
        action_distributions.action_distribution(action_spec)
        if not any(spec.dtype.is_integer for spec in tf.nest.flatten(action_spec)):
            raise ValueError("action: expected an integer leaf, got none; use SacAgent")

    def _get_default_target_entropy(self, action_spec: Any) -> float:
        return action_distributions.target_entropy(action_spec)
