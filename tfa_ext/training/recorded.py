"""Reads a recorded dataset into a replay buffer."""

from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories.time_step import StepType, TimeStep
from tf_agents.trajectories.trajectory import Trajectory, Transition
from tf_agents.utils import nest_utils

from tfa_ext.agents import masks
from tfa_ext.training.replay import ReplayBuffer
from tfa_ext.utils import get_example_decoder, nests
from tfa_ext.utils.records import breaks, grouping, streams
from tfa_ext.utils.simplex import is_simplex


def load_replay(dataset: Any, agent: Any, seed: int | None = None) -> ReplayBuffer:
    """Every transition of a dataset of `Trajectory` or `Transition` records, in memory.

    Raises ValueError, naming the leaf, if the data does not fit the agent or is not finite.
    """
    found = streams.find(dataset)
    place = f"the dataset {dataset} does not fit the agent"
    spec = _used_leaves(streams.common_spec(found), agent, place)
    decode = get_example_decoder(spec, True, streams.images_are_compressed(found, spec))
    is_pairs = isinstance(spec, Transition)
    if is_pairs and getattr(agent, "n_step_update", 1) > 1:
        raise ValueError(f"{place}: n-step returns need Trajectory records, got Transitions")
    parts = []
    for stream in found:
        blocks: Any = stream.blocks()
        if not is_pairs:
            episodes = grouping.episodes(blocks, stream.num_envs, grouping.episode_starts(spec))
            blocks = grouping.joined(episodes)
        for block in blocks:
            rows = tf.nest.map_structure(np.asarray, decode(block))
            part = _from_pairs(rows) if is_pairs else _from_episodes(rows, breaks.find(block))
            _check_values(*part, agent, place)
            parts.append(part)
    capacity = sum(len(steps.step_type) for steps, _ in parts)
    if not any(np.any(steps.step_type != StepType.LAST) for steps, _ in parts):
        raise ValueError(f"the dataset {dataset} holds no transition")
    replay = ReplayBuffer(agent.time_step_spec, (agent.action_spec, ()), capacity, seed=seed)
    parts.reverse()
    while parts:  # Each part is freed once it is copied.
        steps, actions = parts.pop()
        replay.add_episodes(steps, (actions, ()))
    return replay


def _used_leaves(spec: Any, agent: Any, place: str) -> Any:
    """The stored spec without the policy's own data, once it is known to fit."""
    if isinstance(spec, Trajectory):
        spec = spec._replace(policy_info=())
        stored = _roles(spec, spec, spec)
    elif isinstance(spec, Transition):
        spec = spec._replace(action_step=spec.action_step._replace(state=(), info=()))
        stored = _roles(*spec)
    else:
        raise ValueError(
            f"{place}: expected Trajectory or Transition records, got {type(spec).__name__}"
        )
    expected = _roles(agent.time_step_spec, agent.collect_data_spec, agent.time_step_spec)
    nests.check_same_leaves(expected, stored, place)
    leaves = nests.leaves_by_path({"action": stored["action"]})
    for path, ours in nests.leaves_by_path({"action": agent.action_spec}).items():
        for side in ("minimum", "maximum"):
            bound = getattr(ours, side, None)
            if np.any(getattr(leaves[path], side, bound) != bound):
                theirs = getattr(leaves[path], side)
                raise ValueError(f"{place}: {path}: expected the {side} {bound}, got {theirs}")
    return spec


def _roles(before: Any, acted: Any, after: Any) -> dict[str, Any]:
    return {
        "observation": before.observation,
        "action": acted.action,
        "reward": after.reward,
        "discount": after.discount,
    }


def _from_episodes(rows: Trajectory, starts: np.ndarray) -> tuple[TimeStep, Any]:
    """Time steps, LAST where no transition starts, and the action taken at each."""
    boundary, terminal = rows.step_type == StepType.LAST, rows.discount == 0
    # A terminal step needs no successor. Stock's D4RL files have none, and mark that step LAST.
    terminal &= ~boundary | starts | (np.roll(rows.discount, 1) != 0)
    ends = np.roll(starts, -1) | boundary
    source = np.repeat(np.arange(len(ends)), 1 + (ends & terminal))
    last = ends[source] & np.append(source[1:] != source[:-1], True)
    before = np.roll(source, 1)
    observation, action = tf.nest.map_structure(
        lambda leaf: leaf[source], (rows.observation, rows.action)
    )
    types = np.where(last, StepType.LAST, StepType.MID)
    return TimeStep(types, rows.reward[before], rows.discount[before], observation), action


def _from_pairs(rows: Transition) -> tuple[TimeStep, Any]:
    def alternate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.stack([first, second], 1).reshape(-1, *first.shape[1:])

    before, acted, after = rows
    steps, action = tf.nest.map_structure(
        alternate,
        (after._replace(observation=before.observation), acted.action),
        (after, acted.action),
    )
    real = (before.step_type != StepType.LAST) | (after.discount == 0)
    last = alternate(~real, np.ones_like(real))
    return steps._replace(step_type=np.where(last, StepType.LAST, StepType.MID)), action


def _check_values(steps: TimeStep, actions: Any, agent: Any, place: str) -> None:
    acted = steps.step_type != StepType.LAST
    specs = nests.leaves_by_path({"action": agent.action_spec})
    for (path, spec), values in zip(specs.items(), tf.nest.flatten(actions), strict=True):
        low, high = getattr(spec, "minimum", -np.inf), getattr(spec, "maximum", np.inf)
        if not np.all((values[acted] >= low) & (values[acted] <= high)):
            raise ValueError(f"{place}: {path}: expected values from {low} to {high}, got others")
        if is_simplex(spec) and not np.allclose(values[acted].sum(-1), 1, atol=1e-3):
            raise ValueError(f"{place}: {path}: expected shares that sum to 1, got others")
    mask = getattr(agent, "mask", None)
    if mask and mask.given and not mask.allows(steps.observation, actions, ~acted):
        raise ValueError(f"{place}: {masks.FORBIDDEN}")
    for path, values in nest_utils.flatten_with_joined_paths(steps):
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise ValueError(f"{place}: {path}: expected finite values, got NaN or infinity")
