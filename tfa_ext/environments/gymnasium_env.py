"""Gymnasium environments, stepped side by side as one batched TF-Agents environment."""

from collections.abc import Callable, Sequence
from concurrent import futures
from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf
from tf_agents.environments import py_environment
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.environments.spaces import space_to_spec

_FIRST, _MID, _LAST = int(StepType.FIRST), int(StepType.MID), int(StepType.LAST)


class GymnasiumBatch(py_environment.PyEnvironment):
    """Each row restarts by itself on the step after its LAST, ignoring that step's action.

    Row `i` is seeded with `seed + i` on its first reset, as in Gymnasium's vector environments.
    With `threaded`, a second thread steps half of the rows, which must then share no state.
    """

    def __init__(
        self, envs: Sequence[gymnasium.Env], seed: int | None = None, threaded: bool = False
    ) -> None:
        super().__init__()
        self._helper = futures.ThreadPoolExecutor(1) if threaded else None
        self.envs = list(envs)
        first = self.envs[0]
        for row, env in enumerate(self.envs):
            for side in ("observation_space", "action_space"):
                if getattr(env, side) != getattr(first, side):
                    raise ValueError(
                        f"environment {row}: expected the {side} {getattr(first, side)}, "
                        f"got {getattr(env, side)}"
                    )
        self._observation_spec = space_to_spec(first.observation_space, "observation")
        self._action_spec = space_to_spec(first.action_space, "action")
        self._stack = _stacker(self._observation_spec, "observation")
        self._infos: list[dict[str, Any]] = [{} for _ in self.envs]
        self._ended = [True] * len(self.envs)
        self.seed(seed)

    @property
    def batched(self) -> bool:
        return True

    @property
    def batch_size(self) -> int:
        return len(self.envs)

    def observation_spec(self) -> Any:
        return self._observation_spec

    def action_spec(self) -> Any:
        return self._action_spec

    def seed(self, seed: Any) -> None:
        """One seed to count up from, or one per row. It takes effect on each row's next reset."""
        rows = len(self.envs)
        if seed is not None and not np.ndim(seed):
            seed = range(int(seed), int(seed) + rows)
        self._seeds: list[Any] = [None] * rows if seed is None else list(map(int, seed))

    def get_info(self) -> list[dict[str, Any]]:
        """The latest `info` of each row."""
        return list(self._infos)

    def render(self, mode: str = "rgb_array") -> Any:
        """Each row's frame, in the `render_mode` that the environments were made with."""
        return np.stack([env.render() for env in self.envs])  # type: ignore[misc]

    def close(self) -> None:
        if self._helper is not None:
            self._helper.shutdown()
            self._helper = None
        for env in self.envs:
            env.close()

    def _reset(self) -> TimeStep:
        self._ended = [True] * len(self.envs)
        return self._step(None)

    def _step(self, action: Any) -> TimeStep:
        size = len(self.envs)
        step_type = np.empty(size, np.int32)
        reward, discount = np.empty(size, np.float32), np.empty(size, np.float32)
        observations: list[Any] = [None] * size

        def advance(rows: range) -> None:
            for row in rows:
                env = self.envs[row]
                if self._ended[row]:
                    observations[row], self._infos[row] = env.reset(seed=self._seeds[row])
                    self._seeds[row], self._ended[row] = None, False
                    step_type[row], reward[row], discount[row] = _FIRST, 0.0, 1.0
                    continue
                observations[row], gain, terminated, truncated, self._infos[row] = env.step(
                    _take_row(action, self._action_spec, row, size)
                )
                self._ended[row] = bool(terminated or truncated)
                step_type[row] = _LAST if self._ended[row] else _MID
                reward[row] = gain.item() if isinstance(gain, np.ndarray) else float(gain)
                # A time limit is not the end of the task: its last value is still bootstrapped.
                discount[row] = 0.0 if terminated else 1.0

        if self._helper is None:
            advance(range(size))
        else:
            other_half = self._helper.submit(advance, range(size // 2))
            try:
                advance(range(size // 2, size))
            finally:
                other_half.result()
        return TimeStep(step_type, reward, discount, self._stack(observations))


def _take_row(action: Any, spec: Any, row: int, size: int) -> Any:
    if isinstance(spec, (dict, tuple)):
        return tf.nest.map_structure(lambda a, s: _take_row(a, s, row, size), action, spec)
    action = np.asarray(action)
    if action.shape != (size, *spec.shape):
        raise ValueError(f"action: expected shape {(size, *spec.shape)}, got {action.shape}")
    # A copy, since an environment may change its action in place and TensorFlow owns this memory.
    return action[row].astype(spec.dtype, casting="same_kind")


def _stacker(spec: Any, path: str) -> Callable[[list[Any]], Any]:
    """A function from one value per row to a batch, built once to keep the step short."""
    if isinstance(spec, dict):
        by_key = {key: _stacker(child, f"{path}/{key}") for key, child in spec.items()}
        return lambda rows: {
            key: stack([row[key] for row in rows]) for key, stack in by_key.items()
        }
    if isinstance(spec, tuple):
        by_index = [_stacker(child, f"{path}/{i}") for i, child in enumerate(spec)]
        return lambda rows: tuple(stack([r[i] for r in rows]) for i, stack in enumerate(by_index))

    def stack_leaf(rows: list[Any]) -> np.ndarray:
        batch = np.array(rows, spec.dtype)
        if batch.shape[1:] != spec.shape:
            raise ValueError(f"{path}: expected shape {spec.shape}, got {batch.shape[1:]}")
        return batch

    return stack_leaf
