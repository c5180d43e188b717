"""The contenders of `sac_speed.py`: `python sac_jobs.py JOB ENV WIDTH`.

All use two hidden ReLU layers, batch 256, Adam, and one update per environment step.
"""

import contextlib
import functools
import os
import sys
from typing import Any

from harness import Job, serve

BATCH, WARMUP, CHUNK = 256, 256, 100


def ours(env_name: str, width: int, precision: str = "float32", summaries: bool = True) -> Job:
    """The loop of `tfa-ext train`."""
    from tfa_ext import agents, environments, training

    training.tune_threads()
    import tensorflow as tf

    env = environments.load(env_name, seed=0)
    agent = agents.make_sac_agent(
        env.time_step_spec(), env.action_spec(), hidden=(width, width), seed=0, precision=precision
    )
    trainer = training.Trainer(agent, env, training.TrainSettings(steps=10**9))
    writer = tf.summary.create_file_writer(os.environ["SCRATCH"], max_queue=0)

    def job() -> int:
        before = trainer.updates
        with writer.as_default() if summaries else contextlib.nullcontext():
            trainer.advance()
        return trainer.updates - before

    while not trainer.updates:
        job()
    return job


def stock_loop(env_name: str, width: int, fused: bool = False) -> Job:
    """Stock's driver, replay buffer and agent.

    As in its tutorials, the driver and the agent are each compiled; `fused` makes all one graph.
    """
    agent, replay, driver = _stock_parts(env_name, width, use_ours=False)
    from tf_agents.utils import common

    batches = iter(replay.as_dataset(BATCH, num_steps=2, num_parallel_calls=2).prefetch(3))
    collect, train = common.function(driver.run), common.function(agent.train)

    def step() -> None:
        collect()
        train(next(batches)[0])

    return functools.partial(_repeat, common.function(step) if fused else step)


def train_only(env_name: str, width: int, use_ours: bool, tuned: bool = False) -> Job:
    """`agent.train` on stock networks and optimisers, under `tf.function`."""
    if tuned:
        from tfa_ext import training

        training.tune_threads()
    agent, replay, _ = _stock_parts(env_name, width, use_ours)
    from tf_agents.utils import common

    batch, _ = next(iter(replay.as_dataset(BATCH, num_steps=2)))
    return functools.partial(_repeat, functools.partial(common.function(agent.train), batch))


def peer(env_name: str, width: int, library: str, block: int = 1) -> Job:
    """Stable-Baselines3 or SBX, alternating `block` steps with `block` updates."""
    model = __import__(library).SAC(
        "MlpPolicy",
        env_name,
        batch_size=BATCH,
        learning_starts=WARMUP,
        train_freq=block,
        gradient_steps=block,
        policy_kwargs={"net_arch": [width, width]},
        seed=0,
    )
    model.learn(WARMUP + CHUNK)

    def job() -> int:
        before = model.num_timesteps
        model.learn(2 * CHUNK, reset_num_timesteps=False)
        return model.num_timesteps - before

    return job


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


def _stock_parts(env_name: str, width: int, use_ours: bool) -> tuple[Any, Any, Any]:
    from tfa_ext import agents, environments  # isort: skip

    import tensorflow as tf
    from tf_agents.agents.sac import sac_agent
    from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
    from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer

    env = environments.load(env_name, seed=0)  # Stock has no Gymnasium adapter.
    agent = on_stock_networks(agents.SacAgent if use_ours else sac_agent.SacAgent, env, width)
    replay = TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1, max_length=100_000)
    driver = DynamicStepDriver(env, agent.collect_policy, [replay.add_batch])
    _repeat(tf.function(driver.run), WARMUP)
    return agent, replay, driver


def _repeat(function: Any, times: int = CHUNK) -> int:
    for _ in range(times):
        function()
    return times


JOBS = {
    "ours": ours,
    "ours_bfloat16": functools.partial(ours, precision="bfloat16"),
    "stock": stock_loop,
    "stock_fused": functools.partial(stock_loop, fused=True),
    "train_ours": functools.partial(train_only, use_ours=True),
    "train_tuned": functools.partial(train_only, use_ours=True, tuned=True),
    "train_stock": functools.partial(train_only, use_ours=False),
    "sb3": functools.partial(peer, library="stable_baselines3"),
    "sbx": functools.partial(peer, library="sbx"),
    "sbx_blocks": functools.partial(peer, library="sbx", block=CHUNK),
}

if __name__ == "__main__":
    serve(JOBS[sys.argv[1]](sys.argv[2], int(sys.argv[3])))
