"""Makes a `TFEnvironment` from a name or from Gymnasium objects."""

import copy
import numbers
from typing import Any

import gymnasium
from tf_agents.environments import tf_environment, tf_py_environment

from tfa_ext.environments import bandits, control
from tfa_ext.environments.gymnasium_env import GymnasiumBatch
from tfa_ext.utils import rng

READY_MADE: dict[str, Any] = {
    "tf/Acrobot": control.Acrobot,
    "tf/CartPole": control.CartPole,
    "tf/MountainCarContinuous": control.MountainCarContinuous,
    "tf/Pendulum": control.Pendulum,
    "bandit/Bernoulli": bandits.Bernoulli,
    "bandit/Digits": bandits.digits,
    "bandit/Linear": bandits.Linear,
    "bandit/PerArm": bandits.PerArm,
    "bandit/Table": bandits.Table,
    "bandit/Wheel": bandits.Wheel,
}


def load(
    name: Any, *, batch_size: int = 1, seed: int | None = None, **options: Any
) -> tf_environment.TFEnvironment:
    """A batched environment.

    Args:
        name: One of `READY_MADE`, such as `tf/Pendulum` or `bandit/Linear`. Or, from Gymnasium,
            an id (`Pendulum-v1`, `my_module:MyEnv-v0`), a function that returns an environment,
            an environment (copied for further rows), or a list of them, one per row.
        batch_size: The number of rows.
        seed: Fixes every episode. Gymnasium's row `i` starts with `reset(seed=seed + i)`.
        **options: Passed to the ready-made class, to `gymnasium.make`, or to the function.
    """
    if not isinstance(batch_size, numbers.Integral) or batch_size < 1:
        raise ValueError(f"batch_size: expected a whole number from 1, got {batch_size!r}")
    seed = None if seed is None else rng.resolve(seed)
    if isinstance(name, str) and name.lower().startswith(("tf/", "bandit/")):
        if name not in READY_MADE:
            raise ValueError(f"no environment {name!r}; there are {', '.join(READY_MADE)}")
        return READY_MADE[name](batch_size=batch_size, seed=seed, **options)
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
        if source.count(":") > 1:
            raise ValueError(f"expected an id such as my_module:MyEnv-v0, got {source!r}")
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
    if count > 1 and isinstance(getattr(source, "unwrapped", None), gymnasium.utils.EzPickle):
        raise ValueError(
            f"a copy of {type(source.unwrapped).__name__} loses any change made to it; "
            "pass a function that makes one, or a list"
        )
    copies = [copy.deepcopy(source) for _ in range(count - 1)]
    for env in copies:
        env.np_random = None  # Or unseeded copies would all replay the original's episodes.
    return [source, *copies]
