"""The default actor and critic: ReLU networks over any nest of observations and actions."""

import itertools
import math
import numbers
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.networks import network

from tfa_ext.agents import encoding, update_scope
from tfa_ext.agents.action_distributions import action_distribution
from tfa_ext.agents.categorical import choice_counts
from tfa_ext.agents.discrete_networks import continuous_part, critic_input
from tfa_ext.agents.distributions import Product
from tfa_ext.utils import autograph, nests
from tfa_ext.utils.simplex import is_simplex

MAX_LAYER_WIDTH = 16_384
# Rows of factors by which a critic values pairs of discrete elements.
_PAIR_FACTORS = 4

# Up to this many weights times rows, op overhead outweighs the products, and XLA removes it.
# Above, graph mode wins by running the networks on separate cores.
_XLA_MAX_WORK = 10_000_000


class Mlp(tf.keras.layers.Layer):
    """Dense layers of the given sizes, with a ReLU after each but the last.

    `precision` applies to the products between hidden layers, where the work is. The first and
    last layers stay float32: bfloat16 has too few digits for an observation or a Q value.
    `normalize` scales each row of the first hidden layer to a root mean square of 1.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        precision: str,
        seed: int,
        name: str,
        output_scale: float = 1.0,
        normalize: bool = False,
    ) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        # The name is mixed in so that `Network.copy(name=...)` starts from other weights.
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self._precision, self._normalize = precision, normalize
        self.kernels: list[tf.Variable] = []
        self.biases: list[tf.Variable] = []
        last = len(sizes) - 2
        for index, shape in enumerate(itertools.pairwise(sizes)):
            limit = shape[0] ** -0.5 * (output_scale if index == last else 1.0)
            for weights, kind, size in (
                (self.kernels, "kernel", shape),
                (self.biases, "bias", shape[1]),
            ):
                values = rng.uniform(-limit, limit, size).astype(np.float32)
                weights.append(tf.Variable(values, name=f"{name}/{kind}_{index}"))

    @autograph.as_is
    def call(self, rows: tf.Tensor) -> tf.Tensor:
        last = len(self.kernels) - 1
        for index, (kernel, bias) in enumerate(zip(self.kernels, self.biases, strict=True)):
            dtype = self._precision if 0 < index < last else tf.float32
            product = tf.matmul(tf.cast(rows, dtype), tf.cast(kernel, dtype))
            rows = tf.nn.bias_add(tf.cast(product, tf.float32), bias)
            if index < last:
                if self._normalize and index == 0:
                    rows *= tf.math.rsqrt(tf.reduce_mean(tf.square(rows), 1, keepdims=True) + 1e-6)
                rows = tf.nn.relu(rows)
        return rows


class _BuiltNetwork(network.Network):
    """A network whose constructor makes its variables."""

    def __init__(self, input_spec: Any, output_spec: Any, name: str) -> None:
        super().__init__(input_tensor_spec=input_spec, name=name)
        self._output_spec = output_spec
        self.built = True

    def create_variables(self, input_tensor_spec: Any = None, **kwargs: Any) -> Any:
        """Stock runs a random input through the network, and cannot draw one for every dtype."""
        return self._output_spec


class ActorNetwork(_BuiltNetwork):
    """Maps an observation to a distribution for each action leaf."""

    def __init__(
        self,
        observation_spec: Any,
        action_spec: Any,
        encoder: encoding.ObservationEncoder,
        hidden: Sequence[int],
        precision: str,
        seed: int,
        distribution: Any = None,
        name: str = "actor",
    ) -> None:
        super().__init__(observation_spec, action_spec, name)
        self.encoder = encoder
        self._build_distribution, size = action_distribution(action_spec, distribution)
        self.mlp = Mlp([encoder.size, *hidden, size], precision, seed, name, output_scale=0.1)
        shares = any(map(is_simplex, tf.nest.flatten(action_spec)))
        self.suits_xla = distribution is None and not shares and not encoder.images

    @autograph.as_is
    def call(self, observation: Any, network_state: Any = (), training: bool = False) -> Any:
        outputs = self.mlp(self.encoder(observation))
        outer_shape = _outer_shape(observation, self.input_tensor_spec)
        return self.distributions(_unfold(outputs, outer_shape, outputs.shape[1:])), network_state

    def distributions(self, outputs: tf.Tensor) -> Any:
        """Those of the action's leaves, from the last layer's outputs."""
        joint = self._build_distribution(outputs)
        return joint.parts if isinstance(joint, Product) else joint


class CriticNetwork(_BuiltNetwork):
    """Maps an observation and the continuous actions to a Q value, or to a table of them."""

    def __init__(
        self,
        observation_spec: Any,
        action_spec: Any,
        encoder: encoding.ObservationEncoder,
        hidden: Sequence[int],
        precision: str,
        seed: int,
        name: str = "critic",
    ) -> None:
        discrete = [choice_counts(s) for s in tf.nest.flatten(action_spec) if s.dtype.is_integer]
        input_spec, shape = (observation_spec, action_spec), []
        if discrete:
            rows = 1 if sum(counts.size for counts in discrete) == 1 else 1 + _PAIR_FACTORS
            input_spec = critic_input(observation_spec, action_spec, action_spec)
            shape = [rows * sum(int(counts.sum()) for counts in discrete)]
        super().__init__(input_spec, tf.TensorSpec(shape), name)
        # A bound method is not tracked: the actor owns the encoder, and targets share it.
        self._encode = encoder.__call__
        floats = continuous_part(action_spec, action_spec)
        self._action_size = sum(spec.shape.num_elements() for spec in floats)
        sizes = [encoder.size + self._action_size, *hidden, math.prod(shape)]
        # Where rewards are negative, a plain ReLU network values a new state the lower the further
        # out it lies, and a categorical policy then never goes there.
        self.mlp = Mlp(sizes, precision, seed, name, normalize=bool(discrete))
        self.suits_xla = True

    @autograph.as_is
    def call(self, inputs: Any, network_state: Any = (), training: bool = False) -> Any:
        (observation, action), (observation_spec, action_spec) = (
            pair if self._action_size else (pair, ()) for pair in (inputs, self.input_tensor_spec)
        )
        features = self._encode(observation)
        rows = update_scope.once(
            (features, action),
            lambda: tf.concat([features, *encoding.encode_action(action, action_spec)], 1),
        )
        outer_shape = _outer_shape(observation, observation_spec)
        return _unfold(self.mlp(rows), outer_shape, self._output_spec.shape), network_state


def check_widths(hidden: Any) -> None:
    """Raises ValueError unless these are layer widths."""
    if not isinstance(hidden, Sequence) or not all(
        isinstance(n, numbers.Integral) and 0 < int(n) <= MAX_LAYER_WIDTH for n in hidden
    ):
        raise ValueError(
            f"hidden: expected layer widths from 1 to {MAX_LAYER_WIDTH}, got {hidden!r}"
        )


def xla_is_faster(networks: Sequence[Any], rows: int) -> bool:
    """Whether these are default networks small enough to train faster under XLA on a CPU."""
    networks = [getattr(n, "inner", n) for n in networks]
    if not all(isinstance(n, _BuiltNetwork) and n.suits_xla for n in networks):
        return False
    kernels = [kernel for n in networks for kernel in n.mlp.kernels]
    return rows * sum(kernel.shape.num_elements() for kernel in kernels) <= _XLA_MAX_WORK


def _outer_shape(values: Any, spec: Any) -> list[Any]:
    leaf, leaf_spec = tf.nest.flatten(values)[0], tf.nest.flatten(spec)[0]
    return nests.leading_shape(leaf, leaf.shape.rank - leaf_spec.shape.rank)


def _unfold(rows: tf.Tensor, outer_shape: list[Any], inner_shape: Any) -> tf.Tensor:
    if len(outer_shape) == 1 and len(inner_shape) == 1:
        return rows
    return tf.reshape(rows, [*outer_shape, *inner_shape])
