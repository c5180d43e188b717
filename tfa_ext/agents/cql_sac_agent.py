"""Conservative Q-learning (Kumar et al., 2020): SAC that learns from recorded data alone."""

import functools
import math
from typing import Any

import tensorflow as tf
from tf_agents.agents.cql import cql_sac_agent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories.time_step import TimeStep
from tf_agents.utils import common

from tfa_ext.agents import (
    boundaries,
    categorical,
    diagnostics,
    guard,
    losses,
    masks,
    sampling,
    update_scope,
)
from tfa_ext.agents.action_distributions import uniform_entropy
from tfa_ext.agents.discrete_networks import continuous_part
from tfa_ext.agents.discrete_sac_agent import DiscreteSacAgent
from tfa_ext.agents.objectives import Objective, replica_share, show_stock_arguments
from tfa_ext.agents.sac_agent import SacAgent
from tfa_ext.utils import autograph, nests, rng
from tfa_ext.utils.simplex import is_simplex

_TINY = 1e-6


class CqlSacAgent(SacAgent, cql_sac_agent.CqlSacAgent):
    """Takes the arguments of stock's `CqlSacAgent`, and the keywords of our `SacAgent`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self._num_cql_samples < 1:
            raise ValueError(f"num_cql_samples: expected 1 or more, got {self._num_cql_samples}")
        alpha = tf.get_static_value(self._get_cql_alpha())
        if alpha is not None and not 0 <= alpha < math.inf:
            raise ValueError(f"cql_alpha: expected a number from 0, got {alpha}")
        if self._seed is None:
            self._seed = self._action_seed_stream.original_seed
        self._penalty_seed = rng.resolve(self._seed)

    @autograph.as_is
    def cql_loss(
        self, time_steps: TimeStep, actions: Any, weights: Any = None, training: bool = False
    ) -> tf.Tensor:
        """How far the critics' soft maximum over all actions lies above the recorded action."""
        valid = boundaries.validity(time_steps.step_type)
        recorded = self._q_values(self._critics, time_steps, actions, training)
        maxima = self._soft_maxima(time_steps, actions)
        per_step = losses.conservative_penalty(maxima, recorded)
        self._debug(lambda: diagnostics.penalty_readings(per_step, valid.mask))
        return replica_share(losses.average(per_step, weights, *valid))

    @autograph.as_is
    def actor_loss(  # type: ignore[override]
        self, time_steps: TimeStep, actions: Any, weights: Any = None, training: Any = True
    ) -> tf.Tensor:
        """SAC's, but for `num_bc_steps` the recorded action's log-probability stands in for Q."""

        def value(draw: Any) -> tf.Tensor:
            q = self._policy_value(self._critics, time_steps, draw[0])
            if not self._num_bc_steps:
                return q
            distributions = [leaf.distribution for leaf in draw.leaves]
            specs = tf.nest.flatten(self.action_spec)
            # A share of exactly 0 has no density.
            leaves = [
                (leaf + _TINY) / (1 + _TINY * spec.shape[-1]) if is_simplex(spec) else leaf
                for leaf, spec in zip(tf.nest.flatten(actions), specs, strict=True)
            ]
            cloned = tf.cast(common.log_probability(distributions, leaves, specs), tf.float32)
            return tf.where(self.train_step_counter < self._num_bc_steps, cloned, q)

        return self._soft_value_loss(time_steps, weights, training, value)

    @property
    def _backup_alpha(self) -> Any:
        return super()._backup_alpha if self._include_critic_entropy_term else 0.0

    def _soft_maxima(self, time_steps: TimeStep, actions: Any) -> list[tf.Tensor]:
        """Each critic's log-sum-exp over actions, by importance sampling.

        Its gradient is the mean of Q's under the softmax of the candidates. One candidate drawn
        from that softmax estimates it without bias, so the others need no backward pass.
        """
        seed, count = self._noise_seed(), self._num_cql_samples
        from_policy, log_pi = self._draw(time_steps, False, samples=count)
        legal, log_volume = self._action_set(time_steps)
        outer = [count, *nests.leading_shape(time_steps.step_type)]
        candidates, log_density = tf.nest.map_structure(
            lambda *both: tf.stop_gradient(tf.concat(both, 0)),
            (from_policy, log_pi),
            (sampling.uniform(self.action_spec, outer, seed, legal), tf.zeros(outer) - log_volume),
        )
        unstacked = [tf.unstack(leaf, 2 * count) for leaf in tf.nest.flatten(candidates)]
        # A call per candidate keeps each product in the cache, and encodes the observation once.
        rows = [
            self._q_values(self._critics, time_steps, tf.nest.pack_sequence_as(candidates, leaves))
            for leaves in map(list, zip(*unstacked, strict=True))
        ]
        maxima = []
        for index, critic in enumerate(self._critics):
            qs = tf.stop_gradient(tf.stack([row[index] for row in rows]))
            maximum, logits = losses.soft_maximum(qs, log_density, self._softmax_temperature)
            drawn = sampling.pick(candidates, logits, self._noise_seed())
            (q,) = self._q_values([critic], time_steps, drawn)
            maxima.append(maximum + (q - tf.stop_gradient(q)))
        return maxima

    def _action_set(self, time_steps: TimeStep) -> tuple[Any, Any]:
        """Each leaf's mask, and the logarithm of the volume of the legal actions."""
        return None, sum(map(uniform_entropy, tf.nest.flatten(self.action_spec)))

    def _noise_seed(self) -> rng.Seed:
        replica = tf.distribute.get_replica_context()
        step = tf.cast(self.train_step_counter, tf.int64) * replica.num_replicas_in_sync
        step += tf.cast(replica.replica_id_in_sync_group, tf.int64)
        return rng.seed_at(self._penalty_seed, step).fold(update_scope.count_draw())

    def _objectives(self, transition: Any, weights: Any, training: bool) -> dict[str, Objective]:
        time_steps, policy_steps, outcomes = transition
        if tf.is_tensor(self._reward_noise_variance) or self._reward_noise_variance:
            noise = self._noise_seed().normal(nests.leading_shape(time_steps.step_type))
            reward = outcomes.reward + self._reward_noise_variance * noise
            transition = transition._replace(next_time_step=outcomes._replace(reward=reward))
        objectives = super()._objectives(transition, weights, training)
        batch = {"actions": policy_steps.action, "weights": weights, "training": training}
        td_loss, terms = objectives["critic"].loss, update_scope.terms()

        def critic_loss() -> tf.Tensor:
            terms["critic_loss"] = td_loss()
            terms["cql_loss"] = autograph.user_code(self.cql_loss)(time_steps, **batch)
            terms["cql_alpha"] = tf.cast(self._get_cql_alpha(), tf.float32)
            penalty = terms["cql_alpha"] * terms["cql_loss"]
            return penalty if self._bc_debug_mode else terms["critic_loss"] + penalty

        actor_loss = functools.partial(autograph.user_code(self.actor_loss), time_steps, **batch)
        objectives["critic"] = objectives["critic"]._replace(loss=critic_loss)
        objectives["actor"] = objectives["actor"]._replace(
            loss=lambda: self._actor_loss_weight * actor_loss()
        )
        if self._use_lagrange_cql_alpha:
            budget = replica_share(tf.cast(self._cql_tau, tf.float32))
            objectives["cql_alpha"] = Objective(
                lambda: self._get_cql_alpha() * (budget - terms["cql_loss"]),
                [self._log_cql_alpha],
                self._cql_alpha_optimizer,
            )
        return objectives

    def _loss_info(self, values: dict[str, tf.Tensor]) -> LossInfo:
        extra = cql_sac_agent.CqlSacLossInfo(
            actor_loss=values["actor"],
            alpha_loss=values["alpha"],
            cql_alpha_loss=values.get("cql_alpha", tf.constant(0.0)),
            **update_scope.terms(),
        )
        self._report(lambda: diagnostics.loss_readings(extra))
        return LossInfo(values["critic"] + values["actor"] + values["alpha"], extra)


