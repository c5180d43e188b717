"""Policies whose random stream is their own, and is saved with them."""

from typing import Any

import tensorflow as tf
from tf_agents.policies import actor_policy, tf_policy
from tf_agents.trajectories.policy_step import PolicyStep

from tfa_ext.agents import sampling
from tfa_ext.utils import autograph, rng, spec_sampling

_STREAM = 2**20  # The update counts its own draws up from 0.


def new_counter(name: str) -> tf.Variable:
    """A step counter that works under any distribution strategy."""
    once = tf.VariableAggregation.ONLY_FIRST_REPLICA
    return tf.Variable(0, dtype=tf.int64, trainable=False, name=name, aggregation=once)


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
    """Uniform over any nest of actions, as a function of `seed` and the number of calls."""

    def __init__(self, time_step_spec: Any, action_spec: Any, *, seed: int = 0) -> None:
        super().__init__(time_step_spec, action_spec, clip=False)
        self.seed = seed
        self._calls = new_counter("calls")

    @autograph.as_is
    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        seed = rng.seed_at(self.seed, self._calls.assign_add(1))
        rows = time_step.step_type
        outer = [size or tf.shape(rows)[axis] for axis, size in enumerate(rows.shape)]
        return PolicyStep(spec_sampling.sample(self.action_spec, outer, seed), policy_state)
