"""Draws actions from a policy's distributions, with their log-probabilities."""

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.distributions.utils import SquashToSpecNormal
from tf_agents.utils import common

from tfa_ext.agents.distributions import SquashedNormal


class LeafDraw(NamedTuple):
    """The draw for one leaf of the action."""

    distribution: Any
    action: tf.Tensor
    log_pi: tf.Tensor


class Draw(tuple[Any, tf.Tensor]):
    """Stock's pair of actions and their joint log-probability, with the same leaf by leaf."""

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
    result = Draw((actions, tf.add_n([leaf.log_pi for leaf in leaves])))
    result.leaves = leaves
    return result


def _stateless_seed(seed: int, counter: Any, *stream: int) -> tf.Tensor:
    """A seed for stateless ops that differs by counter, stream and replica."""
    key: Any = int(np.random.SeedSequence(seed, spawn_key=stream).generate_state(1)[0] >> 2)
    replica = tf.distribute.get_replica_context()
    if replica is not None and replica.num_replicas_in_sync > 1:
        key += tf.cast(replica.replica_id_in_sync_group, tf.int32)
    return tf.stack([key, tf.cast(counter, tf.int32)])
