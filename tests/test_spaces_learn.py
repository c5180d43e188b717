"""One-step tasks with a known best policy, for every kind of space."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from tfa_ext import agents, environments, training


class Guess(gymnasium.Env):
    """Shows one of two cases, and pays `reward(case, action)`, which is at best 1."""

    def __init__(self, action_space, reward, observation_space=None, show=None):
        self.action_space, self.reward = action_space, reward
        self.observation_space = observation_space or spaces.Discrete(2)
        self.show = show or (lambda case: case)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.case = int(self.np_random.integers(2))
        return self.show(self.case), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.show(self.case), float(self.reward(self.case, action)), True, False, {}


def legal_only(case, action):
    assert action != 2 + case
    return action / (3 - case)


def picture(shape, axis):
    """A bright spot in one corner or the other, so that only its place tells the case."""

    def show(case):
        image = np.zeros(shape, np.uint8)
        image[(slice(None),) * axis + (slice(6 * case, 6 * case + 3),) * 2] = 255
        return image

    return spaces.Box(0, 255, shape, np.uint8), show


MASKS = spaces.Dict(action_mask=spaces.MultiBinary(4))
MIXED = spaces.Dict(gear=spaces.Discrete(2), push=spaces.Tuple([spaces.Box(0, 2, ())]))
TASKS = {
    "matrix": (
        spaces.Box(0, 2, (2, 2)),
        lambda c, a: 1 - np.abs(a - 0.5 - np.eye(2) * c).mean(),
    ),
    "discrete": (spaces.Discrete(4, start=-1), lambda c, a: a == 3 * c - 1),
    "multi_discrete": (
        spaces.MultiDiscrete([2, 5, 3], start=[0, 1, -1]),
        lambda c, a: np.mean(a == [c, 5 - 2 * c, c - 1]),
    ),
    "elements_that_must_differ": (spaces.MultiBinary(2), lambda c, a: (a[0] != a[1]) == c),
    "simplex": (
        environments.Simplex(3),
        lambda c, a: 1 - np.abs(a - np.roll([0.7, 0.2, 0.1], c)).mean() * 2,
    ),
    "mixed": (MIXED, lambda c, a: (a["gear"] == c) - abs(a["push"][0] - 0.5 - a["gear"])),
    "mask": (
        spaces.Discrete(4),
        legal_only,
        MASKS,
        lambda c: {"action_mask": np.int8(np.arange(4) != 2 + c)},
    ),
    "image": (spaces.Discrete(2), lambda c, a: a == c, *picture((12, 12, 3), 0)),
    "frame_stack": (
        spaces.Box(-1, 1, (1,)),
        lambda c, a: 1 - abs(a[0] + 0.5 - c),
        *picture((2, 10, 10), 1),
    ),
}


def trained_return(task, **options):
    env, eval_env = (
        environments.load(lambda: Guess(*task), batch_size=rows, seed=rows) for rows in (2, 20)
    )
    specs = env.time_step_spec(), env.action_spec()
    agent = agents.make_sac_agent(*specs, hidden=(32, 32), seed=0, learning_rate=5e-3)
    settings = {"steps": 1500, "batch_size": 64, "jit_compile": False} | options
    return training.train(agent, env, eval_env=eval_env, **settings).eval_return


@pytest.mark.parametrize("name", TASKS)
def test_it_learns(name):
    assert trained_return(TASKS[name]) > 0.88


def test_images_stay_uint8_and_only_the_critics_train_their_encoder():
    env = environments.load(lambda: Guess(*TASKS["frame_stack"]))
    agent = agents.make_sac_agent(
        env.time_step_spec(), env.action_spec(), hidden=(8,), critic_loss_weight=0.0
    )
    before = [v.numpy() for v in agent._encoder.trainable_variables]
    trainer = training.Trainer(agent, env, training.TrainSettings(steps=60, warmup_steps=10))
    while not trainer.done:
        trainer.advance()
    assert trainer.replay.sample(1).observation.dtype == np.uint8
    assert before
    for old, new in zip(before, agent._encoder.trainable_variables, strict=True):
        np.testing.assert_array_equal(old, new)
