"""A policy's steps in an environment, and the numbers that the figures show."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.distributions.utils import SquashToSpecNormal
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.agents import SquashedNormal
from tfa_ext.agents.action_distributions import is_bounded
from tfa_ext.agents.images import layout
from tfa_ext.training.evaluation import MAX_EPISODE_STEPS
from tfa_ext.training.rollout import rollout
from tfa_ext.utils import nests

_BLOCK_LENGTH, _MAX_BYTES = 100, 256 << 20
_BINS, _ROWS_PER_CALL, _KL_SAMPLES = 24, 512, 16
_MAX_GUESSED = 0.25  # Of a return's weight, which lies past a time limit.


class Column(NamedTuple):
    """One element of an action or observation: its values, and the edges of its bins."""

    name: str
    values: np.ndarray
    edges: np.ndarray

    @property
    def bins(self) -> np.ndarray:
        """Each value's bin. One on or past an outer edge falls in the edge bin."""
        return np.searchsorted(self.edges[1:-1], self.values, side="right")


class Experience(NamedTuple):
    """`[envs, time]` arrays. The action at a LAST step was never applied."""

    time_steps: TimeStep
    actions: Any
    observation_spec: Any
    action_spec: Any
    acted: np.ndarray

    def action_columns(self) -> list[Column]:
        """Every element of the action."""
        return _columns("action", self.action_spec, self.actions, self.acted)

    def observation_columns(self) -> list[Column]:
        """Every numeric element of the observation, images aside."""
        observation = self.time_steps.observation
        return _columns("observation", self.observation_spec, observation, self.acted)


