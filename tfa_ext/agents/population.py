"""A population of SAC's actor networks, as rows of weights that act side by side."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.policies import actor_policy, greedy_policy
from tf_agents.specs import tensor_spec

from tfa_ext.agents import action_distributions, masks, networks, policies
from tfa_ext.agents.discrete_networks import MaskedActor
from tfa_ext.agents.encoding import ObservationEncoder

MAX_WEIGHTS = 1 << 29  # Of all members together: 2 GB.


class Population(tf.Module):
    """`members` has one row of weights each, best first. `policy` holds those last adopted.

    The members share one observation encoder, and always take their greedy action.
    """

    def __init__(
        self,
        time_step_spec: Any,
        action_spec: Any,
        *,
        population: int,
        hidden: Sequence[int],
        seed: int,
    ) -> None:
        super().__init__()
        specs = tensor_spec.from_spec((time_step_spec, action_spec))
        # Set past `tf.Module`, which would wrap each dict and tuple in a class of its own.
        self.__dict__.update(time_step_spec=specs[0], action_spec=specs[1])
        observation, action = specs[0].observation, specs[1]
        networks.check_widths(hidden)
        self.encoder = ObservationEncoder(observation, seed)
        self._actor = networks.ActorNetwork(
            observation, action, self.encoder, hidden, "float32", seed
        )
        self._mask = masks.ActionMask(
            observation, action, masks.default_splitter(observation, action)
        )
        self.policy = actor_policy.ActorPolicy(*specs, MaskedActor(self._actor, self._mask, action))
        self.collect_policy = greedy_policy.GreedyPolicy(self.policy)
        self.scales = self._scales()
        if population * len(self.scales) > MAX_WEIGHTS:
            raise ValueError(
                f"population: expected at most {MAX_WEIGHTS} weights in all, "
                f"got {population} members of {len(self.scales)}"
            )
        self.members = tf.Variable(tf.zeros([population, len(self.scales)]), name="members")

    @property
    def statistics(self) -> list[tf.Variable]:
        """The variables by which observations are scaled."""
        return [self.encoder.mean, self.encoder.variance]

    def adopt(self, weights: Any) -> None:
        """Makes `policy` the member with this row of weights."""
        for variable, part in zip(self._layers(), self._split(weights[None]), strict=True):
            variable.assign(part[0])

    def actors(self, weights: tf.Tensor) -> Callable[[Any], Any]:
        """The actions of these members, for observations that are grouped member by member."""
        # As constants, the statistics need no lock and are folded in when compiling.
        parts, encode = self._split(weights), self.encoder.frozen()

        def act(observation: Any) -> Any:
            features = encode(observation)
            rows = tf.reshape(features, [weights.shape[0], -1, features.shape[-1]])
            for index, (kernel, bias) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
                rows = tf.matmul(tf.nn.relu(rows) if index else rows, kernel) + bias[:, None]
            leaves = self._actor.distributions(tf.reshape(rows, [-1, rows.shape[-1]]))
            legal = self._mask.restrict(leaves, observation)
            return tf.nest.map_structure(policies.greedy_action, legal, self.action_spec)

        return act

    def _layers(self) -> list[tf.Variable]:
        mlp = self._actor.mlp
        return [variable for pair in zip(mlp.kernels, mlp.biases, strict=True) for variable in pair]

    def _split(self, weights: Any) -> list[tf.Tensor]:
        shapes = [variable.shape for variable in self._layers()]
        parts = tf.split(weights, [math.prod(shape) for shape in shapes], 1)
        return [tf.reshape(part, [-1, *shape]) for part, shape in zip(parts, shapes, strict=True)]

    def _scales(self) -> np.ndarray:
        """Each weight's natural size. It is 0 for those that the greedy action ignores."""
        layers, spread = self._layers(), action_distributions.spread_outputs(self.action_spec)
        scales = [
            np.full(v.shape, layers[i - i % 2].shape[0] ** -0.5) for i, v in enumerate(layers)
        ]
        for scale in scales[-2:]:
            scale[..., spread] = 0
        return np.concatenate([scale.ravel() for scale in scales]).astype(np.float32)
