"""Gymnasium's classic control tasks as in-graph environments, with its constants and time limits.

Each state is a tuple of `[batch]` vectors, in the order of Gymnasium's `state`.
"""

import math
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step

from tfa_ext.environments.episodic import EpisodicEnvironment
from tfa_ext.environments.trigonometry import sin_cos
from tfa_ext.utils.rng import Seed

Step = tuple[Any, Any, Any]


class _Control(EpisodicEnvironment):
    observation_bounds: tuple[Any, Any]
    action: Any
    time_limit: int
    # A first state is uniform between these.
    start: tuple[tuple[float, float], ...]
    state_dtype = tf.float32

    def __init__(
        self, batch_size: int = 1, seed: int | None = None, max_episode_steps: int | None = None
    ) -> None:
        observation = BoundedTensorSpec(
            np.shape(self.observation_bounds[0]), tf.float32, *self.observation_bounds
        )
        limit = self.time_limit if max_episode_steps is None else max_episode_steps
        spec = time_step.time_step_spec(observation)
        super().__init__(spec, self.action, batch_size, seed=seed, max_episode_steps=limit)

    def initial(self, seed: Seed) -> Any:
        shape = [len(self.start), self.batch_size]
        # Bounds of the full shape, since broadcasting a column costs more than the draw.
        low, high = np.broadcast_to(np.transpose(self.start)[..., None], [2, *shape])
        return tuple(tf.unstack(seed.uniform(shape, low, high, self.state_dtype)))

    def observe(self, state: Any, seed: Seed) -> Any:
        # Faster than stacking along the second axis, which copies one number at a time.
        return tf.cast(tf.transpose(tf.stack(self._features(*state))), tf.float32)

    def _features(self, *state: tf.Tensor) -> Any:
        return state


def _symmetric(*limits: Any) -> tuple[Any, Any]:
    return -np.array(limits), np.array(limits)


def _wrap(angle: tf.Tensor) -> tf.Tensor:
    return angle - 2 * math.pi * tf.math.rint(angle * (0.5 / math.pi))


class Pendulum(_Control):
    """Swing a pendulum up and hold it there, as in Pendulum-v1. State: angle, angular speed."""

    observation_bounds = _symmetric(1, 1, 8)
    action = BoundedTensorSpec([1], tf.float32, -2, 2)
    time_limit = 200
    start = ((-math.pi, math.pi), (-1, 1))

    def transition(self, state: Any, action: Any, seed: Seed) -> Step:
        angle, speed, torque = _wrap(state[0]), state[1], tf.squeeze(action, 1)
        reward = -0.001 * tf.square(torque) - 0.1 * tf.square(speed) - tf.square(angle)
        # Over 0.05 s, gravity accelerates by 15 sin(angle) and a unit of torque by 3.
        speed = tf.clip_by_value(speed + 0.75 * sin_cos(angle)[0] + 0.15 * torque, -8, 8)
        return (angle + 0.05 * speed, speed), reward, None

    def _features(self, *state: tf.Tensor) -> Any:
        return *sin_cos(state[0])[::-1], state[1]


class CartPole(_Control):
    """Balance a pole, as in CartPole-v1. State: position, speed, angle, angular speed."""

    _MAX_POSITION, _MAX_ANGLE = 2.4, math.radians(12)

    observation_bounds = _symmetric(
        2 * _MAX_POSITION, np.finfo("f").max, 2 * _MAX_ANGLE, np.finfo("f").max
    )
    action = BoundedTensorSpec([], tf.int64, 0, 1)
    time_limit = 500
    start = ((-0.05, 0.05),) * 4

    def transition(self, state: Any, action: Any, seed: Seed) -> Step:
        position, speed, angle, spin = state
        sin, cos = sin_cos(angle)
        # A 1 kg cart, a 0.1 kg pole of half-length 0.5 m, 10 N either way, Euler steps of 0.02 s.
        mass, moment = 1.1, 0.1 * 0.5
        push = (
            tf.cast(action, tf.float32) * (20 / mass)
            - 10 / mass
            + moment / mass * tf.square(spin) * sin
        )
        turn = (9.8 * sin - cos * push) / (0.5 * 4 / 3 - moment / mass * tf.square(cos))
        rates = speed, push - moment / mass * turn * cos, spin, turn
        state = tuple(value + 0.02 * rate for value, rate in zip(state, rates, strict=True))
        fallen = (tf.abs(state[0]) > self._MAX_POSITION) | (tf.abs(state[2]) > self._MAX_ANGLE)
        return state, tf.ones_like(position), fallen


