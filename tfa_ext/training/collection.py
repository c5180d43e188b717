"""Records a policy's steps as a dataset."""

import contextlib
import importlib.metadata
import os
import tempfile
from collections.abc import Iterator, Mapping
from concurrent import futures
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tqdm
from tf_agents.drivers.dynamic_step_driver import is_bandit_env
from tf_agents.policies import greedy_policy
from tf_agents.trajectories.time_step import StepType
from tf_agents.trajectories.trajectory import Trajectory

from tfa_ext import agents, environments
from tfa_ext.environments.loading import name_of
from tfa_ext.training import documents, parallel, shard_sets
from tfa_ext.training.hparams import storable
from tfa_ext.training.rollout import rollout
from tfa_ext.training.settings import MAX_ROWS, derive_seeds
from tfa_ext.training.stored_runs import StoredRun, load_agent
from tfa_ext.training.trainer import check_environment
from tfa_ext.utils import RecordWriter
from tfa_ext.utils.counts import check_count
from tfa_ext.utils.records import files

_SHARD_STEPS = 20_000  # Per environment. Each shard's last episodes are cut short.
_MAX_SHARDS = 100_000
_BLOCK_BYTES = 8 << 20
_BLOCK_LENGTH = 500


class _Shard(NamedTuple):
    """All that decides one shard's records."""

    path: str
    number: int
    steps: int
    run: str | None
    env_options: Mapping[str, Any]
    writer_options: Mapping[str, Any]
    plan: dict[str, Any]  # Of the whole dataset, and stored with each shard.


def collect(
    env: str,
    out: str | os.PathLike[str],
    *,
    steps: int = 10_000,
    policy: str | os.PathLike[str] | None = None,
    save: str | int = "last",
    greedy: bool = False,
    epsilon: float | None = None,
    num_envs: int = 1,
    seed: int = 0,
    env_options: Mapping[str, Any] | None = None,
    shard_steps: int | None = None,
    executor: futures.Executor | None = None,
    progress: bool = False,
    **writer_options: Any,
) -> int:
    """What `tfa-ext collect` does: writes `steps` transitions as `Trajectory` records in `out`.

    `policy` is a run folder, whose `save` point acts, or `None` for random actions. Returns the
    number of records, which includes one more per episode for its final observation.
    `writer_options` are `RecordWriter`'s.

    `env_options` go to `load`; by default they are the run's, if it is of this environment.
    On a bandit, a run's policy explores with probability `epsilon` (0.1), and each record holds
    the true probability of its action.

    Each shard is one task for the `executor`. The same call finishes an interrupted dataset.
    """
    if (name := name_of(env)) is None:
        raise TypeError(f"env: expected a name, or a class that a module holds, got {env!r}")
    env = name
    check_count("steps", steps)
    check_count("num_envs", num_envs, most=MAX_ROWS)
    check_count("seed", seed, least=0)
    shard_steps = _SHARD_STEPS * num_envs if shard_steps is None else shard_steps
    check_count("shard_steps", shard_steps, least=-(-steps // _MAX_SHARDS))
    if greedy and policy is None:
        raise ValueError("greedy: a random policy has no greedy action; name a run as the policy")
    run = None if policy is None else StoredRun(policy)
    if env_options is None:
        env_options = run.env_options(env) if run else {}
    if run and env.startswith("bandit/") and epsilon is None and not greedy:
        epsilon = 0.1
    point = run.save_point(save) if run else None
    source = os.path.abspath(run.path) if run else None
    plan = {
        "env": env,
        "env_options": {name: storable(value) for name, value in env_options.items()},
        "policy": os.path.basename(source) if source else "random",
        "save": point and point.steps,
        "policy_checksums": point and point.checksums,
        "greedy": greedy,
        "epsilon": epsilon,
        "seed": seed,
        "steps": steps,
        "num_envs": num_envs,
        "shard_steps": shard_steps,
        "writer": writer_options,
        "tfa_ext": importlib.metadata.version("tfa-ext"),
    }
    plan = documents.as_stored(plan)  # A count may be a NumPy integer.
    folder, firsts = files.absolute(out), range(0, steps, shard_steps)
    shards = [
        _Shard(
            os.path.join(
                folder, f"steps_{n:05d}.tfrecord" if len(firsts) > 1 else "steps.tfrecord"
            ),
            n,
            min(shard_steps, steps - first),
            source,
            env_options,
            writer_options,
            plan,
        )
        for n, first in enumerate(firsts)
    ]
    with _opened(shards[0]) as (_, actor), tempfile.TemporaryDirectory() as scratch:
        # Any mistake shows before the folder is touched.
        _writer(shards[0]._replace(path=f"{scratch}/trial"), actor).close()
    paths = [shard.path for shard in shards]
    with shard_sets.claim(folder, paths, plan) as finished:
        missing = [shard for shard in shards if shard.path not in finished]
        done = steps - sum(shard.steps for shard in missing)
        with tqdm.tqdm(total=steps, initial=done, unit="step", disable=not progress) as bar:
            for written in parallel.run_all(executor, _write_shard, missing):
                bar.update(written)
    return shard_sets.count_records(paths)


@contextlib.contextmanager
def _opened(shard: _Shard) -> Iterator[tuple[Any, Any]]:
    """A new environment and policy, so that no shard depends on what its worker did before."""
    plan = shard.plan
    # A run with this seed used the first ones.
    env_seed, policy_seed = derive_seeds([plan["seed"], shard.number], 5)[3:]
    env = environments.load(
        plan["env"], batch_size=plan["num_envs"], seed=env_seed, **shard.env_options
    )
    with contextlib.closing(env):
        agent = load_agent(shard.run, save=plan["save"]) if shard.run else None
        yield env, _policy(env, agent, plan["greedy"], plan["epsilon"], policy_seed)


def _writer(shard: _Shard, actor: Any) -> RecordWriter:
    options = {"num_envs": shard.plan["num_envs"], "metadata": shard.plan, "overwrite": True}
    return RecordWriter(shard.path, actor.trajectory_spec, **options, **shard.writer_options)


def _write_shard(shard: _Shard) -> int:
    with _opened(shard) as (env, actor), _writer(shard, actor) as writer:
        for rows in _blocks(env, actor, shard.steps):
            writer.write(rows)
            writer.flush()
    return shard.steps


def _policy(env: Any, agent: Any, greedy: bool, epsilon: float | None, seed: int) -> Any:
    specs = env.time_step_spec(), env.action_spec()
    if epsilon is not None and (greedy or agent is None or not is_bandit_env(env)):
        raise ValueError("epsilon: applies only to a run's policy on a bandit, when not greedy")
    if agent is not None:
        check_environment("the environment", env, agent)
    if is_bandit_env(env):
        return agents.EpsilonGreedyPolicy(*specs, agent and agent.policy, epsilon or 0.0, seed=seed)
    if agent is None:
        return agents.RandomPolicy(*specs, seed=seed)
    agent.collect_policy.seed = seed
    return greedy_policy.GreedyPolicy(agent.policy) if greedy else agent.collect_policy


def _blocks(env: Any, policy: Any, steps: int) -> Iterator[Trajectory]:
    """Rows in time order, environment by environment."""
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
        length = min(longest, -(-steps // env.batch_size))
        collected, state = run(tf.constant(length, tf.int32), state)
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
        yield tf.nest.map_structure(lambda x, n=end: x.reshape(-1, *x.shape[2:])[:n], rows)
        steps -= transitions
