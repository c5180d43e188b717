"""The default actor and critic: ReLU networks over any nest of observations and actions."""

import itertools
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.networks import network

from tfa_ext.agents import encoding, update_scope
from tfa_ext.agents.distributions import SquashedNormal, center_and_radius
from tfa_ext.utils import autograph

_LOG_STD_MIN, _LOG_STD_MAX = -5.0, 2.0
# The sigmoid's input for a standard deviation of 0.8, which tanh spreads almost evenly over the
# bounds. An untrained policy therefore explores as a uniform one would.
_LOG_STD_START = 0.76

# Up to this many weights times rows, op overhead outweighs the products, and XLA removes it.
# Above, graph mode wins by running the networks on separate cores.
_XLA_MAX_WORK = 10_000_000


class Mlp(tf.keras.layers.Layer):
    """Dense layers of the given sizes, with a ReLU after each but the last.

    `precision` applies to the products between hidden layers, where the work is. The first and
    last layers stay float32: bfloat16 has too few digits for an observation or a Q value.
    """

    def __init__(
        self, sizes: Sequence[int], precision: str, seed: int, name: str, output_scale: float = 1.0
    ) -> None:
        super().__init__(name=name, dtype="float32", autocast=False)
        # The name is mixed in so that `Network.copy(name=...)` starts from other weights.
        rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
        self._precision = precision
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
    """Maps an observation to a `SquashedNormal` for each action leaf."""

    def __init__(
        self,
        observation_spec: Any,
        action_spec: Any,
        encoder: encoding.ObservationEncoder,
        hidden: Sequence[int],
        precision: str,
        seed: int,
        name: str = "actor",
    ) -> None:
        super().__init__(observation_spec, action_spec, name)
        self.encoder = encoder
        self._sizes = [spec.shape.num_elements() for spec in tf.nest.flatten(action_spec)]
        sizes = [encoder.size, *hidden, 2 * sum(self._sizes)]
        self.mlp = Mlp(sizes, precision, seed, name, output_scale=0.1)

    @autograph.as_is
    def call(self, observation: Any, network_state: Any = (), training: bool = False) -> Any:
        outputs = tf.split(self.mlp(self.encoder(observation)), self._sizes * 2, axis=1)
        outer_shape = _outer_shape(observation, self.input_tensor_spec)
        distributions = []
        for index, spec in enumerate(tf.nest.flatten(self._output_spec)):
            loc, raw_std = (
                _unfold(tf.cast(rows, spec.dtype), outer_shape, spec.shape)
                for rows in outputs[index :: len(self._sizes)]
            )
            share = tf.sigmoid(raw_std + _LOG_STD_START)
            log_std = _LOG_STD_MIN + (_LOG_STD_MAX - _LOG_STD_MIN) * share
            distributions.append(SquashedNormal(loc, log_std, *center_and_radius(spec)))
        return tf.nest.pack_sequence_as(self._output_spec, distributions), network_state


class CriticNetwork(_BuiltNetwork):
    """Maps an observation and an action to a Q value."""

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
        super().__init__((observation_spec, action_spec), tf.TensorSpec(()), name)
        # A bound method is not tracked: the actor owns the statistics, and targets share them.
        self._encode = encoder.__call__
        action_size = sum(spec.shape.num_elements() for spec in tf.nest.flatten(action_spec))
        self.mlp = Mlp([encoder.size + action_size, *hidden, 1], precision, seed, name)

    @autograph.as_is
    def call(self, inputs: Any, network_state: Any = (), training: bool = False) -> Any:
        observation, action = inputs
        observation_spec, action_spec = self.input_tensor_spec

        features = self._encode(observation)
        rows = update_scope.once(
            (features, action),
            lambda: tf.concat([features, *encoding.encode_action(action, action_spec)], 1),
        )
        q = self.mlp(rows)
        return _unfold(q, _outer_shape(observation, observation_spec), []), network_state


def xla_is_faster(networks: Sequence[Any], batch_size: int) -> bool:
    """Whether these are default networks small enough to train faster under XLA on a CPU."""
    if not all(isinstance(n, _BuiltNetwork) for n in networks):
        return False
    kernels = [kernel for n in networks for kernel in n.mlp.kernels]
    return batch_size * sum(kernel.shape.num_elements() for kernel in kernels) <= _XLA_MAX_WORK


def _outer_shape(values: Any, spec: Any) -> list[Any]:
    leaf, leaf_spec = tf.nest.flatten(values)[0], tf.nest.flatten(spec)[0]
    sizes = leaf.shape[: leaf.shape.rank - leaf_spec.shape.rank]
    return [tf.shape(leaf)[axis] if size is None else size for axis, size in enumerate(sizes)]


def _unfold(rows: tf.Tensor, outer_shape: list[Any], inner_shape: Any) -> tf.Tensor:
    if len(outer_shape) == 1 and len(inner_shape) == 1:
        return rows
    return tf.reshape(rows, [*outer_shape, *inner_shape])
