"""Records a policy's steps as a dataset."""

import contextlib
import importlib.metadata
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf
import tqdm
from tf_agents.drivers.dynamic_step_driver import is_bandit_env
from tf_agents.policies import greedy_policy
from tf_agents.trajectories.time_step import StepType
from tf_agents.trajectories.trajectory import Trajectory

from tfa_ext import agents, environments
from tfa_ext.training.hparams import storable
from tfa_ext.training.rollout import rollout
from tfa_ext.training.settings import MAX_ROWS, check_count, derive_seeds
from tfa_ext.training.stored_runs import StoredRun, load_agent
from tfa_ext.training.trainer import check_environment
from tfa_ext.utils import RecordWriter
from tfa_ext.utils.records import files, spec_file

FILE_NAME = "steps.tfrecord"

_BLOCK_BYTES = 8 << 20
_BLOCK_LENGTH = 500


def collect(
    env: str,
    out: str | os.PathLike[str],
    *,
    steps: int = 10_000,
    policy: str | os.PathLike[str] | None = None,
    greedy: bool = False,
    epsilon: float | None = None,
    num_envs: int = 1,
    seed: int = 0,
    env_options: Mapping[str, Any] | None = None,
    progress: bool = False,
    **writer_options: Any,
) -> int:
    """What `tfa-ext collect` does: writes `steps` transitions as `Trajectory` records in `out`.

    `policy` is a run folder, or `None` for random actions. Returns the number of records, which
    includes one more per episode for its final observation. `writer_options` are `RecordWriter`'s.

    `env_options` go to `load`; by default they are the run's, if it is of this environment.
    On a bandit, a run's policy explores with probability `epsilon` (0.1), and each record holds
    the true probability of its action.
    """
    check_count("steps", steps)
    check_count("num_envs", num_envs, most=MAX_ROWS)
    check_count("seed", seed, least=0)
    if greedy and policy is None:
        raise ValueError("greedy: a random policy has no greedy action; name a run as the policy")
    folder = files.as_path(out)
    _check_unused(folder)
    env_seed, policy_seed = derive_seeds(seed, 5)[3:]  # A run with this seed used the first ones.
    if env_options is None:
        env_options = {} if policy is None else StoredRun(policy).env_options(env)
    if policy is not None and env.startswith("bandit/") and epsilon is None and not greedy:
        epsilon = 0.1
    metadata = {
        "env": env,
        "env_options": {name: storable(value) for name, value in env_options.items()},
        "policy": "random" if policy is None else os.path.basename(os.path.abspath(policy)),
        "greedy": greedy,
        "epsilon": epsilon,
        "seed": seed,
        "steps": steps,
        "tfa_ext": importlib.metadata.version("tfa-ext"),
    }
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(
            contextlib.closing(
                environments.load(env, batch_size=num_envs, seed=env_seed, **env_options)
            )
        )
        actor = _policy(source, policy, greedy, epsilon, policy_seed)
        path = os.path.join(folder, FILE_NAME)
        writer = stack.enter_context(
            RecordWriter(
                path, actor.trajectory_spec, num_envs=num_envs, metadata=metadata, **writer_options
            )
        )
        bar = stack.enter_context(tqdm.tqdm(total=steps, unit="step", disable=not progress))
        records = 0
        for rows, transitions in _blocks(source, actor, steps):
            writer.write(rows)
            writer.flush()
            records += len(rows.step_type)
            bar.update(transitions)
    return records


def _check_unused(folder: str) -> None:
    """A second dataset in the folder would be read as part of the first."""
    if tf.io.gfile.exists(folder):
        if not tf.io.gfile.isdir(folder):
            raise FileExistsError(f"{folder} is a file; a dataset needs a folder")
        if any(name.endswith(spec_file.SUFFIX) for name in tf.io.gfile.listdir(folder)):
            raise FileExistsError(f"{folder} already holds a dataset; choose another folder")


def _policy(env: Any, run: Any, greedy: bool, epsilon: float | None, seed: int) -> Any:
    specs, agent = (env.time_step_spec(), env.action_spec()), None
    if epsilon is not None and (greedy or run is None or not is_bandit_env(env)):
        raise ValueError("epsilon: applies only to a run's policy on a bandit, when not greedy")
    if run is not None:
        agent = load_agent(run)
        check_environment("the environment", env, agent)
    if is_bandit_env(env):
        return agents.EpsilonGreedyPolicy(*specs, agent and agent.policy, epsilon or 0.0, seed=seed)
    if agent is None:
        return agents.RandomPolicy(*specs, seed=seed)
    agent.collect_policy.seed = seed
    return greedy_policy.GreedyPolicy(agent.policy) if greedy else agent.collect_policy


def _blocks(env: Any, policy: Any, steps: int) -> Iterator[tuple[Trajectory, int]]:
    """Rows in time order, environment by environment, and how many of them are transitions."""
    action_spec = (policy.action_spec, policy.info_spec)
    run = tf.function(
        lambda length, state: rollout(env, policy.action, action_spec, length, state),
        autograph=False,
    )
    row_bytes = sum(
        s.shape.num_elements() * s.dtype.size for s in tf.nest.flatten(policy.trajectory_spec)
    )
    longest = max(1, min(_BLOCK_LENGTH, _BLOCK_BYTES // (row_bytes * env.batch_size)))
    last, state = env.reset(), policy.get_initial_state(env.batch_size)
    while steps:
        collected, state = run(tf.constant(min(longest, -(-steps // env.batch_size))), state)
        (action, info), after = tf.nest.map_structure(np.asarray, collected)
        before = tf.nest.map_structure(lambda a, b: np.concatenate([[a], b[:-1]]), last, after)
        if is_bandit_env(env):  # Each round is an episode, whose context came with the last reward.
            before.step_type[:] = StepType.FIRST
        last = tf.nest.map_structure(lambda leaf: leaf[-1], after)
        rows = Trajectory(
            before.step_type,
            before.observation,
            action,
            info,
            after.step_type,
            after.reward,
            after.discount,
        )
        counted = np.cumsum(rows.step_type != StepType.LAST)
        transitions = min(int(counted[-1]), steps)
        end = np.searchsorted(counted, steps) + 1
        yield (
            tf.nest.map_structure(lambda x, n=end: x.reshape(-1, *x.shape[2:])[:n], rows),
            transitions,
        )
        steps -= transitions
