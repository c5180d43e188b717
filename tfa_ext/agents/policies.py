"""Policies whose random stream is their own, and is saved with them."""

from typing import Any

import tensorflow as tf
from tf_agents.policies import actor_policy, tf_policy
from tf_agents.trajectories.policy_step import PolicyStep

from tfa_ext.agents import masks, sampling
from tfa_ext.utils import autograph, nests, rng

_STREAM = 2**20  # The update counts its own draws up from 0.


def new_counter(name: str) -> tf.Variable:
    """A step counter that works under any distribution strategy."""
    once = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return tf.Variable(0, dtype=tf.int64, trainable=False, name=name, aggregation=once)


def greedy_action(distribution: Any, spec: Any) -> tf.Tensor:
    """The mode of one leaf's distribution."""
    action = distribution.mode()
    if spec.dtype.is_floating and hasattr(spec, "minimum"):  # Rounding can pass a bound.
        return tf.clip_by_value(action, spec.minimum, spec.maximum)
    return action


class SeededActorPolicy(actor_policy.ActorPolicy):
    """An `ActorPolicy` whose actions are a function of `seed` and the number of calls."""

    def __init__(self, *args: Any, seed: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.seed = seed
        # Saved, but hidden from `variables()`, so that `update` copies weights and not the stream.
        self._stream = tf.train.Checkpoint(calls=new_counter("calls"))

    @autograph.as_is
    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        if seed is not None:
            return super()._action(time_step, policy_state, seed)
        step = self._distribution(time_step, policy_state)
        calls = self._stream.calls.assign_add(1)
        draw = sampling.draw(step.action, self.action_spec, self.seed, calls, _STREAM)
        return step._replace(action=draw[0])


class RandomPolicy(tf_policy.TFPolicy):
    """Uniform over any nest of actions, as a function of `seed` and the number of calls.

    It keeps to the splitter's mask, or else to the `action_mask` of a dict observation.
    """

    def __init__(
        self,
        time_step_spec: Any,
        action_spec: Any,
        *,
        seed: int = 0,
        observation_and_action_constraint_splitter: masks.Splitter | None = None,
    ) -> None:
        super().__init__(time_step_spec, action_spec, clip=False)
        self.seed = seed
        self._calls = new_counter("calls")
        specs = self.time_step_spec.observation, self.action_spec
        splitter = observation_and_action_constraint_splitter or masks.default_splitter(*specs)
        self._mask = splitter and masks.ActionMask(*specs, splitter)

    @autograph.as_is
    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        seed, legal = rng.seed_at(self.seed, self._calls.assign_add(1)), None
        if self._mask:
            self._mask.require_a_choice(time_step.observation, time_step.is_last())
            legal = self._mask.by_leaf(time_step.observation)
        outer = nests.leading_shape(time_step.step_type)
        return PolicyStep(sampling.uniform(self.action_spec, outer, seed, legal), policy_state)
