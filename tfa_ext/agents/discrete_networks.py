"""Fits a user's actor and critics to discrete actions and their mask."""

from typing import Any

import tensorflow as tf
from tf_agents.networks import network
from tf_agents.trajectories.time_step import StepType

from tfa_ext.agents import update_scope
from tfa_ext.agents.masks import ActionMask
from tfa_ext.utils import autograph


def continuous_part(action: Any, action_spec: Any) -> tuple[Any, ...]:
    """The float leaves of an action."""
    pairs = zip(tf.nest.flatten(action), tf.nest.flatten(action_spec), strict=True)
    return tuple(leaf for leaf, spec in pairs if spec.dtype.is_floating)


def critic_input(observation: Any, action: Any, action_spec: Any) -> Any:
    """What a discrete critic reads: the observation, paired with any continuous actions."""
    continuous = continuous_part(action, action_spec)
    return (observation, continuous) if continuous else observation


class _Adapter(network.Network):
    def __init__(self, inner: Any, mask: ActionMask, action_spec: Any) -> None:
        super().__init__(state_spec=inner.state_spec, name=f"discrete_{inner.name}")
        self.inner, self._mask = inner, mask
        self._leaf_specs = tuple(tf.nest.flatten(action_spec))
        self.built = True


class MaskedActor(_Adapter):
    """Gives each integer leaf a `MultiCategorical` over its legal choices."""

    def create_variables(self, input_tensor_spec: Any = None, **kwargs: Any) -> Any:
        """Those of the inner network."""
        return self.inner.create_variables(self._mask.network_spec, **kwargs)

    @autograph.as_is
    def call(
        self,
        observation: Any,
        step_type: Any = (),
        network_state: Any = (),
        training: bool = False,
        mask: Any = None,
    ) -> Any:
        del mask  # Stock's policy passes it; the observation has it too.
        distributions, network_state = self.inner(
            self._mask.for_network(observation),
            step_type=step_type,
            network_state=network_state,
            training=training,
        )
        # An update makes this check itself, so that it can be refused whole.
        if self._mask.given and update_scope.current() is None:
            ended = tf.equal(step_type, StepType.LAST) if tf.is_tensor(step_type) else False
            self._mask.require_a_choice(observation, ended)
        return self._mask.restrict(distributions, observation), network_state


class TableCritic(_Adapter):
    """Takes (observation, action), as SAC's critics do, and gives the table of `losses.table_q`."""

    def create_variables(self, input_tensor_spec: Any = None, **kwargs: Any) -> Any:
        """Those of the inner network, whose output is checked."""
        spec = critic_input(self._mask.network_spec, self._leaf_specs, self._leaf_specs)
        output, choices = self.inner.create_variables(spec, **kwargs), int(self._mask.sizes.sum())
        if output.shape.rank != 1 or output.shape[0] % choices:
            raise ValueError(
                f"{self.inner.name}: expected one Q value for each of the {choices} choices, "
                f"got an output of shape {output.shape}"
            )
        return output

    def copy(self, **kwargs: Any) -> "TableCritic":
        """With a copy of the inner network."""
        return TableCritic(self.inner.copy(**kwargs), self._mask, self._leaf_specs)

    @autograph.as_is
    def call(
        self, inputs: Any, step_type: Any = (), network_state: Any = (), training: bool = False
    ) -> Any:
        observation, action = inputs
        return self.inner(
            critic_input(self._mask.for_network(observation), action, self._leaf_specs),
            step_type=step_type,
            network_state=network_state,
            training=training,
        )