def play(policy: Any, env: Any, steps: int = 5_000) -> Experience:
    """At least `steps` steps of any policy, and a whole episode of each row, up to 256 MB."""
    specs = (policy.action_spec, policy.info_spec)
    run = tf.function(
        lambda n, state: rollout(env, policy.action, specs, n, state), autograph=False
    )
    first, state = env.reset(), policy.get_initial_state(env.batch_size)
    stored = [tf.nest.map_structure(lambda leaf: np.asarray(leaf)[None], first)]
    room = min(_MAX_BYTES // sum(x.nbytes for x in tf.nest.flatten(stored)), MAX_EPISODE_STEPS)
    actions, ended, length = [], np.zeros(env.batch_size, bool), 0
    while length < max(room, 1) and (length * env.batch_size < steps or not ended.all()):
        count = max(1, min(_BLOCK_LENGTH, room - length))
        ((action, _), outcome), state = run(tf.constant(count), state)
        actions.append(action)
        stored.append(outcome)
        ended |= np.any(outcome.step_type == StepType.LAST, 0)
        length += count
    time_steps, action = (
        tf.nest.map_structure(lambda *parts: np.concatenate(parts)[:length].swapaxes(0, 1), *blocks)
        for blocks in (stored, actions)
    )
    acted = time_steps.step_type != StepType.LAST
    if not acted[:, 1:].any():  # A bandit marks every round LAST.
        acted = np.ones_like(acted)
    return Experience(time_steps, action, env.observation_spec(), env.action_spec(), acted)


def joint_counts(first: Column, second: Column) -> np.ndarray:
    """How many steps fall in each pair of bins."""
    shape = len(first.edges) - 1, len(second.edges) - 1
    return np.bincount(first.bins * shape[1] + second.bins, minlength=np.prod(shape)).reshape(shape)


def mutual_information(counts: np.ndarray) -> float:
    """In nats, less what chance alone gives a table of this size."""
    joint = counts / counts.sum()
    rows, columns = joint.sum(1), joint.sum(0)
    seen = joint > 0
    chance = (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1) / (2 * counts.sum())
    return float(np.sum(joint[seen] * np.log(joint[seen] / np.outer(rows, columns)[seen])) - chance)


def divergences(policies: list[Any], experience: Experience) -> np.ndarray:
    """The mean KL divergence of each policy (row) from each other, on the same observations."""
    recurrent = any(tf.nest.flatten(policy.policy_state_spec) for policy in policies)
    by_policy = [_distributions(policy, experience, recurrent) for policy in policies]
    matrix = np.zeros((len(policies),) * 2)
    for row, column in itertools.permutations(range(len(policies)), 2):
        pairs = zip(by_policy[row], by_policy[column], strict=True)
        matrix[row, column] = sum(np.sum(_divergence(*pair), dtype=np.float64) for pair in pairs)
    return matrix / experience.acted.sum()


def estimates_and_returns(agent: Any, experience: Experience) -> tuple[np.ndarray, np.ndarray]:
    """A SAC agent's Q values on its own steps, and the discounted soft returns that followed.

    Past a time limit only the critics know the value, so steps close to one are left out.
    """
    steps, shape = experience.time_steps, experience.acted.shape
    flat = tf.nest.map_structure(lambda x: x.reshape(-1, *x.shape[2:]), (steps, experience.actions))
    parts = [agent.assess(*part) for part in _in_parts(flat)]
    q, reward, bonus = (np.concatenate(leaf).reshape(shape) for leaf in zip(*parts, strict=True))
    returns, guessed = q.astype(np.float64), np.ones(shape)
    for t in reversed(range(shape[1] - 1)):
        acted, discount = experience.acted[:, t], float(agent.gamma) * steps.discount[:, t + 1]
        later = reward[:, t + 1] + discount * (returns[:, t + 1] + bonus[:, t + 1])
        returns[acted, t] = later[acted]
        guessed[acted, t] = (discount * guessed[:, t + 1])[acted]
    shown = experience.acted & (guessed <= max(_MAX_GUESSED, guessed.min()))
    return q[shown], returns[shown]


def _columns(root: str, spec: Any, values: Any, acted: np.ndarray) -> list[Column]:
    columns = []
    leaves = zip(nests.leaves_by_path({root: spec}).items(), tf.nest.flatten(values), strict=True)
    for (path, leaf), array in leaves:
        if array.dtype.kind not in "biuf" or (root == "observation" and layout(leaf)):
            continue
        rows, bounded = (
            array[acted].astype(np.float64),
            np.broadcast_to(is_bounded(leaf), leaf.shape),
        )
        for index in np.ndindex(*leaf.shape):
            data = rows[(slice(None), *index)]
            low, high = data.min(), data.max()
            if bounded[index]:
                low, high = (
                    float(np.broadcast_to(b, leaf.shape)[index])
                    for b in (leaf.minimum, leaf.maximum)
                )
            if array.dtype.kind != "f" and high - low < 2 * _BINS:
                edges = np.arange(low - 0.5, high + 1)
            else:
                edges = np.histogram_bin_edges([], _BINS, (low, high))
            columns.append(Column(path + (str(list(index)) if index else ""), data, edges))
    return columns


def _distributions(policy: Any, experience: Experience, recurrent: bool) -> list[tuple[Any, Any]]:
    """Each leaf's distribution on each part of the steps, and which of its rows count."""
    parts: list[tuple[Any, Any]]
    if recurrent:  # Such a policy needs each episode from its start.
        parts = [(experience.time_steps, experience.acted)]
    else:
        rows = tf.nest.map_structure(lambda leaf: leaf[experience.acted], experience.time_steps)
        parts = [(part, True) for part in _in_parts(rows)]
    found = []
    for part, counted in parts:
        part = tf.nest.map_structure(tf.convert_to_tensor, part)
        step = policy.distribution(part, policy.get_initial_state(len(part.step_type)))
        for leaf in tf.nest.flatten(step.action):
            plain = SquashedNormal.from_stock(leaf) if type(leaf) is SquashToSpecNormal else leaf
            found.append((plain, counted))
    return found


def _divergence(first: tuple[Any, Any], second: tuple[Any, Any]) -> np.ndarray:
    (p, counted), (q, _) = first, second
    try:
        values = tfp.distributions.kl_divergence(p, q)
    except NotImplementedError:
        samples = p.sample(_KL_SAMPLES, seed=(0, 0))
        values = tf.reduce_mean(p.log_prob(samples) - q.log_prob(samples), 0)
    return np.asarray(values)[counted]


def _in_parts(rows: Any) -> list[Any]:
    """Images would not fit in one call, once they are floats."""
    leaves = tf.nest.flatten(rows)
    size = max(_ROWS_PER_CALL, (16 << 20) * len(leaves[0]) // sum(x.nbytes for x in leaves))
    return [
        tf.nest.map_structure(lambda leaf, a=first: tf.constant(leaf[a : a + size]), rows)
        for first in range(0, len(leaves[0]), size)
    ]
