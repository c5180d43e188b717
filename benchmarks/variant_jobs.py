"""The contenders of `variant_speed.py`: `python variant_jobs.py JOB`. A unit is one update."""

import functools
import os
import sys
from typing import Any

import gymnasium
import numpy as np
from harness import Job, serve

BATCH, HIDDEN, CQL_SAMPLES = 256, (256, 256), 10
IMAGE = gymnasium.spaces.Box(0, 255, (84, 84, 3), np.uint8)
VECTOR = gymnasium.spaces.Box(-1, 1, (17,))
PUSH = gymnasium.spaces.Box(-1, 1, (6,))


class Noise(gymnasium.Env):
    """Costs next to nothing, so that the agent is what is timed."""

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self._observations = [observation_space.sample() for _ in range(50)]

    def reset(self, **_: Any) -> Any:
        """Starts at the first observation."""
        self._time = 0
        return self._observations[0], {}

    def step(self, action: Any) -> Any:
        """Goes on to the next."""
        self._time += 1
        return self._observations[self._time], self._time % 2, False, self._time == 49, {}


def online(observation_space: Any, action_space: Any) -> Job:
    """The loop of `tfa-ext train`."""
    from tfa_ext import agents, environments, training

    training.tune_threads()
    env = environments.load(Noise(observation_space, action_space))
    agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), seed=0)
    settings = training.TrainSettings(steps=10**9, buffer_size=10_000)
    return _blocks(training.Trainer(agent, env, settings))


def offline() -> Job:
    """The loop of `tfa-ext train --dataset`, on 50,000 steps."""
    from tfa_ext import agents, environments, training

    training.tune_threads()
    folder = os.path.join(os.environ["SCRATCH"], "data")
    gymnasium.register("Noise-v0", functools.partial(Noise, VECTOR, PUSH))
    training.collect("Noise-v0", folder, steps=50_000)
    env = environments.load("Noise-v0")
    agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), conservative=True)
    return _blocks(training.OfflineTrainer(agent, folder, training.TrainSettings(steps=10**9)))


def cql_update(kind: str) -> Job:
    """`agent.train` under `tf.function`, on one batch that is already in memory."""
    from tfa_ext import agents, environments, training  # isort: skip

    if kind == "default_networks":
        training.tune_threads()
    import sac_jobs
    import tensorflow as tf
    from tf_agents.agents.cql import cql_sac_agent

    env = environments.load(Noise(VECTOR, PUSH))
    if kind == "default_networks":
        agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), conservative=True)
    else:
        agent = sac_jobs.on_stock_networks(
            cql_sac_agent.CqlSacAgent if kind == "stock" else agents.CqlSacAgent,
            env,
            HIDDEN[0],
            cql_alpha=1.0,
            num_cql_samples=CQL_SAMPLES,
            include_critic_entropy_term=False,
            use_lagrange_cql_alpha=False,
        )
    batch = tf.nest.map_structure(
        lambda spec: tf.cast(tf.random.uniform([BATCH, 2, *spec.shape]), spec.dtype),
        agent.collect_data_spec,
    )
    train = tf.function(agent.train)

    def job() -> int:
        train(batch)
        return 1

    return job


def sb3_images(shared: bool) -> Job:
    """`CnnPolicy`, with the layers of our encoder."""
    import stable_baselines3
    from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
    from torch import nn

    class Encoder(BaseFeaturesExtractor):
        def __init__(self, space: Any) -> None:
            super().__init__(space, 64)
            self.layers = nn.Sequential(
                *(nn.Conv2d(3, 16, 8, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 4, 2, 2), nn.ReLU()),
                *(nn.Conv2d(32, 32, 4, 2, 2), nn.ReLU(), nn.Flatten(), nn.Linear(6 * 6 * 32, 64)),
                *(nn.LayerNorm(64, elementwise_affine=False), nn.Tanh()),
            )

        def forward(self, images: Any) -> Any:
            return self.layers(images)

    layout = {"features_extractor_class": Encoder, "share_features_extractor": shared}
    model = stable_baselines3.SAC(
        "CnnPolicy",
        Noise(IMAGE, PUSH),
        batch_size=BATCH,
        learning_starts=BATCH,
        buffer_size=10_000,
        policy_kwargs={"net_arch": list(HIDDEN), **layout},
    )
    model.learn(BATCH + 1)

    def job() -> int:
        model.learn(4, reset_num_timesteps=False)
        return 4

    return job


def _blocks(trainer: Any) -> Job:
    def job() -> int:
        before = trainer.updates
        trainer.advance()
        return trainer.updates - before

    while not trainer.updates:
        job()
    return job


JOBS = {
    "continuous": functools.partial(online, VECTOR, PUSH),
    "discrete": functools.partial(online, VECTOR, gymnasium.spaces.Discrete(6)),
    "multi_discrete": functools.partial(online, VECTOR, gymnasium.spaces.MultiDiscrete([3] * 6)),
    "cql_stock": functools.partial(cql_update, "stock"),
    "cql_stock_networks": functools.partial(cql_update, "stock_networks"),
    "cql_default_networks": functools.partial(cql_update, "default_networks"),
    "cql_dataset": offline,
    "images": functools.partial(online, IMAGE, PUSH),
    "sb3": functools.partial(sb3_images, shared=False),
    "sb3_shared": functools.partial(sb3_images, shared=True),
}

if __name__ == "__main__":
    serve(JOBS[sys.argv[1]]())
