"""Soft Actor-Critic: stock's agent with a guarded, faster update that explains itself."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.agents.sac import sac_agent
from tf_agents.agents.tf_agent import LossInfo
from tf_agents.trajectories.time_step import TimeStep
from tf_agents.utils import common, eager_utils, nest_utils

from tfa_ext.agents import (
    boundaries,
    diagnostics,
    guard,
    losses,
    n_step,
    networks,
    optimizers,
    sampling,
    summaries,
    target_updates,
    update_scope,
    xla_summaries,
)
from tfa_ext.agents.objectives import Objective, replica_share, show_stock_arguments, unique
from tfa_ext.utils import autograph, xla


class SacAgent(sac_agent.SacAgent):
    """Takes the arguments of stock's `SacAgent`, and three more by keyword.

    Args:
        seed: Makes the update's noise a function of this seed and `train_step_counter`.
        n_step_update: The number of rewards in a TD target. `train` then takes one more step.
        encoder: A `tf.Module` that the networks share. Only the critics' loss trains it, and its
            `update(observations)` is called with each accepted batch.
    """

    def __init__(
        self,
        *args: Any,
        seed: int | None = None,
        n_step_update: int = 1,
        encoder: Any = None,
        **kwargs: Any,
    ) -> None:
        # Only what the caller gave is passed on, so gin bindings for stock's class still apply.
        super().__init__(*args, **kwargs)
        if n_step_update not in range(1, n_step.MAX_STEPS + 1):
            raise ValueError(
                f"n_step_update: expected 1 to {n_step.MAX_STEPS} steps, got {n_step_update!r}"
            )
        self.n_step_update = int(n_step_update)
        if n_step_update > 1:
            if self.train_sequence_length is None:
                raise ValueError("n_step_update: a recurrent critic takes only 1")
            self._train_sequence_length = self.n_step_update + 1
        self._seed = seed
        self._encoder = encoder
        self._relay = xla.Relay()

    @property
    def gamma(self) -> Any:
        """The discount per step."""
        return self._gamma

    @autograph.as_is
    def critic_loss(
        self,
        time_steps: TimeStep,
        actions: Any,
        next_time_steps: TimeStep,
        td_errors_loss_fn: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
        gamma: Any = 1.0,
        reward_scale_factor: Any = 1.0,
        weights: Any = None,
        training: bool = False,
    ) -> tf.Tensor:
        """Both critics' error against the soft Bellman backup."""
        nest_utils.assert_same_structure(actions, self.action_spec)
        valid = boundaries.validity(time_steps.step_type)
        next_actions, next_log_pi = self._actions_and_log_probs(next_time_steps, training=False)
        rewards = reward_scale_factor * next_time_steps.reward
        td_targets = losses.td_targets(
            rewards,
            gamma * next_time_steps.discount,
            self._policy_value(self._target_critics, next_time_steps, next_actions),
            next_log_pi,
            self._backup_alpha,
        )
        qs = self._q_values(self._critics, time_steps, actions, training)
        per_step = losses.critic_loss(
            td_targets, qs, autograph.user_code(td_errors_loss_fn), valid.mask
        )
        self._debug(lambda: diagnostics.critic_readings(td_targets, qs, valid.mask))
        self._debug(lambda: diagnostics.reward_readings(rewards, gamma, valid.mask))
        return replica_share(losses.average(per_step, weights, *valid), self._critics)

    @autograph.as_is
    def actor_loss(
        self, time_steps: TimeStep, weights: Any = None, training: bool | None = True
    ) -> tf.Tensor:
        """The negated soft value of the policy's own actions."""
        return self._soft_value_loss(
            time_steps,
            weights,
            training,
            lambda draw: self._policy_value(self._critics, time_steps, draw[0]),
        )

    @autograph.as_is
    def alpha_loss(
        self, time_steps: TimeStep, weights: Any = None, training: bool = False
    ) -> tf.Tensor:
        """The temperature's loss. Within an update it reuses the actor's sample."""
        valid = boundaries.validity(time_steps.step_type)
        log_alpha = tf.convert_to_tensor(self._log_alpha)
        target = self._entropy_target(time_steps)
        _, log_pi = update_scope.once(
            (self, time_steps), lambda: self._actions_and_log_probs(time_steps, training=False)
        )
        surplus = losses.entropy_surplus(log_pi, target)
        per_step = losses.alpha_loss(log_alpha, surplus, self._use_log_alpha_in_alpha_loss)
        loss = replica_share(losses.average(per_step, weights, *valid))
        self._debug(
            lambda: diagnostics.alpha_readings(loss, log_alpha, surplus, target, valid.mask)
        )
        return loss

    @property
    def trained_variables(self) -> list[tf.Variable]:
        """What the optimisers change: unlike `trainable_variables`, no target network."""
        owners = (*self._critics, self._actor_network)
        return unique(
            [*(v for owner in owners for v in owner.trainable_variables), self._log_alpha]
        )

    def assess(self, time_steps: TimeStep, actions: Any) -> tuple[tf.Tensor, ...]:
        """Each step's smaller Q value, and its reward and entropy bonus as Q counts them."""
        state = self.policy.get_initial_state(tf.shape(time_steps.step_type)[0])
        distributions = self.policy.distribution(time_steps, state).action
        log_pi = tf.cast(
            common.log_probability(distributions, actions, self.action_spec), tf.float32
        )
        return (
            tf.minimum(*self._q_values(self._critics, time_steps, actions)),
            self._reward_scale_factor * time_steps.reward,
            -self._backup_alpha * log_pi / self.n_step_update,
        )

    def flush(self) -> None:
        """Writes the summaries and raises the error of the last XLA-compiled call to `train`.

        XLA can do neither, so they otherwise wait until the compiled function is called again.
        """
        self._relay.deliver()

    def prefers_xla(self, batch_size: int) -> bool:
        """Whether `train` is known to compile, and to be faster for it."""
        return networks.xla_is_faster([self._actor_network, *self._critics], batch_size)

    @autograph.as_is
    def _train(self, experience: Any, weights: Any) -> LossInfo:
        """Takes all gradients at the current weights, checks them, then applies all or none."""
        recording, step = summaries.recording(), self.train_step_counter.read_value()
        # A forward pass moves these at once: batch normalisation's averages, for example.
        before = [(v, v.read_value()) for v in self._forward_pass_state()]
        with update_scope.enter() as scope:
            transition = self._clean_transition(experience)
            objectives = self._objectives(transition, weights, training=True)
            values, gradients = {}, {}
            for name, objective in objectives.items():
                values[name], gradients[name] = objective.evaluate(name)
            norms = {n: guard.half_squared_norm([g for g, _ in p]) for n, p in gradients.items()}
            valid = boundaries.validity(transition.time_step.step_type)

            def apply() -> None:
                self._optimize([(o.optimizer, gradients[name]) for name, o in objectives.items()])
                if self._encoder is not None:
                    self._encoder.update(transition.time_step.observation)
                self._update_target()

            def restore() -> None:
                for variable, value in before:
                    variable.assign(value)

            checks = self._batch_checks(transition, weights)
            for name in objectives:
                checks += [
                    guard.finite(f"the {name} loss", values[name]),
                    guard.finite(f"the {name} gradient", norms[name]),
                ]
            fault = guard.first_fault(checks)
            finite = fault >= len(checks)
            info = self._loss_info(values)
            self._debug(lambda: diagnostics.gradient_norm_readings(norms))
            if self._summarize_grads_and_vars:
                pairs = [pair for group in gradients.values() for pair in group]
                self._report(lambda: diagnostics.variable_readings(pairs))
            guard.on_all_replicas(finite & (valid.share > 0), apply, restore)
        counted = self.train_step_counter.assign_add(tf.cast(finite, step.dtype))
        if recording is not None:
            self._publish(recording, scope.reports, step)
        with tf.control_dependencies([counted]):
            self._relay.raise_on(fault, guard.messages(checks))
        return info._replace(loss=tf.where(finite, info.loss, np.nan)) if xla.in_xla() else info

    @autograph.as_is
    def _loss(self, experience: Any, weights: Any = None, training: bool = False) -> LossInfo:
        with update_scope.enter() as scope:
            transition = self._clean_transition(experience)
            objectives = self._objectives(transition, weights, training)
            info = self._loss_info({name: o.loss() for name, o in objectives.items()})
        for report in scope.reports:
            self._report(report)
        tf.debugging.check_numerics(info.loss, "SAC loss is not finite")
        return info

    def _soft_value_loss(
        self, time_steps: TimeStep, weights: Any, training: Any, value: Callable[[Any], tf.Tensor]
    ) -> tf.Tensor:
        valid = boundaries.validity(time_steps.step_type)
        draw = self._actions_and_log_probs(time_steps, training=training)
        update_scope.once((self, time_steps), lambda: draw)  # For `alpha_loss`.
        q = value(draw)
        per_step = losses.actor_loss(q, draw[1], tf.exp(self._log_alpha))
        actors = [self._actor_network] if self._actor_network else []
        loss = replica_share(losses.average(per_step, weights, *valid), actors)
        self._debug(lambda: diagnostics.actor_readings(loss, draw, q, self.action_spec, valid.mask))
        return loss

    def _q_values(
        self, critics: Sequence[Any], time_steps: TimeStep, actions: Any, training: bool = False
    ) -> list[tf.Tensor]:
        def compute() -> list[tf.Tensor]:
            inputs, step_type = (time_steps.observation, actions), time_steps.step_type
            outputs = [c(inputs, step_type=step_type, training=training)[0] for c in critics]
            return [tf.cast(q, tf.float32) for q in outputs]

        return update_scope.once((critics, time_steps, actions, training), compute)

    def _policy_value(
        self, critics: Sequence[Any], time_steps: TimeStep, actions: Any
    ) -> tf.Tensor:
        return tf.minimum(*self._q_values(critics, time_steps, actions))

    def _entropy_target(self, time_steps: TimeStep) -> Any:
        return self._target_entropy

    @property
    def _backup_alpha(self) -> Any:
        return tf.exp(self._log_alpha)

    def _batch_checks(self, transition: Any, weights: Any) -> list[guard.Check]:
        return guard.batch_checks(transition, weights)

    def _clean_transition(self, experience: Any) -> Any:
        if self.n_step_update > 1 and hasattr(experience, "next_step_type"):
            if experience.step_type.shape[1:] != [self.train_sequence_length]:
                raise ValueError(
                    f"experience: expected [batch, {self.train_sequence_length}] steps, "
                    f"got {experience.step_type.shape}"
                )
            experience = n_step.to_n_step_transition(experience, self._gamma)
        transition = self._as_transition(boundaries.label_resets(experience))
        return boundaries.without_boundary_data(transition)

    def _objectives(self, transition: Any, weights: Any, training: bool) -> dict[str, Objective]:
        time_steps, policy_steps, next_time_steps = transition
        critic_loss = functools.partial(
            autograph.user_code(self.critic_loss),
            time_steps,
            policy_steps.action,
            next_time_steps,
            td_errors_loss_fn=self._td_errors_loss_fn,
            gamma=self._gamma,
            reward_scale_factor=self._reward_scale_factor,
        )
        actor_loss, alpha_loss = map(autograph.user_code, (self.actor_loss, self.alpha_loss))
        options = {"weights": weights, "training": training}
        shared = list(self._encoder.trainable_variables) if self._encoder else []
        actor_variables = self._actor_network.trainable_variables if self._actor_network else []
        return {
            "critic": Objective(
                lambda: self._critic_loss_weight * critic_loss(**options),
                unique(
                    [v for critic in self._critics for v in critic.trainable_variables] + shared
                ),
                self._critic_optimizer,
            ),
            "actor": Objective(
                lambda: self._actor_loss_weight * actor_loss(time_steps, **options),
                [v for v in actor_variables if all(v is not other for other in shared)],
                self._actor_optimizer,
            ),
            "alpha": Objective(
                lambda: self._alpha_loss_weight * alpha_loss(time_steps, **options),
                [self._log_alpha],
                self._alpha_optimizer,
            ),
        }

    def _loss_info(self, values: dict[str, tf.Tensor]) -> LossInfo:
        extra = sac_agent.SacLossInfo(**{f"{name}_loss": value for name, value in values.items()})
        self._report(lambda: diagnostics.loss_readings(extra))
        return LossInfo(loss=tf.add_n(list(extra)), extra=extra)

    def _optimize(self, updates: Sequence[tuple[Any, list[tuple[Any, tf.Variable]]]]) -> None:
        # One call per optimiser: a Keras optimiser accepts only the variables of its first call.
        for optimizer in unique([optimizer for optimizer, _ in updates]):
            pairs = [pair for owner, group in updates if owner is optimizer for pair in group]
            self._apply_gradients([g for g, _ in pairs], [v for _, v in pairs], optimizer)

    def _apply_gradients(self, gradients: Any, variables: Any, optimizer: Any) -> None:
        pairs = list(zip(gradients, variables, strict=True))
        if self._gradient_clipping is not None:
            pairs = eager_utils.clip_gradient_norms(pairs, self._gradient_clipping)
        optimizers.apply_gradients(optimizer, pairs)

    def _actions_and_log_probs(self, time_steps: TimeStep, training: Any = False) -> sampling.Draw:
        return self._draw(time_steps, training)

    def _draw(self, time_steps: TimeStep, training: Any, **options: Any) -> sampling.Draw:
        nest_utils.assert_same_structure(time_steps, self.time_step_spec)
        policy = self._train_policy if training else self.policy
        batch_size = nest_utils.get_outer_shape(time_steps, self.time_step_spec)[0]
        step = policy.distribution(time_steps, policy_state=policy.get_initial_state(batch_size))
        stream = update_scope.count_draw()
        return sampling.draw(
            step.action, self.action_spec, self._seed, self.train_step_counter, stream, **options
        )

    def _debug(self, report: summaries.Report) -> None:
        if self._debug_summaries:
            self._report(report)

    def _report(self, report: summaries.Report) -> None:
        if (scope := update_scope.current()) is not None:
            scope.reports.append(report)
        elif (recording := summaries.recording()) is not None:
            self._publish(recording, [report], self.train_step_counter)

    def _publish(self, recording: tf.Tensor, reports: list[summaries.Report], step: Any) -> None:
        if xla.in_xla():
            xla_summaries.post(self._relay, recording, reports, step)
        else:
            summaries.write_if(recording, reports, step)

    @property
    def _critics(self) -> tuple[Any, Any]:
        return self._critic_network_1, self._critic_network_2

    @property
    def _target_critics(self) -> tuple[Any, Any]:
        return self._target_critic_network_1, self._target_critic_network_2

    def _forward_pass_state(self) -> list[tf.Variable]:
        owners = (self._actor_network, *self._critics)
        return unique([v for network in owners for v in network.variables if not v.trainable])

    def _get_target_updater(self, tau: Any = 1.0, period: Any = 1) -> Any:
        return target_updates.make_updater(self._critics, self._target_critics, tau, period)

    def _convert_optimizer_to_legacy(self, optimizer: Any) -> Any:
        """Stock trains with a copy, which loses later changes to the user's optimiser."""
        return optimizer

    def _check_action_spec(self, action_spec: Any) -> None:
        for path, spec in nest_utils.flatten_with_joined_paths({"action": action_spec}):
            if tf.as_dtype(spec.dtype).is_integer:
                raise NotImplementedError(
                    f"{path}: expected floats, got integers; use Discrete{type(self).__name__}"
                )


show_stock_arguments(SacAgent, sac_agent.SacAgent, SacAgent)
