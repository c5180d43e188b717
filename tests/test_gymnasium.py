import gymnasium
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from support import Tracking, compiled
from tf_agents.specs import array_spec
from tf_agents.trajectories.time_step import StepType

from tfa_ext import environments, utils
from tfa_ext.environments.gymnasium_env import GymnasiumBatch

EVERYTHING = spaces.Dict(
    z=spaces.Box(np.array([-1, 0]), np.array([1, np.inf]), dtype=np.float64),
    a=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary([2, 2])]),
    m=spaces.MultiDiscrete([2, 5], start=[1, -2]),
)


class Echo(gymnasium.Env):
    """Observes its last action."""

    def __init__(self, space=EVERYTHING):
        self.observation_space = self.action_space = space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, np.array([1.0]), False, False, {}


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_rows_follow_gymnasium_through_time_limits(mode):
    env = environments.load("Pendulum-v1", batch_size=2, seed=5, max_episode_steps=3)
    truth, step = gymnasium.make("Pendulum-v1", max_episode_steps=3), compiled(env.step, mode)
    np.testing.assert_array_equal(env.reset().observation[1], truth.reset(seed=6)[0])
    for _ in range(2):
        for expected_type in (StepType.MID, StepType.MID, StepType.LAST):
            time_step = step(tf.constant([[0.0], [1.5]]))
            observation, reward, *_ = truth.step(np.array([1.5], np.float32))
            np.testing.assert_array_equal(time_step.observation[1], observation)
            assert time_step.reward[1] == np.float32(reward)
            assert (time_step.step_type[1], time_step.discount[1]) == (expected_type, 1)
        time_step = step(tf.zeros([2, 1]))
        assert (time_step.step_type[1], time_step.reward[1]) == (StepType.FIRST, 0)
        np.testing.assert_array_equal(time_step.observation[1], truth.reset()[0])


def test_termination_has_discount_zero_and_rows_end_alone():
    env = environments.load("CartPole-v1", batch_size=2, seed=0)
    env.reset()
    for index in range(50):
        time_step = env.step(tf.constant([1, index % 2], tf.int64))
        if time_step.is_last()[0]:
            break
    np.testing.assert_array_equal(time_step.step_type, [StepType.LAST, StepType.MID])
    np.testing.assert_array_equal(time_step.discount, [0, 1])


def test_every_kind_of_space_passes_both_ways():
    spec = environments.space_to_spec(EVERYTHING)
    assert spec["a"][0] == array_spec.BoundedArraySpec((), np.int64, -1, 1)
    assert spec["m"] == array_spec.BoundedArraySpec((2,), np.int64, [1, -2], [2, 2])
    env = environments.load(Echo, batch_size=2)
    env.reset()
    action = tf.nest.map_structure(
        lambda *rows: np.stack(rows), *(EVERYTHING.sample() for _ in "ab")
    )
    time_step = compiled(env.step, "graph")(action)
    tf.nest.map_structure(np.testing.assert_array_equal, time_step.observation, action)


def test_copies_of_an_instance_play_different_episodes():
    original = Tracking()
    original.reset(seed=0)
    assert len(set(environments.load(original, batch_size=3).reset().observation.numpy().flat)) == 3


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("Pendulm-v1", {}, "Pendulm.*Did you mean"),
        ("no_such_module:Env-v0", {}, "no_such_module"),
        ("Pendulum-v1", {"batch_size": 0}, "batch_size"),
        ("Pendulum-v1", {"seed": -1}, "seed"),
        (Echo(spaces.Dict(note=spaces.Text(3))), {}, "observation/note.*Text"),
        ([Tracking(), Echo()], {}, "environment 1.*observation_space"),
        ([Tracking()] * 2, {}, "same object twice"),
        (7, {}, "got builtins.int"),
    ],
)
def test_refusals_name_the_cause(source, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        environments.load(source, **options)


def test_an_observation_of_the_wrong_shape_is_named():
    env = Tracking()
    env.observation_space = spaces.Box(-1, 1, (2,))
    with pytest.raises(ValueError, match=r"observation: expected shape \(2,\), got \(1,\)"):
        environments.load(env).pyenv.reset()


@pytest.mark.parametrize(
    "space",
    [
        EVERYTHING,
        spaces.Box(0, 255, (2, 2, 3), np.uint8),
        spaces.Box(0, 9, (2,), np.int64),
        spaces.Box(0, 1, (2,), np.int8),
        spaces.Box(0, 1, (2,), bool),
        spaces.MultiDiscrete([2, 2], np.int8),
        spaces.MultiBinary(3),
    ],
)
def test_a_space_can_be_saved_as_json(space):
    text = utils.spec_to_json(environments.space_to_spec(space))
    assert environments.spec_to_space(utils.spec_from_json(text)) == space


def test_a_second_thread_gives_the_same_steps_and_passes_errors_on():
    def batch(threaded):
        return GymnasiumBatch([gymnasium.make("CartPole-v1") for _ in range(5)], 3, threaded)

    plain, threaded = batch(False), batch(True)
    for actions in np.random.default_rng(0).integers(0, 2, (80, 5)):
        for expected, found in zip(plain.step(actions), threaded.step(actions), strict=True):
            np.testing.assert_array_equal(found, expected)
    threaded.reset()
    with pytest.raises(AssertionError, match="invalid"):
        threaded.step(np.array([7, 0, 0, 0, 0]))