class MountainCarContinuous(_Control):
    """Rock a car out of a valley, as in MountainCarContinuous-v0. State: position, speed."""

    observation_bounds = ([-1.2, -0.07], [0.6, 0.07])
    action = BoundedTensorSpec([1], tf.float32, -1, 1)
    time_limit = 999
    start = ((-0.6, -0.4), (0, 0))

    def transition(self, state: Any, action: Any, seed: Seed) -> Step:
        (position, speed), force = state, tf.squeeze(action, 1)
        speed = tf.clip_by_value(
            speed + 0.0015 * force - 0.0025 * sin_cos(3 * position)[1], -0.07, 0.07
        )
        position = tf.clip_by_value(position + speed, -1.2, 0.6)
        speed = tf.where(position <= -1.2, tf.maximum(speed, 0), speed)  # The wall stops the car.
        arrived = (position >= 0.45) & (speed >= 0)
        return (
            (position, speed),
            100 * tf.cast(arrived, tf.float32) - 0.1 * tf.square(force),
            arrived,
        )


class Acrobot(_Control):
    """Swing a two-link arm above a line, as in Acrobot-v1. State: two angles, their speeds."""

    _MAX_SPEEDS = 4 * math.pi, 9 * math.pi

    observation_bounds = _symmetric(1, 1, 1, 1, *_MAX_SPEEDS)
    action = BoundedTensorSpec([], tf.int64, 0, 2)
    time_limit = 500
    start = ((-0.1, 0.1),) * 4
    state_dtype = tf.float64  # At speed, one float32 step is off by more than 1e-5.

    def transition(self, state: Any, action: Any, seed: Seed) -> Step:
        # One Runge-Kutta step, vector by vector: stacked, it takes three times as long under XLA.
        torque, dt = tf.cast(action - 1, tf.float64), 0.2
        slopes = [self._rates(state, torque)]
        for fraction in (0.5, 0.5, 1.0):
            ahead = [x + fraction * dt * rate for x, rate in zip(state, slopes[-1], strict=True)]
            slopes.append(self._rates(ahead, torque))
        upper, lower, *speeds = (
            x + dt / 6 * (a + 2 * (b + c) + d) for x, a, b, c, d in zip(state, *slopes, strict=True)
        )
        speeds = [
            tf.clip_by_value(s, -most, most)
            for s, most in zip(speeds, self._MAX_SPEEDS, strict=True)
        ]
        above = sin_cos(upper)[1] + sin_cos(upper + lower)[1] < -1
        return (_wrap(upper), _wrap(lower), *speeds), tf.cast(above, tf.float32) - 1, above

    def _features(self, *state: tf.Tensor) -> Any:
        return *sin_cos(state[0])[::-1], *sin_cos(state[1])[::-1], *state[2:]

    @staticmethod
    def _rates(state: Any, torque: tf.Tensor) -> list[tf.Tensor]:
        """Solves M a = f for links of unit mass, length and inertia, with their mass centred."""
        upper, lower, upper_speed, lower_speed = state
        (sin, cos), (upper_sin, upper_cos) = sin_cos(lower), sin_cos(upper)
        m11, m12, m22 = 3.5 + cos, 1.25 + 0.5 * cos, 1.25
        sag = 4.9 * (upper_sin * cos + upper_cos * sin)
        f1 = sin * lower_speed * (0.5 * lower_speed + upper_speed) - 14.7 * upper_sin - sag
        f2 = torque - 0.5 * sin * tf.square(upper_speed) - sag
        determinant = m11 * m22 - tf.square(m12)
        accelerations = (m22 * f1 - m12 * f2) / determinant, (m11 * f2 - m12 * f1) / determinant
        return [upper_speed, lower_speed, *accelerations]
