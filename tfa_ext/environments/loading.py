"""Makes a `TFEnvironment` from a name, a class or an object."""

import contextlib
import copy
import importlib
import sys
from collections.abc import Iterable
from typing import Any

import gymnasium
from tf_agents.environments import (
    batched_py_environment,
    py_environment,
    tf_environment,
    tf_py_environment,
)

from tfa_ext.environments import bandits, control
from tfa_ext.environments.gymnasium_env import GymnasiumBatch
from tfa_ext.utils import rng
from tfa_ext.utils.counts import check_count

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
_ROWS_WORTH_A_THREAD = 8


def load(
    name: Any, *, batch_size: int = 1, seed: int | None = None, **options: Any
) -> tf_environment.TFEnvironment:
    """A batched environment.

    Args:
        name: One of `READY_MADE`, such as `tf/Pendulum` or `bandit/Linear`; a Gymnasium id
            (`Pendulum-v1`, `my_module:MyEnv-v0`); or `my_module:MyClass`. Or a `gymnasium.Env` or
            a `PyEnvironment`: a class or function that makes one, an object, or a list of them,
            one per row. Further rows are copies of a Gymnasium object.
        batch_size: The number of rows.
        seed: Fixes every episode. Gymnasium's row `i` starts with `reset(seed=seed + i)`.
        **options: Passed to the ready-made class, to `gymnasium.make`, or to the function.
    """
    check_count("batch_size", batch_size)
    seed = None if seed is None else rng.resolve(seed)
    if isinstance(name, str) and name.lower().startswith(("tf/", "bandit/")):
        if name not in READY_MADE:
            raise ValueError(f"no environment {name!r}; there are {', '.join(READY_MADE)}")
        env = READY_MADE[name](batch_size=batch_size, seed=seed, **options)
    else:
        # MuJoCo steps without Python's lock, and Gymnasium's own tasks for it share no state.
        threaded = entry_point(name).startswith("gymnasium.envs.mujoco.") and not options
        rows = _rows(name, batch_size, options)
        batch = _batch(rows, seed, threaded and batch_size >= _ROWS_WORTH_A_THREAD)
        env = tf_py_environment.TFPyEnvironment(batch)
    env.loaded_by_name = None if options else name_of(name)  # For a run to store.
    return env


def name_of(source: Any) -> str | None:
    """The name by which `load` finds this environment or class again, if there is one."""
    if (
        isinstance(source, type)
        and _class_in(sys.modules.get(source.__module__), source.__name__) is source
    ):
        return f"{source.__module__}:{source.__name__}"
    return source if isinstance(source, str) else None


def entry_point(name: Any) -> str:
    """What Gymnasium has registered under this id, or nothing."""
    spec = gymnasium.registry.get(name) if isinstance(name, str) else None
    return str(spec.entry_point) if spec else ""


def _batch(envs: list[Any], seed: int | None, threaded: bool) -> py_environment.PyEnvironment:
    if len({id(getattr(env, "unwrapped", env)) for env in envs}) < len(envs):
        raise ValueError("each row needs an environment of its own, got the same object twice")
    if all(isinstance(env, gymnasium.Env) for env in envs):
        return GymnasiumBatch(envs, seed, threaded)
    for env in envs:
        if not isinstance(env, py_environment.PyEnvironment):
            raise TypeError(
                "expected a Gymnasium id, a gymnasium.Env or a PyEnvironment, a list of them or a "
                f"function that returns one, got {type(env).__module__}.{type(env).__name__}"
            )
    batch = envs[0] if len(envs) == 1 else batched_py_environment.BatchedPyEnvironment(envs, False)
    if seed is not None:
        seed_rows(batch, range(seed, seed + (batch.batch_size or 1)))
    return batch


def seed_rows(env: py_environment.PyEnvironment, seeds: Iterable[int]) -> None:
    """Gives each row of a Python environment its seed, if it takes one."""
    seeds = list(map(int, seeds))
    with contextlib.suppress(NotImplementedError):
        if isinstance(env, batched_py_environment.BatchedPyEnvironment):
            for row, seed in zip(env.envs, seeds, strict=True):
                row.seed(seed)
        else:
            env.seed(seeds if env.batched else seeds[0])


def _class_in(module: Any, name: str) -> type | None:
    """Only an environment class counts, since a stored run may have chosen the name."""
    found = vars(module).get(name) if module else None
    kinds = (gymnasium.Env, py_environment.PyEnvironment)
    return found if isinstance(found, type) and issubclass(found, kinds) else None


def _by_name(name: str, count: int, options: dict[str, Any]) -> list[Any]:
    module, _, rest = name.rpartition(":")
    if ":" in module or name.endswith(".py"):
        raise ValueError(f"expected my_module:MyEnv-v0 or my_module:MyClass, got {name!r}")
    try:
        cls = module and _class_in(importlib.import_module(module.removesuffix(".py")), rest)
        # Gymnasium would take a missing class `Pendulum` for its own Pendulum-v1.
        if module and not cls and rest not in gymnasium.registry:
            raise ValueError(
                f"cannot load the environment {name!r}: {module} has no environment class "
                f"{rest}, and registers no such id"
            )
        return [cls(**options) if cls else gymnasium.make(rest, **options) for _ in range(count)]
    except (gymnasium.error.Error, ImportError) as error:
        raise ValueError(f"cannot load the environment {name!r}: {error}") from error


def _rows(source: Any, count: int, options: dict[str, Any]) -> list[Any]:
    if isinstance(source, str):
        return _by_name(source, count, options)
    if callable(source):
        return [source(**options) for _ in range(count)]
    if options:
        raise TypeError(f"{', '.join(options)}: cannot be applied to an environment already made")
    if isinstance(source, (list, tuple)):
        if not source or count not in (1, len(source)):
            raise ValueError(f"expected {count} environments, got {len(source)}")
        return list(source)
    if count > 1 and isinstance(source, py_environment.PyEnvironment):
        raise ValueError("copies of a PyEnvironment would share a random stream; pass its class")
    if count > 1 and isinstance(getattr(source, "unwrapped", None), gymnasium.utils.EzPickle):
        raise ValueError(
            f"a copy of {type(source.unwrapped).__name__} loses any change made to it; "
            "pass a function that makes one, or a list"
        )
    copies = [copy.deepcopy(source) for _ in range(count - 1)]
    for env in copies:
        env.np_random = None  # Or unseeded copies would all replay the original's episodes.
    return [source, *copies]
