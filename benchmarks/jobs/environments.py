"""Environments. A unit is one step of one row."""

import shutil
from typing import Any

from jobs import Job, repeat

ROWS, LENGTH = 1024, 500


def control(name: str, mode: str, rows: int = ROWS) -> Job:
    """A compiled loop over `env.step` with random actions, keeping observations and rewards."""
    from tfa_ext import environments  # isort: skip

    import tensorflow as tf

    env = environments.load(f"tf/{name}", batch_size=rows, seed=0)
    spec = env.action_spec()
    high = spec.maximum + spec.dtype.is_integer

    def step(_: Any) -> Any:
        result = env.step(tf.random.uniform([rows, *spec.shape], spec.minimum, high, spec.dtype))
        return result.observation, result.reward

    kept = (tf.float32, tf.float32)
    run = tf.function(
        lambda: tf.map_fn(step, tf.range(LENGTH), fn_output_signature=kept, parallel_iterations=1),
        jit_compile=mode == "XLA",
    )
    return lambda: run()[1].shape.num_elements()


def gymnax_control(name: str, rows: int = ROWS) -> Job:
    """The same in gymnax: a jitted scan over a vmapped step."""
    import gymnax
    import jax

    env, params = gymnax.make(f"{name}-v{int(name != 'MountainCarContinuous')}")
    space = env.action_space(params)
    _, start = jax.vmap(env.reset, (0, None))(jax.random.split(jax.random.key(0), rows), params)

    def step(state: Any, key: Any) -> Any:
        action_key, step_key = jax.random.split(key)
        if hasattr(space, "n"):
            actions = jax.random.randint(action_key, (rows,), 0, space.n)
        else:
            actions = jax.random.uniform(action_key, (rows, 1), minval=space.low, maxval=space.high)
        keys = jax.random.split(step_key, rows)
        observation, state, reward, *_ = jax.vmap(env.step, (0, 0, 0, None))(
            keys, state, actions, params
        )
        return state, (observation, reward)

    run = jax.jit(lambda key: jax.lax.scan(step, start, jax.random.split(key, LENGTH))[1])
    return lambda: jax.block_until_ready(run(jax.random.key(1)))[1].size


def random_env(ours: bool, rows: int, mode: str, data: str = "vector") -> Job:
    """`RandomTFEnvironment`."""
    from tfa_ext import environments  # isort: skip

    import tensorflow as tf
    from tf_agents.environments import random_tf_environment
    from tf_agents.specs import BoundedTensorSpec
    from tf_agents.trajectories import time_step

    observation = {
        "vector": BoundedTensorSpec([17], tf.float32, -1, 1),
        "leaves": {f"s{n}": BoundedTensorSpec([2], tf.float32, -1, 1) for n in range(200)},
        # Stock fails on a maximum of 255.
        "image": BoundedTensorSpec([84, 84, 3], tf.uint8, 0, 254),
    }[data]
    specs = time_step.time_step_spec(observation), BoundedTensorSpec([6], tf.float32, -1, 1)
    env = (environments if ours else random_tf_environment).RandomTFEnvironment(*specs, rows)
    return _stepping(env, tf.zeros([rows, 6]), mode, LENGTH if data == "vector" else 20)


def own_bandit(ours: bool, mode: str) -> Job:
    """A user's subclass of `BanditTFEnvironment`, with 64 rows."""
    from tfa_ext import environments  # isort: skip

    import tensorflow as tf
    from tf_agents.bandits.environments import bandit_tf_environment
    from tf_agents.specs import BoundedTensorSpec
    from tf_agents.trajectories import time_step

    class Bandit((environments if ours else bandit_tf_environment).BanditTFEnvironment):
        def _observe(self) -> tf.Tensor:
            return tf.random.normal([64, 10])

        def _apply_action(self, action: tf.Tensor) -> tf.Tensor:
            return tf.cast(action, tf.float32) + tf.random.normal([64])

    specs = time_step.time_step_spec(tf.TensorSpec([10])), BoundedTensorSpec([], tf.int32, 0, 4)
    return _stepping(Bandit(*specs, 64), tf.zeros(64, tf.int32), mode)


def gym_driver(ours: bool, rows: int) -> Job:
    """Stock's compiled driver on Pendulum-v1, through our adapter or through `suite_gym`."""
    from tfa_ext import environments  # isort: skip

    from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
    from tf_agents.environments import batched_py_environment, suite_gym, tf_py_environment
    from tf_agents.policies.random_tf_policy import RandomTFPolicy
    from tf_agents.utils import common

    if ours:
        env = environments.load("Pendulum-v1", batch_size=rows)
    else:
        envs = [suite_gym.load("Pendulum-v1") for _ in range(rows)]
        batch = batched_py_environment.BatchedPyEnvironment(envs, multithreading=False)
        env = tf_py_environment.TFPyEnvironment(batch)
    policy = RandomTFPolicy(env.time_step_spec(), env.action_spec())
    driver = DynamicStepDriver(env, policy, num_steps=50 * rows)
    return repeat(common.function(driver.run), 1, 50 * rows)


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

    folder, steps = "collected", 2_000_000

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
    observer = example_encoding_dataset.TFRecordObserver("stock.tfrecord", policy.trajectory_spec)
    run = common.function(DynamicStepDriver(env, policy, [observer], num_steps=LENGTH).run)
    return lambda: run() and LENGTH


def _stepping(env: Any, action: Any, mode: str, length: int = LENGTH) -> Job:
    import tensorflow as tf

    env.reset()
    if mode == "eager":
        return repeat(lambda: env.step(action), length // 10, env.batch_size)

    @tf.function
    def run() -> Any:
        step = env.current_time_step()
        for _ in tf.range(length):
            step = env.step(action)
        return step

    return repeat(run, 1, env.batch_size * length)
