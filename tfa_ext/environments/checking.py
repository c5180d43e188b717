"""Finds the mistakes that people make in environments of their own."""

import inspect
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import tensorflow as tf
from tf_agents.drivers.dynamic_step_driver import is_bandit_env
from tf_agents.environments import tf_environment
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.environments.loading import load
from tfa_ext.utils import nests, rng, spec_sampling

_FIRST, _MID, _LAST = int(StepType.FIRST), int(StepType.MID), int(StepType.LAST)
_NAMES = {_FIRST: "FIRST", _MID: "MID", _LAST: "LAST"}

# What kind of problem it is, and its description.
Problem = tuple[str, str]


def check_environment(env: Any, steps: int = 500) -> None:
    """Plays random actions, and raises ValueError with a line for each kind of problem found.

    Args:
        env: A `TFEnvironment`, or anything that `load` takes. It gets reset and stepped. Seeding is
            checked too for a Gymnasium class, or a class or function that takes a seed.
        steps: How long to play. Make it longer than an episode.
    """
    make = _seeded_maker(env)
    env = _as_tf_environment(make(0) if make else env)
    problems: dict[str, str] = {}
    history: list[TimeStep] = []
    try:
        for index, step in enumerate(_play(env, steps)):
            found = list(_spec_problems(env, step))
            if not any(kind.startswith("layout") for kind, _ in found):
                found += _order_problems(history[-1] if history else None, step, is_bandit_env(env))
                history.append(step)
            for kind, text in found:
                problems.setdefault(kind, f"step {index}: {text}")
        if make and not problems and not _same(history, _play(_as_tf_environment(make(0)), steps)):
            problems["seed"] = "seeding: two environments with the same seed gave different steps"
        if isinstance(env, tf.Module) and not problems and not _resumes(env):
            problems["resume"] = (
                "seeding: after a checkpoint was restored, the same actions gave different steps; "
                "keep all state in variables, and draw random numbers from the environment's seed"
            )
    except Exception as error:
        lines = [*problems.values(), f"it raised {type(error).__name__}: {error}"]
        raise ValueError(_report(lines)) from error
    if problems:
        raise ValueError(_report(list(problems.values())))


def _report(lines: list[str]) -> str:
    return "the environment has problems:" + "".join(f"\n- {line}" for line in lines)


def _seeded_maker(source: Any) -> Any:
    """A function from a seed to an environment, if `source` has a way to take one."""
    if not callable(source) or isinstance(source, tf.Module):
        return None
    parameters = inspect.signature(source).parameters
    if "seed" in parameters:
        return lambda seed: source(seed=seed)
    if isinstance(source, type):
        return (lambda _: source()) if issubclass(source, gymnasium.Env) else None
    required = (p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in parameters.values())
    return source if any(required) else None


def _as_tf_environment(env: Any) -> Any:
    if callable(env) and not isinstance(env, tf.Module):
        env = env()
    return env if isinstance(env, tf_environment.TFEnvironment) else load(env, seed=0)


def _play(env: Any, steps: int, reset: bool = True) -> Iterator[TimeStep]:
    spec, rows = env.action_spec(), env.batch_size
    is_choice = not tf.nest.is_nested(spec) and spec.dtype.is_integer

    @tf.function(autograph=False)
    def choose(index: tf.Tensor, observation: Any) -> Any:
        seed = rng.seed_at(0, index)
        if is_choice and isinstance(observation, dict) and "action_mask" in observation:
            return _legal_choices(spec, observation["action_mask"], rows, seed)
        return spec_sampling.sample(spec, [rows], seed)

    step = env.reset() if reset else env.current_time_step()
    for index in range(steps):
        yield tf.nest.map_structure(np.array, step)
        step = env.step(choose(tf.constant(index), step.observation))


def _legal_choices(spec: Any, mask: Any, rows: int, seed: rng.Seed) -> tf.Tensor:
    """The mask lists the choices of the first element, then those of the second, and so on."""
    flags = [tf.reshape(tf.cast(leaf, tf.bool), [rows, -1]) for leaf in tf.nest.flatten(mask)]
    legal = tf.concat(flags, 1)
    scores = tf.where(legal, seed.uniform(legal.shape), -1.0)
    sizes = np.broadcast_to(spec.maximum.astype(int) - spec.minimum + 1, spec.shape).ravel()
    best = tf.stack([tf.argmax(part, 1) for part in tf.split(scores, sizes, 1)], 1)
    return tf.cast(tf.reshape(best, [rows, *spec.shape]), spec.dtype) + spec.minimum


def _spec_problems(env: Any, step: TimeStep) -> Iterator[Problem]:
    specs = nests.leaves_by_path(env.time_step_spec())
    values = nests.flattener(env.time_step_spec())(step)
    for (path, spec), value in zip(specs.items(), values, strict=True):
        expected = nests.describe(tf.TensorSpec([env.batch_size, *spec.shape], spec.dtype))
        if nests.describe(value) != expected:
            yield f"layout {path}", f"{path}: expected {expected}, got {nests.describe(value)}"
        elif spec.dtype.is_floating and not np.isfinite(value).all():
            yield f"finite {path}", f"{path}: NaN or infinity"
        elif (
            hasattr(spec, "minimum")
            and (outside := (value < spec.minimum) | (value > spec.maximum)).any()
        ):
            bounds = f"values from {spec.minimum} to {spec.maximum}"
            yield f"bounds {path}", f"{path}: expected {bounds}, got {value[outside][0]}"


def _order_problems(before: TimeStep | None, step: TimeStep, is_bandit: bool) -> Iterator[Problem]:
    for row, kind in enumerate(step.step_type.tolist()):
        if before is None:
            allowed, event = [_FIRST], "reset"
        elif is_bandit:
            allowed, event = [_LAST], "an action on a bandit"
        else:
            previous = int(before.step_type[row])
            allowed, event = (
                [_FIRST] if previous == _LAST else [_MID, _LAST],
                _NAMES.get(previous, ""),
            )
        if kind not in allowed:
            wanted = " or ".join(_NAMES[k] for k in allowed)
            yield (
                f"order {event}",
                f"step_type: expected {wanted} after {event}, got {_NAMES.get(kind, kind)}",
            )
        if kind == _MID and not step.discount[row].any():
            yield (
                "discount",
                "discount: 0 on a MID step cuts off the return; end the episode with LAST",
            )


def _resumes(env: Any) -> bool:
    checkpoint = tf.train.Checkpoint(env=env)
    with tempfile.TemporaryDirectory() as folder:
        path = checkpoint.write(os.path.join(folder, "env"))
        expected = list(_play(env, 20, reset=False))
        checkpoint.read(path)
    return _same(expected, _play(env, 20, reset=False))


def _same(expected: Any, found: Any) -> bool:
    pairs = zip(tf.nest.flatten(expected), tf.nest.flatten(list(found)), strict=True)
    return all(np.array_equal(old, new) for old, new in pairs)