class DiscreteCqlSacAgent(DiscreteSacAgent, CqlSacAgent):
    """`DiscreteSacAgent` with the penalty. It takes the arguments of `CqlSacAgent` by keyword."""

    def _soft_maxima(self, time_steps: TimeStep, actions: Any) -> list[tf.Tensor]:
        """Exact for a single discrete element."""
        if len(self.mask.sizes) > 1 or continuous_part(actions, self.action_spec):
            return super()._soft_maxima(time_steps, actions)
        legal = self.mask.legal(time_steps.observation) if self.mask.given else True
        excluded = tf.where(legal, 0.0, -categorical.IMPOSSIBLE)
        return [
            losses.soft_maximum(table, excluded, self._softmax_temperature, axis=-1)[0]
            for table in self._tables(self._critics, time_steps, actions)
        ]

    def _batch_checks(self, transition: Any, weights: Any) -> list[guard.Check]:
        """The penalty would raise the Q value of a masked action without end."""
        checks, (now, acted, _) = super()._batch_checks(transition, weights), transition
        if self.mask.given:
            legal = self.mask.allows(now.observation, acted.action, now.is_last())
            checks.append(guard.holds(legal, masks.FORBIDDEN))
        return checks

    def _action_set(self, time_steps: TimeStep) -> tuple[Any, Any]:
        _, log_volume = super()._action_set(time_steps)
        observation = time_steps.observation
        return self.mask.by_leaf(observation), log_volume - self.mask.lost_entropy(observation)


show_stock_arguments(CqlSacAgent, cql_sac_agent.CqlSacAgent, SacAgent)
