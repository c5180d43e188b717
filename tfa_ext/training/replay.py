"""A uniform replay buffer in host memory."""

import functools
import math
import zlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.agents.n_step import fold

_ALIGNMENT = 64  # Of a tensor's memory, in bytes.


class Batch(NamedTuple):
    """Sampled transitions."""

    observation: Any
    action: Any
    reward: Any
    discount: Any
    next_observation: Any


class ReplayBuffer:
    """A ring of time steps that holds each observation once and samples only real transitions.

    Step `t` of environment `i` lies in slot `t * num_envs + i`, so its successor lies `num_envs`
    slots on. An episode's final observation takes a slot too, and counts towards `capacity`.
    """

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Any,
        capacity: int,
        num_envs: int = 1,
        seed: int | None = None,
    ) -> None:
        self._num_envs = num_envs
        self._slots = (-(-capacity // num_envs) + 1) * num_envs
        self._time_steps, self._actions = tf.nest.map_structure(
            lambda spec: np.zeros(
                (self._slots, *spec.shape), tf.as_dtype(spec.dtype).as_numpy_dtype
            ),
            (time_step_spec, action_spec),
        )
        self._written = 0
        # The slots that start a transition, oldest first, as a ring of their own.
        self._starts = np.zeros(self._slots, np.int64)
        self._is_start = np.zeros(self._slots, bool)
        self._oldest = self._size = 0
        self.rng = np.random.default_rng(seed)

    def __len__(self) -> int:
        return self._size

    @property
    def transition_bytes(self) -> int:
        """The size of one sampled transition."""
        stored = (self._time_steps, self._time_steps.observation, self._actions)
        return sum(array.nbytes for array in tf.nest.flatten(stored)) // self._slots

    def start(self, time_step: TimeStep) -> None:
        """Stores the `[num_envs]` time step that the next `add` goes on from."""
        if self._written:  # The episodes before were cut off, and have no successor.
            self._time_steps.step_type[self._slots_from(self._written - self._num_envs, 1)] = (
                StepType.LAST
            )
        self._append(tf.nest.map_structure(lambda leaf: np.asarray(leaf)[None], time_step))

    def add(self, actions: Any, next_time_steps: TimeStep) -> int:
        """Stores `[time, num_envs]` actions and their outcomes; counts the transitions."""
        if not self._written:
            raise RuntimeError("call start() with the first time step before add()")
        length, room = len(next_time_steps.step_type), self._slots // self._num_envs - 1
        if length > room:
            return sum(
                self.add(*_slice((actions, next_time_steps), slice(first, first + room)))
                for first in range(0, length, room)
            )
        slots = self._slots_from(self._written - self._num_envs, length)
        _store(self._actions, slots, actions)
        self._append(next_time_steps)
        return self._admit(slots)

    def add_episodes(self, time_steps: TimeStep, actions: Any) -> int:
        """Stores `[time]` steps of one environment, ending with a LAST one, and their actions."""
        slots = self._slots_from(self._written, len(time_steps.step_type))
        self._append(time_steps)
        _store(self._actions, slots, actions)
        return self._admit(slots)

    def sample(
        self, *shape: int, n_step: int = 1, gamma: float = 1.0, out: Batch | None = None
    ) -> Batch:
        """Transitions drawn uniformly with replacement, with `shape` as the outer dimensions.

        Each spans `n_step` steps, or as many as its episode has, as in `to_n_step_transition`.
        Given `out`, the result lies at the start of its arrays.
        """
        if not self._size and np.prod(shape):
            raise ValueError("cannot sample from an empty replay buffer")
        picks = self.rng.integers(self._oldest, self._oldest + self._size, shape)
        now, steps = self._starts.take(picks, mode="wrap"), self._time_steps
        later = np.add.outer(self._num_envs * np.arange(1, n_step + 1), now)
        rewards, discounts = _take((steps.reward, steps.discount), later)
        goes_on = _take(self._is_start, later[:-1])
        reward, discount, length = fold(rewards, discounts, goes_on, gamma, np.where)
        if out is None:
            out = self.empty_batch(*shape)
        batch = _slice(out, slice(shape[0]))
        batch.reward[:], batch.discount[:] = reward, discount
        _take_into((batch.observation, batch.action), (steps.observation, self._actions), now)
        _take_into(batch.next_observation, steps.observation, now + length * self._num_envs)
        return batch

    def empty_batch(self, *shape: int) -> Batch:
        """Zeros for `sample` to fill, which TensorFlow can read without copying them."""
        steps = self._time_steps
        stored = steps.observation, self._actions, steps.reward, steps.discount, steps.observation
        return tf.nest.map_structure(
            lambda array: _aligned_zeros((*shape, *array.shape[1:]), array.dtype), Batch(*stored)
        )

    @property
    def oldest_slot(self) -> int:
        """The first slot that is still held, counting from the first ever written."""
        return max(self._written - self._slots, 0)

    def checksum(self) -> int:
        """Of everything stored."""
        arrays = tf.nest.flatten((self._time_steps, self._actions))
        return functools.reduce(lambda crc, array: zlib.crc32(array, crc), arrays, 0)

    def export(self, since: int) -> tuple[int, list[np.ndarray]]:
        """The first slot that changed after `since` slots were written, and all data from it on."""
        first = max(since - self._num_envs, self.oldest_slot)
        slots = np.arange(first, self._written)
        return first, _take(tf.nest.flatten((self._time_steps, self._actions)), slots)

    def restore(self, exports: Iterable[tuple[int, list[np.ndarray]]]) -> None:
        """Replaces the contents with those of successive exports."""
        self._is_start[:] = False
        self._oldest = self._size = 0
        for first, arrays in exports:
            self._written = first
            steps, actions = tf.nest.pack_sequence_as((self._time_steps, self._actions), arrays)
            slots = self._slots_from(self._written, len(steps.step_type) // self._num_envs)
            self._append(steps)
            _store(self._actions, slots, actions)
            self._admit(slots[: -self._num_envs])

    def _admit(self, slots: np.ndarray) -> int:
        starts = slots[self._time_steps.step_type[slots] != StepType.LAST]
        self._is_start[starts] = True
        self._starts.put(self._oldest + self._size + np.arange(len(starts)), starts, mode="wrap")
        self._size += len(starts)
        return len(starts)

    def _append(self, time_steps: TimeStep) -> None:
        slots = self._slots_from(self._written, np.size(time_steps.step_type) // self._num_envs)
        overwritten = int(np.count_nonzero(self._is_start[slots]))
        self._oldest = (self._oldest + overwritten) % self._slots
        self._size -= overwritten
        self._is_start[slots] = False
        _store(self._time_steps, slots, time_steps)
        self._written += len(slots)

    def _slots_from(self, first: int, length: int) -> np.ndarray:
        return (first + np.arange(length * self._num_envs)) % self._slots


def _store(arrays: Any, slots: np.ndarray, values: Any) -> None:
    for array, value in zip(tf.nest.flatten(arrays), tf.nest.flatten(values), strict=True):
        array[slots] = np.reshape(value, (len(slots), *array.shape[1:]))


def _take(arrays: Any, slots: np.ndarray) -> Any:
    return tf.nest.map_structure(lambda array: array.take(slots, axis=0, mode="wrap"), arrays)


def _take_into(targets: Any, arrays: Any, slots: np.ndarray) -> None:
    for target, array in zip(tf.nest.flatten(targets), tf.nest.flatten(arrays), strict=True):
        array.take(slots, axis=0, out=target, mode="wrap")


def _aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    if dtype.hasobject:
        return np.full(shape, b"", dtype)
    memory = np.zeros(math.prod(shape) * dtype.itemsize + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -memory.ctypes.data % _ALIGNMENT)


def _slice(nest: Any, part: slice) -> Any:
    return tf.nest.map_structure(lambda leaf: leaf[part], nest)
