import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, batch, small_agent, tensors
from tf_agents.trajectories import time_step as ts
from tf_agents.trajectories import trajectory

from tfa_ext import agents
from tfa_ext.training import ReplayBuffer

FIRST, MID, LAST = ts.StepType.FIRST, ts.StepType.MID, ts.StepType.LAST


def test_within_an_episode_it_is_stocks():
    steps = batch(small_agent(), length=4)
    steps.discount[:] = np.random.default_rng(0).random(steps.discount.shape)
    ours = agents.to_n_step_transition(steps, 0.9)
    stock = trajectory.to_n_step_transition(tensors(steps), tf.constant(0.9))
    assert_close(ours.next_time_step, stock.next_time_step)
    assert_close(tf.nest.flatten(ours.action_step), tf.nest.flatten(stock.action_step))


def test_a_time_limit_stops_the_return_and_bootstraps():
    three, one = (small_agent(gamma=0.9, n_step_update=n) for n in (3, 1))
    steps = batch(three, size=1, length=4)
    steps.step_type[:], steps.next_step_type[:] = [MID, LAST, FIRST, MID], [LAST, FIRST, MID, MID]
    steps.reward[:] = 1, 0, 50, 0
    outcome = agents.to_n_step_transition(steps, 0.9).next_time_step
    assert (outcome.reward, 0.9 * outcome.discount) == (1, 0.9)
    np.testing.assert_array_equal(outcome.observation, steps.observation[:, 1])
    first_two = tf.nest.map_structure(lambda leaf: leaf[:, :2], steps)
    assert three.train(tensors(steps)).loss == one.train(tensors(first_two)).loss
    with pytest.raises(ValueError, match=r"expected \[batch, 4\] steps"):
        three.train(tensors(first_two))


@given(st.integers(0, 999), st.integers(1, 5), st.integers(4, 60))
def test_the_replay_buffer_sums_rewards_up_to_the_end_of_the_episode(seed, n, capacity):
    rng, length = np.random.default_rng(seed), 20
    types = np.zeros((length, 2), np.int32)
    for t in range(1, length):
        types[t] = np.where(types[t - 1] == LAST, FIRST, 1 + (rng.random(2) < 0.25))
    places = np.arange(2 * length).reshape(length, 2)
    rewards = rng.normal(size=types.shape).astype(np.float32)
    discounts = np.float32((types != LAST) | (rng.random(types.shape) < 0.5))
    steps, place = ts.TimeStep(types, rewards, discounts, places), tf.TensorSpec([], tf.int64)
    replay = ReplayBuffer(ts.time_step_spec(place), place, capacity, 2, seed=0)
    replay.start(ts.TimeStep(*(leaf[0] for leaf in steps)))
    replay.add(places[:-1], ts.TimeStep(*(leaf[1:] for leaf in steps)))
    for start, _, reward, discount, end in zip(
        *replay.sample(30, n_step=n, gamma=0.5), strict=True
    ):
        (t, env), total, taken = divmod(start, 2), 0, 0
        while taken < n and t + taken + 1 < length and types[t + taken, env] != LAST:
            total += 0.5**taken * rewards[t + taken + 1, env]
            taken += 1
        assert (end, discount) == (start + 2 * taken, 0.5 ** (taken - 1) * discounts.flat[end])
        assert reward == pytest.approx(total, abs=1e-5)
