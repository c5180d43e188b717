"""Logged bandit decisions: one context, action, reward and propensity per row."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.policies.utils import PolicyInfo
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories.time_step import StepType
from tf_agents.trajectories.trajectory import Trajectory
from tf_agents.utils import nest_utils

from tfa_ext import utils
from tfa_ext.utils.records import streams

MAX_ACTIONS = 100_000


class BanditLog(NamedTuple):
    """Checked rows. Action `i` stands for `labels[i]` where the log named its actions."""

    context: Any
    action: np.ndarray
    reward: np.ndarray
    propensity: np.ndarray
    num_actions: int
    labels: list[str] | None = None


def bandit_log(
    context: Any,
    action: Any,
    reward: Any,
    propensity: Any,
    *,
    data: Any = None,
    num_actions: int | None = None,
) -> BanditLog:
    """Checks a log given as arrays or, with a DataFrame as `data`, as the names of its columns.

    `context` is `[N, ...]` numbers or a dict or tuple of such; with `data`, a list of columns.
    Actions are whole numbers from 0, or names. `propensity` is the probability that the logging
    policy gave the action it took.
    """
    row_names = getattr(data, "index", None)

    def refuse(name: str, bad: np.ndarray, values: Any, wanted: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            label = (
                f" (index {row_names[row]})"
                if row_names is not None and row_names[row] != row
                else ""
            )
            raise ValueError(f"{name}: row {row}{label}: expected {wanted}, got {values[row]}")

    def numbers(name: str, values: Any) -> np.ndarray:
        array = np.asarray(values)
        if array.dtype.kind not in "biuf":
            cells = np.vectorize(_number, otypes=[np.float64])(array)
        else:
            cells = array.astype(np.float64)
        if cells.shape[:1] != actions.shape:
            raise ValueError(f"{name}: expected {len(actions)} rows, got the shape {cells.shape}")
        fits = np.abs(cells) <= np.finfo(np.float32).max
        refuse(name, ~fits.reshape(len(cells), -1).all(1), array, "finite numbers")
        return cells

    def column(name: Any) -> Any:
        if name not in data:
            raise ValueError(f"no column {name!r}; there are {list(data)}")
        return data[name]

    if data is not None:
        action, reward, propensity = map(column, (action, reward, propensity))
    actions = np.asarray(action)
    if actions.ndim != 1 or not len(actions):
        raise ValueError(
            f"action: expected one per row and at least one row, got the shape {actions.shape}"
        )
    if data is not None:
        names = [context] if isinstance(context, str) else context
        context = np.column_stack(
            [numbers(f"context column {name!r}", column(name)) for name in names]
        )
    context = _lists_as_arrays(context)
    paths = nest_utils.flatten_with_joined_paths({"context": context})
    leaves = [_as_context(numbers(path, leaf), leaf) for path, leaf in paths]
    context = tf.nest.pack_sequence_as(context, leaves)
    rewards, propensities = numbers("reward", reward), numbers("propensity", propensity)
    for name, values in (("reward", rewards), ("propensity", propensities)):
        if values.ndim != 1:
            raise ValueError(f"{name}: expected one number per row, got the shape {values.shape}")
    refuse(
        "propensity",
        (propensities <= 0) | (propensities > 1),
        propensities,
        "above 0 and at most 1",
    )
    labels = None
    if actions.dtype.kind in "OU" and any(isinstance(item, str) for item in actions):
        refuse(
            "action", np.array([not isinstance(item, str) for item in actions]), actions, "a name"
        )
        found, actions = np.unique(actions.astype(str), return_inverse=True)
        labels = found.tolist()
    arms, limit = numbers("action", actions), num_actions or MAX_ACTIONS
    refuse(
        "action",
        (arms < 0) | (arms >= limit) | (arms % 1 != 0),
        actions,
        f"a whole number below {limit}",
    )
    return BanditLog(
        context,
        arms.astype(np.int32),
        rewards,
        propensities,
        num_actions or int(arms.max()) + 1,
        labels,
    )


def write_bandit_log(path: str | os.PathLike[str], log: BanditLog, **writer_options: Any) -> None:
    """Stores a log as the kind of dataset that `tfa-ext collect` makes of a bandit."""
    rows = len(log.action)
    steps = Trajectory(
        step_type=np.full(rows, StepType.FIRST),
        observation=log.context,
        action=log.action,
        policy_info=PolicyInfo(log_probability=np.log(log.propensity).astype(np.float32)),
        next_step_type=np.full(rows, StepType.LAST),
        reward=log.reward.astype(np.float32),
        discount=np.zeros(rows, np.float32),
    )
    spec = tf.nest.map_structure(lambda leaf: tf.TensorSpec(leaf.shape[1:], leaf.dtype), steps)
    spec = spec._replace(action=BoundedTensorSpec([], tf.int32, 0, log.num_actions - 1))
    metadata = {**writer_options.pop("metadata", {}), "action_labels": log.labels}
    with utils.RecordWriter(path, spec, metadata=metadata, **writer_options) as writer:
        writer.write(steps)


def read_bandit_log(source: Any) -> BanditLog:
    """A whole dataset of `tfa-ext collect` on a bandit, or of `write_bandit_log`, in memory."""
    found = streams.find(source)
    spec = streams.common_spec(found)
    if not isinstance(
        getattr(getattr(spec, "policy_info", ()), "log_probability", ()), tf.TensorSpec
    ):
        raise ValueError(
            f"{source}: the propensities are missing: it has no policy_info/log_probability"
        )
    if not (hasattr(spec.action, "maximum") and spec.action.dtype.is_integer):
        raise ValueError(f"{source}: action: expected one bounded integer, got {spec.action}")
    labels = [stream.manifest and stream.manifest.metadata.get("action_labels") for stream in found]
    if any(other != labels[0] for other in labels):
        raise ValueError(f"{source}: its logs number their actions differently: {labels}")
    batches = list(utils.load_tfrecord_dataset(source, batch_size=1 << 14).as_numpy_iterator())
    if not batches:
        raise ValueError(f"{source}: holds no rows")
    steps = tf.nest.map_structure(lambda *parts: np.concatenate(parts), *batches)
    propensity = np.exp(steps.policy_info.log_probability.astype(np.float64))
    count = int(spec.action.maximum) + 1
    log = bandit_log(steps.observation, steps.action, steps.reward, propensity, num_actions=count)
    return log._replace(labels=labels[0] or None)


def _number(cell: Any) -> float:
    """NaN for text, `None` and pandas' missing value."""
    return float(cell) if isinstance(cell, (int, float, np.number, np.bool_)) else np.nan


def _lists_as_arrays(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _lists_as_arrays(child) for key, child in node.items()}
    return tuple(map(_lists_as_arrays, node)) if isinstance(node, tuple) else np.asarray(node)


def _as_context(cells: np.ndarray, original: np.ndarray) -> np.ndarray:
    """In its own dtype, since float32 would round ids."""
    return original if original.dtype.kind in "biuf" else cells
