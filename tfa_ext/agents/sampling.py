"""Draws actions from a policy's distributions, with their log-probabilities."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.distributions.utils import SquashToSpecNormal
from tf_agents.utils import common

from tfa_ext.agents.categorical import MultiCategorical
from tfa_ext.agents.distributions import SquashedNormal
from tfa_ext.utils import spec_sampling
from tfa_ext.utils.rng import Seed


class LeafDraw(NamedTuple):
    """The draw for one leaf of the action."""

    distribution: Any
    action: tf.Tensor
    log_pi: tf.Tensor


class Draw(tuple[Any, tf.Tensor]):
    """Stock's pair of actions and their joint log-probability, with the same leaf by leaf."""

    leaves: list[LeafDraw]


def draw(
    distributions: Any,
    action_spec: Any,
    seed: int | None,
    counter: Any,
    stream: int,
    *,
    samples: int | None = None,
    exact: bool = False,
) -> Draw:
    """Samples each leaf. With a seed, the noise is a function of it, `counter` and `stream`.

    `samples` adds a first dimension. With `exact`, a discrete leaf gives the means of its one-hot
    action and of its log-probability.
    """
    leaves = []
    pairs = zip(tf.nest.flatten(distributions), tf.nest.flatten(action_spec), strict=True)
    for index, (distribution, spec) in enumerate(pairs):
        options: dict[str, Any] = {} if samples is None else {"sample_shape": [samples]}
        if seed is not None:
            options["seed"] = _stateless_seed(seed, counter, stream, index)
        if type(distribution) is SquashToSpecNormal:
            distribution = SquashedNormal.from_stock(distribution)
        if isinstance(distribution, SquashedNormal):
            action, log_pi = distribution.draw(**options)
        elif exact and isinstance(distribution, MultiCategorical):
            log_probs = distribution.log_probs()
            action = tf.exp(log_probs)
            log_pi = tf.reduce_sum(action * log_probs, -1)
        else:
            action = distribution.sample(**options)
            log_pi = common.log_probability(distribution, action, spec)
        leaves.append(LeafDraw(distribution, action, tf.cast(log_pi, tf.float32)))
    actions = tf.nest.pack_sequence_as(action_spec, [leaf.action for leaf in leaves])
    result = Draw((actions, tf.add_n([leaf.log_pi for leaf in leaves])))
    result.leaves = leaves
    return result


def uniform(
    action_spec: Any, outer: list[Any], seed: Seed, masks: Sequence[Any] | None = None
) -> Any:
    """Uniform actions of shape `outer`, among the legal choices of each leaf that has a mask."""
    specs = tf.nest.flatten(action_spec)
    leaves = spec_sampling.sample(specs, outer, seed)
    for index, legal in enumerate(masks or ()):
        if legal is not None:
            scores = seed.fold(index).gumbel([*outer, legal.shape[-1]])
            leaves[index] = MultiCategorical.for_spec(scores, specs[index]).masked(legal).mode()
    return tf.nest.pack_sequence_as(action_spec, leaves)


def pick(candidates: Any, logits: tf.Tensor, seed: Seed) -> Any:
    """For each step, one candidate along the first dimension, by the softmax of `logits`."""
    best, rank = tf.argmax(logits + seed.gumbel(tf.shape(logits)), 0), logits.shape.rank

    def take(leaf: tf.Tensor) -> tf.Tensor:
        order = [*range(1, rank), 0, *range(rank, leaf.shape.rank)]
        return tf.gather(tf.transpose(leaf, order), best, batch_dims=rank - 1)

    return tf.nest.map_structure(take, candidates)


def _stateless_seed(seed: int, counter: Any, *stream: int) -> tf.Tensor:
    """A seed for stateless ops that differs by counter, stream and replica."""
    key: Any = int(np.random.SeedSequence(seed, spawn_key=stream).generate_state(1)[0] >> 2)
    replica = tf.distribute.get_replica_context()
    if replica is not None and replica.num_replicas_in_sync > 1:
        key += tf.cast(replica.replica_id_in_sync_group, tf.int32)
    return tf.stack([key, tf.cast(counter, tf.int32)])
