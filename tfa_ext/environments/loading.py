"""Makes a `TFEnvironment` from a name or from Gymnasium objects."""

import copy
import numbers
from typing import Any

import gymnasium
from tf_agents.environments import tf_environment, tf_py_environment

from tfa_ext.environments.gymnasium_env import GymnasiumBatch


def load(
    name: Any, *, batch_size: int = 1, seed: int | None = None, **options: Any
) -> tf_environment.TFEnvironment:
    """A batched environment.

    Args:
        name: A Gymnasium id (`Pendulum-v1`, `my_module:MyEnv-v0`), a function that returns an
            environment, an environment (copied for further rows), or a list of them, one per row.
        batch_size: The number of rows.
        seed: Fixes every episode. Row `i` starts as Gymnasium's `reset(seed=seed + i)` does.
        **options: Passed to `gymnasium.make`, or to the function.
    """
    if not isinstance(batch_size, numbers.Integral) or batch_size < 1:
        raise ValueError(f"batch_size: expected a whole number from 1, got {batch_size!r}")
    if seed is not None and (not isinstance(seed, numbers.Integral) or seed < 0):
        raise ValueError(f"seed: expected a whole number from 0, got {seed!r}")
    envs = _gymnasium_envs(name, batch_size, options)
    for env in envs:
        if not isinstance(env, gymnasium.Env):
            raise TypeError(
                "expected a Gymnasium id, a gymnasium.Env, a list of them or a function that "
                f"returns one, got {type(env).__name__}"
            )
    if len({id(env.unwrapped) for env in envs}) < len(envs):
        raise ValueError("each row needs an environment of its own, got the same object twice")
    return tf_py_environment.TFPyEnvironment(GymnasiumBatch(envs, seed))


def _gymnasium_envs(source: Any, count: int, options: dict[str, Any]) -> list[Any]:
    if isinstance(source, str):
        try:
            return [gymnasium.make(source, **options) for _ in range(count)]
        except (gymnasium.error.Error, ImportError) as error:
            raise ValueError(f"cannot load the environment {source!r}: {error}") from error
    if callable(source):
        return [source(**options) for _ in range(count)]
    if options:
        raise TypeError(f"{', '.join(options)}: cannot be applied to an environment already made")
    if isinstance(source, (list, tuple)):
        if not source or count not in (1, len(source)):
            raise ValueError(f"expected {count} environments, got {len(source)}")
        return list(source)
    copies = [copy.deepcopy(source) for _ in range(count - 1)]
    for env in copies:
        env.np_random = None  # Or unseeded copies would all replay the original's episodes.
    return [source, *copies]
