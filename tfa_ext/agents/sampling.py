"""Draws actions from a policy's distributions, with their log-probabilities."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.distributions.utils import SquashToSpecNormal
from tf_agents.policies import actor_policy
from tf_agents.trajectories.policy_step import PolicyStep
from tf_agents.utils import common

from tfa_ext.agents.distributions import SquashedNormal


class LeafDraw(NamedTuple):
    """The draw for one leaf of the action."""

    distribution: Any
    action: tf.Tensor
    log_pi: tf.Tensor


class Draw(NamedTuple):
    """A nest of actions, their joint log-probability, and the same leaf by leaf."""

    action: Any
    log_pi: tf.Tensor
    leaves: list[LeafDraw]


def draw(distributions: Any, action_spec: Any, seed: int | None, counter: Any, stream: int) -> Draw:
    """Samples each leaf. With a seed, the noise is a function of it, `counter` and `stream`."""
    leaves = []
    pairs = zip(tf.nest.flatten(distributions), tf.nest.flatten(action_spec), strict=True)
    for index, (distribution, spec) in enumerate(pairs):
        options = {} if seed is None else {"seed": _stateless_seed(seed, counter, stream, index)}
        if type(distribution) is SquashToSpecNormal:
            distribution = SquashedNormal.from_stock(distribution)
        if isinstance(distribution, SquashedNormal):
            action, log_pi = distribution.draw(**options)
        else:
            action = distribution.sample(**options)
            log_pi = common.log_probability(distribution, action, spec)
        leaves.append(LeafDraw(distribution, action, tf.cast(log_pi, tf.float32)))
    actions = tf.nest.pack_sequence_as(action_spec, [leaf.action for leaf in leaves])
    return Draw(actions, tf.add_n([leaf.log_pi for leaf in leaves]), leaves)


class SeededActorPolicy(actor_policy.ActorPolicy):
    """An `ActorPolicy` whose random stream is its own, and is saved with it."""

    _STREAM = 2  # The update draws from 0 and 1.

    def __init__(self, *args: Any, seed: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._seed = seed
        self._calls = tf.Variable(
            0,
            dtype=tf.int64,
            trainable=False,
            name="calls",
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
        )

    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        if seed is not None:
            return super()._action(time_step, policy_state, seed)
        step = self._distribution(time_step, policy_state)
        calls = self._calls.assign_add(1)
        return step._replace(
            action=draw(step.action, self.action_spec, self._seed, calls, self._STREAM).action
        )


def _stateless_seed(seed: int, counter: Any, *stream: int) -> tf.Tensor:
    key: Any = int(np.random.SeedSequence(seed, spawn_key=stream).generate_state(1)[0] >> 2)
    replica = tf.distribute.get_replica_context()
    if replica is not None and replica.num_replicas_in_sync > 1:
        key += tf.cast(replica.replica_id_in_sync_group, tf.int32)
    return tf.stack([key, tf.cast(counter, tf.int32)])
