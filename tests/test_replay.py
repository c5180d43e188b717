import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from support import same
from tf_agents.trajectories import time_step as ts

from tfa_ext.training import ReplayBuffer
from tfa_ext.training.episodes import EpisodeTracker

NUMBER = tf.TensorSpec([], tf.int64)


@st.composite
def streams(draw):
    """`[time, envs]` steps whose observations are all different, and where to cut them."""
    length, envs = draw(st.integers(2, 30)), draw(st.integers(1, 3))
    ends = np.random.default_rng(draw(st.integers(0, 999))).random((length, envs)) < 0.4
    types = np.zeros((length, envs), np.int32)
    for t in range(1, length):
        types[t] = np.where(types[t - 1] == ts.StepType.LAST, 0, 1 + ends[t])
    numbers = np.arange(length * envs).reshape(length, envs)
    steps = ts.TimeStep(types, numbers + np.float32(0.5), np.float32(numbers % 2), numbers)
    cuts = sorted(draw(st.lists(st.integers(1, length), max_size=5)))
    return steps, list(zip([1, *cuts], [*cuts, length], strict=True))


def part(steps, index):
    return tf.nest.map_structure(lambda leaf: leaf[index], steps)


def filled(steps, blocks, capacity):
    envs = steps.step_type.shape[1]
    replay = ReplayBuffer(ts.time_step_spec(NUMBER), NUMBER, capacity, envs, seed=0)
    replay.start(part(steps, 0))
    added = [
        replay.add(-steps.observation[a - 1 : b - 1], part(steps, slice(a, b))) for a, b in blocks
    ]
    return replay, sum(added)


@given(streams(), st.integers(1, 40))
def test_it_holds_exactly_the_newest_real_transitions(stream, capacity):
    steps, blocks = stream
    envs = steps.step_type.shape[1]
    replay, added = filled(steps, blocks, capacity)
    real = steps.step_type[:-1] != ts.StepType.LAST
    assert added == real.sum()
    kept = slice(-int(np.ceil(capacity / envs)), None)
    expected = set(steps.observation[:-1][kept][real[kept]])
    assert len(replay) == len(expected)
    if expected:
        sample = replay.sample(2000)
        assert set(sample.observation) == expected
        np.testing.assert_array_equal(sample.action, -sample.observation)
        np.testing.assert_array_equal(sample.next_observation, sample.observation + envs)
        np.testing.assert_array_equal(sample.reward, sample.next_observation + 0.5)
        np.testing.assert_array_equal(sample.discount, sample.next_observation % 2)


def test_sampling_is_uniform_and_a_restart_joins_nothing():
    numbers = np.arange(6)[:, None]
    steps = ts.TimeStep(np.array([[0], [1], [2], [0], [2], [0]]), numbers, numbers, numbers)
    replay, _ = filled(steps, [(1, 6)], 100)
    replay.start(part(steps, 0))
    counts = np.bincount(replay.sample(30_000).observation, minlength=6)
    np.testing.assert_allclose(counts, [10_000, 10_000, 0, 10_000, 0, 0], rtol=0.03)


def test_an_empty_buffer_refuses_to_sample():
    with pytest.raises(ValueError, match="empty"):
        ReplayBuffer(ts.time_step_spec(NUMBER), NUMBER, 10).sample(1)


@given(streams())
def test_episodes_are_found_across_blocks(stream):
    steps, blocks = stream
    expected = []
    for types, rewards in zip(steps.step_type.T, steps.reward.T, strict=True):
        for kind, reward in zip(types, rewards, strict=True):
            if kind == ts.StepType.FIRST:
                gains = []
                continue
            gains.append(reward)
            if kind == ts.StepType.LAST:
                expected.append((sum(gains), len(gains)))
    tracker = EpisodeTracker(steps.step_type.shape[1])
    found = np.concatenate([tracker.update(part(steps, slice(a, b))) for a, b in blocks])
    assert sorted(map(tuple, found)) == sorted(expected)


@given(streams(), st.integers(1, 40))
def test_a_buffer_restored_from_its_exports_samples_alike(stream, capacity):
    steps, blocks = stream
    layout = ts.time_step_spec(NUMBER), NUMBER, capacity, steps.step_type.shape[1]
    first, second = (ReplayBuffer(*layout, seed=0) for _ in range(2))
    first.start(part(steps, 0))
    exports, saved = [], 0
    for a, b in blocks:
        first.add(-steps.observation[a - 1 : b - 1], part(steps, slice(a, b)))
        exports.append(first.export(saved))
        saved = exports[-1][0] + len(exports[-1][1][0])
    second.restore(e for e in exports if e[0] + len(e[1][0]) > first.oldest_slot)
    assert len(first) == len(second)
    if len(first):
        assert same(first.sample(50, n_step=2), second.sample(50, n_step=2))
