"""Environments made of pure functions, whose rows each restart by themselves."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.environments import stateful
from tfa_ext.utils import rng


class EpisodicEnvironment(stateful.StatefulEnvironment):
    """Subclasses write `initial`, `transition` and `observe`, over nests of `[batch, ...]`.

    They must work when this constructor runs: it starts the first episodes, so that no step has
    to ask whether `reset` was called.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Any,
        batch_size: int = 1,
        *,
        seed: int | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        if action_spec is None:
            raise ValueError("action_spec: expected a nest of specs, got None")
        if max_episode_steps is not None and max_episode_steps < 1:
            raise ValueError(f"max_episode_steps: expected 1 or more, got {max_episode_steps}")
        super().__init__(time_step_spec, action_spec, batch_size, seed)
        self.max_episode_steps = max_episode_steps
        self._resets = tf.Variable(0, dtype=tf.int64, trainable=False, name="resets")
        self._elapsed = tf.Variable(
            tf.zeros([batch_size], tf.int32), trainable=False, name="elapsed"
        )
        self.state = tf.nest.map_structure(
            lambda leaf: tf.Variable(leaf, trainable=False, name="state"),
            self.initial(self._reset_seed().fold(0)),
        )
        self._reset_and_store()
        self._resets.assign(0)  # A first `reset` gives these same episodes.

    def initial(self, seed: rng.Seed) -> Any:
        """A first state for every row."""
        raise NotImplementedError

    def transition(self, state: Any, action: Any, seed: rng.Seed) -> tuple[Any, Any, Any]:
        """The next state, the reward, and which rows terminate (`None` if none ever does)."""
        raise NotImplementedError

    def observe(self, state: Any, seed: rng.Seed) -> Any:
        """The observation of a state."""
        raise NotImplementedError

    def _reset_seed(self) -> rng.Seed:
        return rng.Seed(self._random_stream + self._resets * np.array([1 << 32, 0])).fold(3)

    def _first_time_step(self) -> TimeStep:
        seed = self._reset_seed()
        self._resets.assign_add(1)
        state = self.initial(seed.fold(0))
        stateful.assign((self.state, self._elapsed), (state, tf.zeros_like(self._elapsed)))
        spec = self._time_step_spec
        return TimeStep(
            self._rows(spec.step_type, StepType.FIRST),
            tf.nest.map_structure(lambda leaf: self._rows(leaf, _no_reward(leaf)), spec.reward),
            self._rows(spec.discount, 1),
            self.observe(state, seed.fold(1)),
        )

    def _advance_time_step(self, action: Any, checks: list[Any]) -> TimeStep:
        spec, seed = self._time_step_spec, rng.Seed(self._random_stream.read_value())
        restart = tf.equal(self._time_step_variables.step_type, StepType.LAST)
        state, reward, terminated = self.transition(
            tf.nest.map_structure(tf.convert_to_tensor, self.state), action, seed.fold(2)
        )
        state = self._restarted(state, restart, seed.fold(0))
        changes = [(self.state, state), (self._random_stream, seed.counter + rng.NEXT)]
        reward = tf.nest.map_structure(
            lambda leaf, value: _where(restart, self._rows(leaf, _no_reward(leaf)), value),
            spec.reward,
            reward,
        )
        discount, last = self._rows(spec.discount, 1), tf.zeros_like(restart)
        if terminated is not None:
            last = terminated
            discount = tf.cast(restart | ~terminated, discount.dtype)
        if self.max_episode_steps is not None:  # A time limit leaves the discount at 1.
            elapsed = _where(restart, tf.zeros(restart.shape, tf.int32), self._elapsed + 1)
            changes.append((self._elapsed, elapsed))
            out_of_time = elapsed >= self.max_episode_steps
            last = out_of_time if terminated is None else last | out_of_time
        first, mid, end = (self._rows(spec.step_type, kind) for kind in range(3))
        step_type = _where(restart, first, _where(last, end, mid))
        time_step = TimeStep(step_type, reward, discount, self.observe(state, seed.fold(1)))
        with tf.control_dependencies(checks):  # All of the above runs beside them.
            stateful.assign(*zip(*changes, strict=True))
            return self._update_time_step(time_step)

    def _restarted(self, state: Any, rows: tf.Tensor, seed: rng.Seed) -> Any:
        def draw() -> Any:
            pairs = zip(tf.nest.flatten(self.initial(seed)), tf.nest.flatten(state), strict=True)
            return tf.nest.pack_sequence_as(state, [_where(rows, *pair) for pair in pairs])

        # Drawing first states takes a third of a step, and most steps need none.
        return (
            tf.cond(tf.reduce_any(rows), draw, lambda: state) if tf.nest.flatten(state) else state
        )

    def _rows(self, spec: Any, value: Any) -> tf.Tensor:
        return tf.constant(
            np.full((self.batch_size, *spec.shape), value, spec.dtype.as_numpy_dtype)
        )


def _no_reward(spec: Any) -> Any:
    """Zero, or the nearest value that the spec allows."""
    return np.clip(0, spec.minimum, spec.maximum) if hasattr(spec, "minimum") else 0


def _where(rows: tf.Tensor, chosen: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.Select(condition=rows, x=chosen, y=other)
