"""Discrete, conservative and image SAC. A unit is one update."""

from typing import Any

import gymnasium

from jobs import Job, repeat, sac

BATCH, HIDDEN, CQL_SAMPLES = 256, (256, 256), 10
SPACES = {
    "image": gymnasium.spaces.Box(0, 255, (84, 84, 3), "uint8"),
    "vector": gymnasium.spaces.Box(-1, 1, (17,)),
    "leaves": gymnasium.spaces.Dict(
        {f"s{n}": gymnasium.spaces.Box(-1, 1, (2,)) for n in range(200)}
    ),
    "push": gymnasium.spaces.Box(-1, 1, (6,)),
    "choice": gymnasium.spaces.Discrete(6),
    "choices": gymnasium.spaces.MultiDiscrete([3] * 6),
}


class Noise(gymnasium.Env):
    """Costs next to nothing, so that the agent is what is timed."""

    def __init__(self, observation: str = "vector", action: str = "push") -> None:
        self.observation_space, self.action_space = SPACES[observation], SPACES[action]
        self._observations = [self.observation_space.sample() for _ in range(50)]

    def reset(self, **_: Any) -> Any:
        """Starts at the first observation."""
        self._time = 0
        return self._observations[0], {}

    def step(self, action: Any) -> Any:
        """Goes on to the next."""
        self._time += 1
        return self._observations[self._time], self._time % 2, False, self._time == 49, {}


def online(observation: str = "vector", action: str = "push") -> Job:
    """The loop of `tfa-ext train`."""
    return sac.ours(Noise(observation, action), buffer_size=10_000)


def sbx_leaves() -> Job:
    """SBX on a dict observation."""
    return sac.peer("sbx", lambda: Noise("leaves"), policy="MultiInputPolicy")


def offline() -> Job:
    """The loop of `tfa-ext train --dataset`, on 20,000 steps."""
    from tfa_ext import agents, environments, training

    gymnasium.register("Noise-v0", Noise)
    training.collect("Noise-v0", "data", steps=20_000)
    env = environments.load("Noise-v0")
    agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), conservative=True)
    return sac.blocks(training.OfflineTrainer(agent, "data", training.TrainSettings(steps=10**9)))


def cql_update(ours: bool) -> Job:
    """`agent.train` on stock's networks under `tf.function`, on a batch that is in memory."""
    from tfa_ext import agents, environments  # isort: skip

    import tensorflow as tf
    from tf_agents.agents.cql import cql_sac_agent

    agent = sac.on_stock_networks(
        agents.CqlSacAgent if ours else cql_sac_agent.CqlSacAgent,
        environments.load(Noise()),
        HIDDEN[0],
        cql_alpha=1.0,
        num_cql_samples=CQL_SAMPLES,
        include_critic_entropy_term=False,
        use_lagrange_cql_alpha=False,
    )
    batch, train = sac.random_batch(agent, BATCH), tf.function(agent.train)
    return repeat(lambda: train(batch), 1)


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
        Noise("image"),
        batch_size=BATCH,
        learning_starts=BATCH,
        buffer_size=10_000,
        policy_kwargs={"net_arch": list(HIDDEN), **layout},
    )
    model.learn(BATCH + 1)

    return repeat(lambda: model.learn(4, reset_num_timesteps=False), 1, 4)
