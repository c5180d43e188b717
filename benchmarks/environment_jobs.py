"""The contenders of `environment_speed.py`: `python environment_jobs.py JOB [ARGUMENT ...]`."""

import itertools
import os
import shutil
import sys
from typing import Any

from harness import Job, serve

ROWS, LENGTH = 1024, 500


def control(name: str, mode: str) -> Job:
    """A compiled loop over `env.step` with random actions, keeping observations and rewards."""
    from tfa_ext import environments, training

    training.tune_threads()
    import tensorflow as tf

    env = environments.load(f"tf/{name}", batch_size=ROWS, seed=0)
    spec = env.action_spec()
    high = spec.maximum + spec.dtype.is_integer

    def step(_: Any) -> Any:
        result = env.step(tf.random.uniform([ROWS, *spec.shape], spec.minimum, high, spec.dtype))
        return result.observation, result.reward

    kept = (tf.float32, tf.float32)
    run = tf.function(
        lambda: tf.map_fn(step, tf.range(LENGTH), fn_output_signature=kept, parallel_iterations=1),
        jit_compile=mode == "XLA",
    )
    return lambda: run()[1].shape.num_elements()


def gymnax_control(name: str) -> Job:
    """The same in gymnax: a jitted scan over a vmapped step."""
    import gymnax
    import jax

    env, params = gymnax.make(f"{name}-v1")
    _, start = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(0), ROWS), params)

    def step(state: Any, key: Any) -> Any:
        action_key, step_key = jax.random.split(key)
        if name == "Pendulum":
            actions = jax.random.uniform(action_key, (ROWS, 1), minval=-2, maxval=2)
        else:
            actions = jax.random.randint(action_key, (ROWS,), 0, 2)
        keys = jax.random.split(step_key, ROWS)
        observation, state, reward, *_ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, actions, params
        )
        return state, (observation, reward)

    run = jax.jit(lambda key: jax.lax.scan(step, start, jax.random.split(key, LENGTH))[1])
    return lambda: jax.block_until_ready(run(jax.random.key(1)))[1].size


def random_env(side: str, rows: str, mode: str) -> Job:
    """`RandomTFEnvironment` with a vector observation."""
    from tfa_ext import environments  # isort: skip

    import tensorflow as tf
    from tf_agents.environments import random_tf_environment
    from tf_agents.specs import BoundedTensorSpec
    from tf_agents.trajectories import time_step

    observation, action = (BoundedTensorSpec([size], tf.float32, -1, 1) for size in (17, 6))
    module = environments if side == "ours" else random_tf_environment
    env = module.RandomTFEnvironment(time_step.time_step_spec(observation), action, int(rows))
    return _stepping(env, tf.zeros([int(rows), 6]), mode)


def linear_bandit(mode: str) -> Job:
    """`bandit/Linear`."""
    from tfa_ext import environments  # isort: skip

    import tensorflow as tf

    return _stepping(
        environments.load("bandit/Linear", batch_size=ROWS), tf.zeros(ROWS, tf.int32), mode
    )


def stock_bandit() -> Job:
    """The same problem as stock's Python environment."""
    import tfa_ext  # noqa: F401  isort: skip

    import numpy as np
    from tf_agents.bandits.environments import environment_utilities as utilities
    from tf_agents.bandits.environments import stationary_stochastic_py_environment as stationary

    rng = np.random.default_rng(0)
    arms = [utilities.LinearNormalReward(rng.normal(size=10), 0.1) for _ in range(5)]
    env = stationary.StationaryStochasticPyEnvironment(
        lambda: rng.standard_normal((ROWS, 10), np.float32), arms, batch_size=ROWS
    )
    env.reset()
    return lambda: len(env.step(np.zeros(ROWS, np.int32)).reward)


def collect() -> Job:
    """The whole call behind `tfa-ext collect`, its set-up and tracing included."""
    from tfa_ext import training

    training.tune_threads()
    folder, steps = os.path.join(os.environ["SCRATCH"], "collected"), 2_000_000

    def job() -> int:
        training.collect("tf/Pendulum", folder, steps=steps, num_envs=ROWS)
        shutil.rmtree(folder)
        return steps

    return job


def stock_collect() -> Job:
    """Stock's compiled driver and observer, on the one environment that the observer allows."""
    import tfa_ext  # noqa: F401  isort: skip

    from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
    from tf_agents.environments import suite_gym, tf_py_environment
    from tf_agents.policies.random_tf_policy import RandomTFPolicy
    from tf_agents.utils import common, example_encoding_dataset

    env = tf_py_environment.TFPyEnvironment(suite_gym.load("Pendulum-v1"))
    policy = RandomTFPolicy(env.time_step_spec(), env.action_spec())
    path = os.path.join(os.environ["SCRATCH"], "stock.tfrecord")
    observer = example_encoding_dataset.TFRecordObserver(path, policy.trajectory_spec)
    run = common.function(DynamicStepDriver(env, policy, [observer], num_steps=LENGTH).run)
    return lambda: run() and LENGTH


def _stepping(env: Any, action: Any, mode: str) -> Job:
    import tensorflow as tf

    env.reset()
    if mode == "eager":
        return lambda: sum(env.step(a).reward.shape[0] for a in itertools.repeat(action, 100))

    @tf.function
    def run() -> Any:
        step = env.current_time_step()
        for _ in tf.range(LENGTH):
            step = env.step(action)
        return step

    return lambda: run().reward.shape[0] * LENGTH


if __name__ == "__main__":
    serve(globals()[sys.argv[1]](*sys.argv[2:]))
