"""State, seeding and checks, which every in-graph environment shares."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_close, compiled, same
from tf_agents.bandits.environments import bandit_tf_environment
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments import py_environment
from tf_agents.specs import ArraySpec, BoundedArraySpec
from tf_agents.specs import BoundedTensorSpec as Bounded
from tf_agents.trajectories import time_step as ts

from tfa_ext import agents, environments
from tfa_ext.environments import BanditTFEnvironment, RandomTFEnvironment, check_environment
from tfa_ext.environments.loading import READY_MADE
from tfa_ext.environments.stateful import variables_from_spec
from tfa_ext.utils import rng, spec_sampling

ARM = Bounded([], tf.int32, 0, 2)
OBSERVATION = {
    "a": (Bounded([2], tf.uint8, 0, 255), tf.TensorSpec([], tf.bool)),
    "é x": tf.TensorSpec([3]),
}
NAMES = ["random", "drift", *(name for name in READY_MADE if name != "bandit/Table")]


def make(name="random", seed=0, rows=4, **options):
    if name == "random":
        return RandomTFEnvironment(ts.time_step_spec(OBSERVATION), ARM, rows, seed=seed, **options)
    if name == "drift":
        name, options = "bandit/Linear", {"drift": 0.1}
    if name.startswith("tf/"):
        options = {"max_episode_steps": 3}
    return environments.load(name, batch_size=rows, seed=seed, **options)


def play(env, mode="eager", steps=8):
    step, spec = compiled(env.step, mode), env.action_spec()
    action = tf.ones([env.batch_size, *spec.shape], spec.dtype)
    return [leaf.numpy() for _ in range(steps) for leaf in tf.nest.flatten(step(action))]


def test_variables_are_named_by_their_paths():
    stored = make()._time_step_variables
    names = [variable.name.removesuffix(":0") for variable in tf.nest.flatten(stored)]
    assert names[:5] == ["step_type", "reward", "discount", "observation/a/0", "observation/a/1"]
    assert stored.observation["a"][0].shape == [4, 2]
    assert variables_from_spec(ARM, 3).name == "spec_var:0"


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_gives_one_stream_eagerly_in_a_graph_and_under_xla(name):
    eager = play(make(name))
    assert same(eager, play(make(name), "graph"))
    assert_close(eager, play(make(name), "xla"), 1e-4)
    assert not same(eager, play(make(name, seed=1)))


@pytest.mark.parametrize("name", NAMES)
def test_a_restored_environment_continues_bit_for_bit(name, tmp_path):
    first, second = tf.Module(), tf.Module()
    first.env, second.env = make(name), make(name, seed=9)
    play(first.env, steps=2)
    tf.train.Checkpoint(owner=second).read(
        tf.train.Checkpoint(owner=first).write(str(tmp_path / "a"))
    )
    assert same(*(tf.nest.flatten(owner.env.current_time_step()) for owner in (first, second)))
    assert same(play(first.env), play(second.env))
    assert same(*(tf.nest.flatten(owner.env.reset()) for owner in (first, second)))


@pytest.mark.parametrize("name", NAMES)
def test_ours_pass_the_check(name):
    check_environment(lambda seed: make(name, seed), steps=30)


@pytest.mark.parametrize("name", ["random", "bandit/Linear"])
def test_without_a_reset_it_resets_first_and_once(name):
    implicit, explicit = make(name), make(name)
    first = tf.nest.flatten(explicit.reset())
    assert same(first, tf.nest.flatten(implicit.current_time_step()))
    assert same(first, tf.nest.flatten(implicit.current_time_step()))
    assert same(play(explicit), play(make(name)))
    assert not same(*(tf.nest.flatten(explicit.reset()) for _ in range(2)))


def test_unseeded_environments_differ_but_follow_the_global_seed():
    def pair():
        tf.random.set_seed(1)
        return [play(make(seed=None), steps=1) for _ in range(2)]

    (a, b), (again, _) = pair(), pair()
    tf.random.set_seed(None)
    assert same(a, again)
    assert not same(a, b)


def test_each_random_row_ends_and_restarts_by_itself():
    env = make(rows=2000, episode_end_probability=0.25)
    first, second = (env.step(tf.zeros(2000, tf.int32)) for _ in range(2))
    assert np.mean(first.is_last()) == pytest.approx(0.25, abs=0.03)
    np.testing.assert_array_equal(second.is_first(), first.is_last())
    np.testing.assert_array_equal(second.discount == 0, second.is_last())
    assert not second.reward.numpy()[second.is_first()].any()
    assert 0.5 < np.std(first.reward) < 2
    assert np.ptp(first.observation["a"][0]) == 255
    assert abs(np.corrcoef(first.reward, first.observation["é x"][:, 0])[0, 1]) < 0.1


@pytest.mark.parametrize(("dtype", "low", "high"), [(tf.uint8, 0, 255), (tf.int8, -3, 3)])
def test_pixels_are_uniform_up_to_both_bounds(dtype, low, high):
    spec = Bounded([], dtype, low, high)
    values = spec_sampling.sample(spec, [2_000_000], rng.seed_at(0, 0)).numpy().astype(int)
    shares = np.bincount(values - low) / len(values)
    np.testing.assert_allclose(shares, np.full(high - low + 1, 1 / (high - low + 1)), rtol=0.06)


def test_strings_and_rewards_that_exclude_zero():
    spec = ts.time_step_spec(tf.TensorSpec([2], tf.string), {"r": Bounded([2], tf.float32, 3, 4)})
    check_environment(RandomTFEnvironment(spec, ARM, 3), steps=30)


@settings(max_examples=100)
@given(
    st.sampled_from(["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]), st.data()
)
def test_samples_stay_within_any_bounds(code, data):
    dtype = np.dtype(code)
    if dtype.kind == "f":
        numbers = st.floats(width=8 * dtype.itemsize, allow_nan=False, allow_subnormal=False)
    else:
        numbers = st.integers(np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = np.sort(
        np.array(data.draw(st.lists(numbers, min_size=4, max_size=4)), dtype).reshape(2, 2), 0
    )
    values = spec_sampling.sample(Bounded([2], dtype, low, high), [50], rng.seed_at(0, 0)).numpy()
    assert values.dtype == dtype
    assert np.all((low <= values) & (values <= high))


@pytest.mark.parametrize("mode", ["eager", "graph"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arm": [0, 99]}, "action/arm: expected values from 0 to 2"),
        ({"push": [0.0, np.nan]}, "action/push: expected finite"),
        ({"arm": np.zeros(2, np.int64)}, r"action/arm: expected int32 \(2,\), got int64"),
        ({"arm": [0, 0, 0]}, r"action/arm: expected int32 \(2,\), got int32 \(3,\)"),
        ({"extra": 1}, "action: unexpected key 'extra'"),
    ],
)
def test_a_bad_action_is_named_and_changes_nothing(mode, change, message):
    env = RandomTFEnvironment(
        ts.time_step_spec(OBSERVATION), {"arm": ARM, "push": tf.TensorSpec([])}, 2
    )
    before = [variable.numpy() for variable in env.variables]
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        compiled(env.step, mode)({"arm": [0, 1], "push": [0.0, 1.0]} | change)
    assert same(before, [variable.numpy() for variable in env.variables])


def test_under_xla_a_bad_action_is_raised_at_the_next_call():
    step = compiled(make(rows=1).step, "xla")
    step(tf.constant([99]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="action: expected values from 0 to 2"):
        step(tf.constant([0]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            (ts.time_step_spec({"x": tf.TensorSpec([None])}), ARM),
            "observation/x.*unknown dimension",
        ),
        ((None, None), "action_spec"),
        ((None, ARM), "time_step_spec"),
        ((ts.time_step_spec(OBSERVATION), ARM, 0), "batch_size"),
        ((ts.time_step_spec(OBSERVATION), ARM, 1, 7), "episode_end_probability"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        RandomTFEnvironment(*arguments)


def subclass_of(base):
    class Counting(base):
        def __init__(self, rows):
            self.rounds = tf.Variable(0.0)
            reward = {"pair": tf.TensorSpec([2]), "one": tf.TensorSpec([])}
            super().__init__(ts.time_step_spec(tf.TensorSpec([]), reward), ARM, rows, name="a name")

        def _observe(self):
            return tf.fill([self.batch_size], self.rounds.assign_add(1))

        def _apply_action(self, action):
            paid = tf.cast(action, tf.float32)
            return {"pair": tf.stack([paid, -paid], 1), "one": paid * self.rounds}

    return Counting


@pytest.mark.parametrize("rows", [1, 3])
def test_a_stock_subclass_gives_the_same_trajectories(rows):
    results = []
    for base in (BanditTFEnvironment, bandit_tf_environment.BanditTFEnvironment):
        env, seen = subclass_of(base)(rows), []
        assert isinstance(env, bandit_tf_environment.BanditTFEnvironment)
        assert env.name == "a name"
        driver = DynamicStepDriver(
            env, agents.RandomPolicy(env.time_step_spec(), ARM), [seen.append]
        )
        for _ in range(3):
            driver.run()
        results.append(tf.nest.flatten(seen))
        assert len(seen) == 3
    assert same(*results)


class Faulty(py_environment.PyEnvironment):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def observation_spec(self):
        return {"x": BoundedArraySpec((1,), np.float32, 0, 9)}

    def action_spec(self):
        return ArraySpec((), np.float32)

    def _reset(self):
        self.time = 0
        return ts.restart(
            {"x": np.float32([np.random.default_rng().random() if self.fault == "seed" else 0])}
        )

    def _step(self, action):
        self.time += 1
        if self.time > 3 and self.fault != "order":
            return self._reset()
        values = {"bounds": [10], "nan": [np.nan], "shape": [0, 0]}.get(self.fault, [1])
        observation = {"x": np.array(values, np.float64 if self.fault == "dtype" else np.float32)}
        if self.time == 3:
            return ts.termination(observation, 1.0)
        return ts.transition(observation, 1.0, {"zero": 0.0, "discount": 2.0}.get(self.fault, 1.0))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("bounds", "step 1: observation/x: expected values from 0.0 to 9.0, got 10"),
        ("nan", "observation/x: NaN"),
        ("shape", r"observation/x: expected float32 \(1, 1\), got float32 \(1, 2\)"),
        ("dtype", "observation/x: expected float32.*got float64"),
        ("order", "step 4: step_type: expected FIRST after LAST, got MID"),
        ("zero", "discount: 0 on a MID step"),
        ("discount", "discount: expected values from 0.0 to 1.0, got 2"),
        ("seed", "same seed"),
    ],
)
def test_the_check_names_each_fault(fault, message):
    check_environment(lambda seed: Faulty(None), steps=9)
    with pytest.raises(ValueError, match=message):
        check_environment(lambda seed: Faulty(fault), steps=9)


def test_the_check_finds_randomness_that_a_checkpoint_misses():
    class Unseeded(subclass_of(BanditTFEnvironment)):
        def _observe(self):
            return tf.random.normal([self.batch_size])

    with pytest.raises(ValueError, match="after a checkpoint was restored"):
        check_environment(Unseeded(2), steps=5)


@pytest.mark.parametrize(
    ("action", "mask", "legal"),
    [
        (Bounded([], tf.int32, 1, 3), [0, -1, 0], 2),
        (Bounded([1], tf.int32, 0, 2), [0, 0, 1], [2]),
        (Bounded([2], tf.int64, [0, 1], [1, 3]), [0, 1, 0, 0, 1], [1, 3]),
        (Bounded([2], tf.float32, 1, 1), [1, 0], [1, 1]),
    ],
)
def test_the_check_keeps_to_a_mask(action, mask, legal):
    class Masked(RandomTFEnvironment):
        def _action_conditions(self, action):
            return [(tf.reduce_all(action == legal), "illegal")]

    observation = {"action_mask": Bounded([len(mask)], tf.int32, mask, mask)}
    check_environment(Masked(ts.time_step_spec(observation), action, 3), steps=3)
