"""The base class of bandits."""

from typing import Any

import tensorflow as tf
from tf_agents.bandits.environments import bandit_tf_environment
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.environments.stateful import StatefulEnvironment
from tfa_ext.utils import autograph


class BanditTFEnvironment(StatefulEnvironment, bandit_tf_environment.BanditTFEnvironment):
    """Subclasses write `_observe` and `_apply_action`, as with stock's class.

    Every step is LAST, and holds the reward for the action and the next context. Random numbers
    drawn from `self._new_seed()` follow `seed`, and resume from a checkpoint.
    """

    def __init__(
        self,
        time_step_spec: Any = None,
        action_spec: Any = None,
        batch_size: int = 1,
        name: str | None = None,
        *,
        seed: int | None = None,
    ) -> None:
        super().__init__(time_step_spec, action_spec, batch_size, seed)
        self._name = name
        self._reset_called = tf.Variable(False, trainable=False, name="reset_called")
        self._compiled_current = tf.function(self._reset_if_needed, autograph=False)

    @autograph.as_is
    def _current_time_step(self) -> TimeStep:
        return self._compiled_current()

    def _reset_if_needed(self) -> TimeStep:
        return tf.cond(self._reset_called, super()._current_time_step, self.reset)

    def _step_and_store(self, action: Any) -> TimeStep:
        self._reset_if_needed()
        return super()._step_and_store(action)

    def _first_time_step(self) -> TimeStep:
        self._reset_called.assign(True)
        rewards = tf.nest.map_structure(tf.zeros_like, self._time_step_variables.reward)
        return self._bandit_time_step(StepType.FIRST, rewards, 1)

    def _advance_time_step(self, action: Any, checks: list[Any]) -> TimeStep:
        with tf.control_dependencies(checks):
            reward = self._apply_action(action)
            return self._update_time_step(self._bandit_time_step(StepType.LAST, reward, 0))

    def _bandit_time_step(self, step_type: Any, reward: Any, discount: int) -> TimeStep:
        stored = self._time_step_variables
        discounts = tf.constant(discount, stored.discount.dtype, stored.discount.shape)
        return TimeStep(tf.fill([self.batch_size], step_type), reward, discounts, self._observe())
