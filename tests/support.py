"""Small agents, batches and environments that several test files use."""

import collections
import os
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import tensorflow as tf
from tf_agents.agents.ddpg.critic_network import CriticNetwork
from tf_agents.agents.ddpg.critic_rnn_network import CriticRnnNetwork
from tf_agents.agents.sac.tanh_normal_projection_network import TanhNormalProjectionNetwork
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.networks.actor_distribution_rnn_network import ActorDistributionRnnNetwork
from tf_agents.policies import actor_policy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts
from tf_agents.trajectories.trajectory import Trajectory

from tfa_ext import agents

ROOT = Path(__file__).parent.parent
OBSERVATION = tf.TensorSpec([3], tf.float32)
ACTION = BoundedTensorSpec([2], tf.float32, [-1, 0], [1, 4])
TIME_STEP = ts.time_step_spec(OBSERVATION)


def stock_style_agent(cls=agents.SacAgent, optimizer=None, **options):
    """`cls` on stock networks, as a TF-Agents script builds it."""
    optimizer = optimizer or (lambda: tf.keras.optimizers.Adam(1e-2))
    defaults = {
        "critic_network": CriticNetwork((OBSERVATION, ACTION), joint_fc_layer_params=(8,)),
        "actor_network": ActorDistributionNetwork(
            OBSERVATION,
            ACTION,
            fc_layer_params=(8,),
            continuous_projection_net=TanhNormalProjectionNetwork,
        ),
        "actor_optimizer": optimizer(),
        "critic_optimizer": optimizer(),
        "alpha_optimizer": optimizer(),
        "gamma": 0.9,
        "target_update_tau": 0.1,
        "train_step_counter": tf.Variable(
            0, dtype=tf.int64, aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA
        ),
    }
    agent = cls(TIME_STEP, ACTION, **(defaults | options))
    agent.initialize()
    return agent


class FixedNoise:
    """A stock squashed normal whose every sample lies 0.7 deviations above the mean."""

    def __init__(self, inner):
        self.inner, self.log_prob = inner, inner.log_prob

    def sample(self):
        normal = self.inner.input_distribution
        unit = tf.tanh(normal.mean() + 0.7 * normal.stddev())
        return self.inner.action_means + self.inner.action_magnitudes * unit


class FixedNoisePolicy(actor_policy.ActorPolicy):
    def _distribution(self, time_step, policy_state):
        step = super()._distribution(time_step, policy_state)
        return step._replace(action=FixedNoise(step.action))


def recurrent_networks():
    return {
        "actor_network": ActorDistributionRnnNetwork(
            OBSERVATION,
            ACTION,
            input_fc_layer_params=(4,),
            lstm_size=(4,),
            output_fc_layer_params=(4,),
            continuous_projection_net=TanhNormalProjectionNetwork,
        ),
        "critic_network": CriticRnnNetwork(
            (OBSERVATION, ACTION),
            observation_fc_layer_params=(4,),
            action_fc_layer_params=(4,),
            joint_fc_layer_params=(4,),
            lstm_size=(4,),
            output_fc_layer_params=(4,),
        ),
    }


def small_agent(observation=OBSERVATION, action=ACTION, **options):
    options = {"hidden": (16, 16), "seed": 0} | options
    return agents.make_sac_agent(ts.time_step_spec(observation), action, **options)


def batch(agent, size=8, length=2, seed=0):
    """Mid-episode steps as NumPy arrays, which a test may edit before `tensors`."""
    rng, shape = np.random.default_rng(seed), (size, length)

    def values(spec):
        low, high = getattr(spec, "minimum", -1), getattr(spec, "maximum", 1)
        return rng.uniform(low, high, (*shape, *spec.shape)).astype(spec.dtype.as_numpy_dtype)

    return Trajectory(
        step_type=np.full(shape, ts.StepType.MID),
        observation=tf.nest.map_structure(values, agent.time_step_spec.observation),
        action=tf.nest.map_structure(values, agent.action_spec),
        policy_info=(),
        next_step_type=np.full(shape, ts.StepType.MID),
        reward=rng.normal(size=shape).astype(np.float32),
        discount=np.ones(shape, np.float32),
    )


def tensors(nest):
    return tf.nest.map_structure(tf.constant, nest)


def networks_of(agent):
    critics = ("critic_network_1", "critic_network_2")
    names = ("actor_network", *critics, *(f"target_{name}" for name in critics))
    return [getattr(agent, f"_{name}") for name in names]


def weights(agent):
    return [v.numpy() for n in networks_of(agent) for v in n.variables] + [agent._log_alpha.numpy()]


def state(agent):
    """The weights, the optimisers' state and the step."""
    optimizers = (agent._actor_optimizer, agent._critic_optimizer, agent._alpha_optimizer)
    slots = [v.numpy() for optimizer in optimizers for v in optimizer.variables()]
    return [*weights(agent), *slots, agent.train_step_counter.numpy()]


def copy_weights(source, target):
    for old, new in zip(networks_of(source), networks_of(target), strict=True):
        new.set_weights(old.get_weights())


def same(left, right):
    return all(np.array_equal(a, b) for a, b in zip(left, right, strict=True))


def assert_close(left, right, tolerance=1e-5):
    for a, b in zip(left, right, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def compiled(function, mode):
    if mode == "eager":
        return function
    return tf.function(function, jit_compile=mode == "xla")


def flushed(agent, train, experience):
    """Under XLA the error of an update waits for `flush`."""
    train(tensors(experience))
    agent.flush()


def read_events(folder):
    """Each tag's (step, value) pairs."""
    series = collections.defaultdict(list)
    for path in sorted(Path(folder).glob("*tfevents*")):
        for event in tf.compat.v1.train.summary_iterator(str(path)):
            for value in event.summary.value:
                if not value.tag.startswith("_hparams_"):
                    series[value.tag].append((event.step, tf.make_ndarray(value.tensor)))
    return dict(series)


def child_environment():
    """For a child process that finds this package and these helpers, and gets no Keras hint."""
    env = {key: value for key, value in os.environ.items() if key != "TF_USE_LEGACY_KERAS"}
    return env | {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}


def python(*arguments, cwd=None):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, env=child_environment(), cwd=cwd, check=False
    )


class Tracking(gymnasium.Env):
    """Pays minus the distance from the action to a goal, which is observed at an awkward scale."""

    def __init__(self, scale=1.0, offset=0.0, length=10, nan_after=None):
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,), np.float32)
        self.scale, self.offset, self.length, self.nan_after = scale, offset, length, nan_after
        self.total = 0

    def observe(self):
        self.goal = self.np_random.uniform(-0.8, 0.8)
        return np.array([self.goal * self.scale + self.offset], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time, self.total = self.time + 1, self.total + 1
        reward = -abs(action[0] - self.goal)
        if self.nan_after is not None and self.total > self.nan_after:
            reward = np.nan
        return self.observe(), reward, False, self.time == self.length, {}
