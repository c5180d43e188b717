"""SAC with two hidden ReLU layers and Adam. In a loop a unit is a step, and else one call."""

import contextlib
import functools
import tempfile
from typing import Any

from jobs import Job, repeat

WARMUP, CHUNK = 256, 100


def ours(
    env: Any,
    width: int = 256,
    batch: int = 256,
    envs: int = 1,
    updates: float = 1,
    precision: str = "float32",
    summaries: bool = True,
    **settings: Any,
) -> Job:
    """The loop of `tfa-ext train`, with `updates` per step."""
    from tfa_ext import agents, environments, training  # isort: skip

    import tensorflow as tf

    env = environments.load(env, batch_size=envs, seed=0)
    agent = agents.make_sac_agent(
        env.time_step_spec(), env.action_spec(), hidden=(width, width), seed=0, precision=precision
    )
    config = training.TrainSettings(10**9, batch_size=batch, updates_per_step=updates, **settings)
    writer = tf.summary.create_file_writer(tempfile.mkdtemp(dir="."), max_queue=0)
    context = writer.as_default if summaries else contextlib.nullcontext
    return blocks(training.Trainer(agent, env, config), context, updates)


def blocks(trainer: Any, context: Any = contextlib.nullcontext, updates: float = 1) -> Job:
    """A trainer's blocks. They are counted by their updates, which trail their steps."""

    def job() -> float:
        before = trainer.updates
        with context():
            trainer.advance()
        return (trainer.updates - before) / updates

    while not trainer.updates:
        job()
    return job


def peer(
    library: str,
    env: Any,
    width: int = 256,
    batch: int = 256,
    envs: int = 1,
    updates: float = 1,
    block: int = 1,
    policy: str = "MlpPolicy",
) -> Job:
    """Stable-Baselines3 or SBX, which update after every `block` steps of all environments."""
    from stable_baselines3.common.env_util import make_vec_env

    model = __import__(library).SAC(
        policy,
        make_vec_env(env, envs, seed=0),
        batch_size=batch,
        buffer_size=100_000,
        learning_starts=WARMUP,
        train_freq=block,
        gradient_steps=round(block * envs * updates),
        policy_kwargs={"net_arch": [width, width]},
        seed=0,
    )
    model.learn(WARMUP + 1)

    def job() -> int:
        before = model.num_timesteps
        model.learn(round(CHUNK / updates), reset_num_timesteps=False)
        return model.num_timesteps - before

    return job


def product_limit(env: str, width: int) -> Job:
    """Large float32 products on all cores, counted in the operations that an update needs."""
    import tfa_ext  # noqa: F401  isort: skip

    import gymnasium
    import tensorflow as tf

    made = gymnasium.make(env)
    (seen,), (done,) = made.observation_space.shape, made.action_space.shape
    actor, critic = (seen + width + 2 * done) * width, (seen + done + width + 1) * width
    # Forward for the target, and forward with both gradients; the critics also value the actor.
    needed = 2 * 256 * (4 * actor + 12 * critic)
    matrix = tf.random.normal([1024, 1024])
    products = tf.function(lambda *left: [m @ matrix for m in left])
    inputs = [tf.random.normal(matrix.shape) for _ in range(8)]
    return repeat(lambda: products(*inputs), 1, 8 * 2 * 1024**3 / needed)


def driver_loop(
    ours: bool,
    env: str,
    width: int = 256,
    batch: int = 256,
    envs: int = 1,
    updates: float = 1,
    fused: bool = False,
) -> Job:
    """Stock's driver and replay buffer.

    As in its tutorials, the driver and the agent are each compiled; `fused` makes all one graph.
    """
    agent, env = _agent_and_env(ours, env, width, envs)
    from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
    from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
    from tf_agents.utils import common

    replay = TFUniformReplayBuffer(agent.collect_data_spec, envs, 100_000 // envs)
    driver = DynamicStepDriver(env, agent.collect_policy, [replay.add_batch], num_steps=envs)
    collect, train = common.function(driver.run), common.function(agent.train)
    repeat(collect, WARMUP // envs)()
    batches = iter(replay.as_dataset(batch, num_steps=2, num_parallel_calls=2).prefetch(3))
    learn = repeat(lambda: train(next(batches)[0]), round(envs * updates))

    def step() -> None:
        collect()
        learn()

    return repeat(common.function(step, autograph=False) if fused else step, 10, envs)


def train_call(ours: bool, env: str, width: int, batch: int = 256, eager: bool = False) -> Job:
    """`agent.train` on stock's networks and optimisers."""
    agent, _ = _agent_and_env(ours, env, width, 1)
    from tf_agents.utils import common

    train = agent.train if eager else common.function(agent.train)
    return repeat(functools.partial(train, random_batch(agent, batch)), 2 if eager else 20)


def action_call(ours: bool, env: str, eager: bool) -> Job:
    """`collect_policy.action` of `make_sac_agent`, or of stock's agent on its networks."""
    from tfa_ext import agents

    agent, env = _agent_and_env(False, env, 256, 1)
    from tf_agents.utils import common

    if ours:
        agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), seed=0)
    act = agent.collect_policy.action
    return repeat(functools.partial(act if eager else common.function(act), env.reset()), 20)


def random_batch(agent: Any, rows: int) -> Any:
    """`[rows, 2]` steps for `agent.train`."""
    import tensorflow as tf

    return tf.nest.map_structure(
        lambda spec: tf.cast(tf.random.uniform([rows, 2, *spec.shape], 0, 0.4), spec.dtype),
        agent.collect_data_spec,
    )


def on_stock_networks(cls: Any, env: Any, width: int, **options: Any) -> Any:
    """An initialised agent of stock's class or ours, as a TF-Agents script builds it."""
    import tensorflow as tf
    from tf_agents.agents.ddpg.critic_network import CriticNetwork
    from tf_agents.agents.sac.tanh_normal_projection_network import TanhNormalProjectionNetwork
    from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork

    specs = env.observation_spec(), env.action_spec()
    agent = cls(
        env.time_step_spec(),
        env.action_spec(),
        critic_network=CriticNetwork(specs, joint_fc_layer_params=(width, width)),
        actor_network=ActorDistributionNetwork(
            *specs,
            fc_layer_params=(width, width),
            continuous_projection_net=TanhNormalProjectionNetwork,
        ),
        actor_optimizer=tf.keras.optimizers.Adam(3e-4),
        critic_optimizer=tf.keras.optimizers.Adam(3e-4),
        alpha_optimizer=tf.keras.optimizers.Adam(3e-4),
        target_update_tau=0.005,
        gamma=0.99,
        **options,
    )
    agent.initialize()
    return agent


def _agent_and_env(ours: bool, name: str, width: int, rows: int) -> tuple[Any, Any]:
    from tfa_ext import agents, environments  # isort: skip

    from tf_agents.agents.sac import sac_agent

    env = environments.load(name, batch_size=rows, seed=0)  # Stock has no Gymnasium adapter.
    return on_stock_networks(agents.SacAgent if ours else sac_agent.SacAgent, env, width), env
