"""The base of every in-graph environment: its time step and random state, held in variables."""

from typing import Any

import tensorflow as tf
from tf_agents.environments.tf_environment import TFEnvironment
from tf_agents.specs import tensor_spec
from tf_agents.trajectories.time_step import TimeStep

from tfa_ext.environments.actions import ActionChecker
from tfa_ext.utils import autograph, nests, rng, xla
from tfa_ext.utils.counts import check_count


def variables_from_spec(spec: Any, batch_size: int) -> Any:
    """A nest of zero variables of shape `[batch_size] + spec.shape`, each named by its path."""
    variables = [
        tf.Variable(
            tf.zeros([batch_size, *leaf.shape], leaf.dtype),
            trainable=False,
            name=path or "spec_var",
        )
        for path, leaf in nests.leaves_by_path(spec).items()
    ]
    return tf.nest.pack_sequence_as(spec, variables)


def assign(variables: Any, values: Any) -> None:
    """Assigns a nest of values to a nest of variables."""
    for variable, value in zip(tf.nest.flatten(variables), tf.nest.flatten(values), strict=True):
        variable.assign(value, read_value=False)


class StatefulEnvironment(TFEnvironment, tf.Module):
    """Checks actions, stores each time step, and is saved whole by a `tf.train.Checkpoint`.

    Subclasses write `_first_time_step` and `_advance_time_step`.
    """

    _time_step_variables: TimeStep
    _random_stream: tf.Variable
    _action_checker: ActionChecker | None
    _xla_relay: xla.Relay
    _compiled_reset: Any
    _compiled_step: Any

    def __init__(
        self, time_step_spec: TimeStep, action_spec: Any, batch_size: int, seed: int | None
    ) -> None:
        tf.Module.__init__(self)
        if not isinstance(time_step_spec, TimeStep):
            raise ValueError(
                f"time_step_spec: expected a TimeStep of specs, got {time_step_spec!r}"
            )
        check_count("batch_size", batch_size)
        specs = {**time_step_spec._asdict(), "action": () if action_spec is None else action_spec}
        for path, leaf in nests.leaves_by_path(specs).items():
            if not tf.TensorShape(leaf.shape).is_fully_defined():
                raise ValueError(
                    f"{path}: expected a shape with no unknown dimension, got {leaf.shape}"
                )
        time_step_spec = tensor_spec.from_spec(time_step_spec)
        if action_spec is not None:
            action_spec = tensor_spec.from_spec(action_spec)
        # Set past `tf.Module`, which would wrap each dict and tuple in a class of its own.
        self.__dict__.update(
            _time_step_spec=time_step_spec, _action_spec=action_spec, _batch_size=int(batch_size)
        )
        self._time_step_variables = variables_from_spec(time_step_spec, batch_size)
        start = rng.first_counter(rng.resolve(seed), 0)
        self._random_stream = tf.Variable(start, trainable=False, name="random_state")
        self._action_checker = (
            None if action_spec is None else ActionChecker(action_spec, batch_size)
        )
        self._xla_relay = xla.Relay()
        self._compiled_reset = tf.function(self._reset_and_store, autograph=False)
        signature = None if self._action_checker is None else [self._action_checker.signature]
        self._compiled_step = tf.function(self._step_and_store, signature, autograph=False)
        self._eager_step: Any = None

    def reseed(self, seed: int) -> None:
        """Starts the random stream that a new environment with this seed has."""
        self._random_stream.assign(rng.first_counter(seed, 0))

    def flush(self) -> None:
        """Raises the error for a bad action under XLA, which otherwise waits for the next call."""
        self._xla_relay.deliver()

    def close(self) -> None:
        """There is nothing to release."""

    def _first_time_step(self) -> TimeStep:
        """Starts every row afresh."""
        raise NotImplementedError

    def _advance_time_step(self, action: Any, checks: list[Any]) -> TimeStep:
        """Applies the action and stores the time step. Every change must wait for `checks`."""
        raise NotImplementedError

    def _action_conditions(self, action: Any) -> list[tuple[tf.Tensor, str]]:
        """What must hold for the action beyond its spec, each with its error message."""
        return []

    def _new_seed(self) -> rng.Seed:
        """The next seed of this environment's stream."""
        return rng.Seed(self._random_stream.assign_add(rng.NEXT).read_value())

    @autograph.as_is
    def _current_time_step(self) -> TimeStep:
        values = [variable.read_value() for variable in tf.nest.flatten(self._time_step_variables)]
        return tf.nest.pack_sequence_as(self._time_step_spec, values)

    @autograph.as_is
    def _reset(self) -> TimeStep:
        return self._compiled_reset()

    @autograph.as_is
    def _step(self, action: Any) -> TimeStep:
        if self._action_checker is None:
            return self._compiled_step(action)
        leaves = self._action_checker.flatten(action)
        if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
            return self._compiled_step(leaves)
        # The action is checked already, so skip the search for a trace, which takes longer than
        # the step itself.
        if self._eager_step is None:
            object.__setattr__(self, "_eager_step", self._compiled_step.get_concrete_function())
        return self._eager_step._call_flat(leaves, self._eager_step.captured_inputs)

    def _reset_and_store(self) -> TimeStep:
        return self._update_time_step(self._first_time_step())

    def _step_and_store(self, action: Any) -> TimeStep:
        conditions = []
        if self._action_checker is not None:
            conditions = self._action_checker.conditions(action)
            action = tf.nest.pack_sequence_as(self._action_spec, action)
        checks = [
            self._xla_relay.require(*pair) for pair in conditions + self._action_conditions(action)
        ]
        return self._advance_time_step(action, checks)

    def _update_time_step(self, time_step: TimeStep) -> TimeStep:
        variables, leaves = tf.nest.flatten(self._time_step_variables), []
        paths, values = (
            nests.leaves_by_path(self._time_step_spec),
            nests.flattener(self._time_step_spec)(time_step),
        )
        for path, variable, value in zip(paths, variables, values, strict=True):
            leaf = tf.convert_to_tensor(value, dtype_hint=variable.dtype)
            if leaf.dtype != variable.dtype or not leaf.shape.is_compatible_with(variable.shape):
                raise ValueError(
                    f"{path}: expected {nests.describe(variable)}, got {nests.describe(leaf)}"
                )
            leaves.append(
                leaf if leaf.shape.is_fully_defined() else tf.ensure_shape(leaf, variable.shape)
            )
        assign(variables, leaves)
        return tf.nest.pack_sequence_as(self._time_step_spec, leaves)
