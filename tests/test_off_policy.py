import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from tfa_ext import analysis, training

ZERO = DummyRegressor(strategy="constant", constant=0)


def simulate(seed, rows=1000):
    """Arm 0 pays x and arm 1 pays 1 - x; the logger prefers the wrong one."""
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    second = 0.2 + 0.6 * x
    action = rng.random(rows) < second
    reward = rng.random(rows) < np.where(action, 1 - x, x)
    return analysis.bandit_log(x[:, None], action, reward, np.where(action, second, 1 - second))


def best(context):
    """Earns 0.75."""
    return (context[:, 0] < 0.5).astype(int)


def test_values_worked_out_on_paper():
    log = analysis.bandit_log(np.zeros((4, 1)), [0, 1, 0, 1], [1, 2, 3, 4], [0.5, 0.25, 0.5, 1])
    model = DummyRegressor(strategy="constant", constant=1)
    value = analysis.estimate_value(log, np.full((4, 2), 0.5), reward_model=model, folds=2)
    # The weights are 1, 2, 1 and 0.5.
    assert value.ips.value == 10 / 4
    assert value.ips.high - value.ips.value == pytest.approx(1.959964 * (5 / 3) ** 0.5 / 2)
    assert value.self_normalized_ips.value == pytest.approx(10 / 4.5)
    assert value.direct.value == 1
    assert value.doubly_robust.value == 1 + 5.5 / 4
    assert value.effective_sample_size == pytest.approx(4.5**2 / 6.25)


def test_unbiased_with_intervals_that_cover():
    # The linear model cannot see that the arms differ, so only the direct method should be off.
    values = [
        analysis.estimate_value(simulate(s), best, reward_model=LinearRegression())
        for s in range(200)
    ]
    for name in ("ips", "self_normalized_ips", "doubly_robust"):
        means, lows, highs = np.array([getattr(value, name) for value in values]).T
        assert abs(means.mean() - 0.75) < 3 * means.std() / 200**0.5
        assert 0.90 <= np.mean((lows <= 0.75) & (highs >= 0.75)) <= 0.99
    assert np.mean([value.direct.value for value in values]) < 0.6
    assert not any(value.overlap_problems for value in values)


def test_the_default_model_narrows_the_interval():
    value = analysis.estimate_value(simulate(0, 20_000), best)
    assert value.direct.value == pytest.approx(0.75, abs=0.02)
    assert value.doubly_robust.high - value.doubly_robust.low < 0.7 * (
        value.ips.high - value.ips.low
    )


def test_no_row_is_predicted_by_a_model_that_saw_it():
    log = simulate(0)
    value = analysis.estimate_value(log, log.action, reward_model=KNeighborsRegressor(1))
    assert (
        value.doubly_robust != value.direct
    )  # A model that had seen the rows would leave no error.


def test_poor_overlap_is_part_of_the_result():
    log = analysis.bandit_log(
        np.zeros((500, 1)), np.zeros(500), np.ones(500), np.ones(500), num_actions=2
    )
    half = analysis.estimate_value(log, np.full((500, 2), 0.5), reward_model=ZERO)
    assert "never tries" in half.overlap_problems[0]
    never = analysis.estimate_value(log, np.ones(500), reward_model=ZERO)
    assert (never.effective_sample_size, len(never.overlap_problems)) == (0, 2)


def frame(**changes):
    columns = {
        "age": [30, 40, 50],
        "vip": [True, False, True],
        "ad": ["b", "a", "b"],
        "paid": [1, 0, 2.5],
    }
    return pd.DataFrame(columns | {"p": [0.5, 0.25, 1.0]} | changes, index=[7, 8, 9])


def test_a_dataframe_becomes_the_same_kind_of_dataset_as_collect_makes(tmp_path):
    analysis.write_bandit_log(
        tmp_path / "own/log.tfrecord",
        analysis.bandit_log(["age", "vip"], "ad", "paid", "p", data=frame()),
    )
    log = analysis.read_bandit_log(tmp_path / "own")
    assert (log.context.tolist(), log.action.tolist(), log.labels) == (
        [[30, 1], [40, 0], [50, 1]],
        [1, 0, 1],
        ["a", "b"],
    )
    value = analysis.estimate_value(log, ["b"] * 3, reward_model=ZERO, folds=2)
    assert value.ips.value == pytest.approx((2 + 2.5) / 3)
    training.collect("bandit/Bernoulli", tmp_path / "made", steps=30, num_envs=4)
    own, made = (analysis.inspect_dataset(tmp_path / name) for name in ("own", "made"))
    assert list(own["leaves"]) == list(made["leaves"])
    assert made["steps"] == made["episodes"] == 30
    np.testing.assert_allclose(
        analysis.read_bandit_log(tmp_path / "made").propensity, 0.2, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"p": [0.5, 0.0, 1]}, r"propensity: row 1 \(index 8\).*got 0"),
        ({"p": [0.5, 0.5, 1.5]}, "propensity: row 2.*got 1.5"),
        ({"p": [np.nan, 0.5, 1]}, "propensity: row 0.*got nan"),
        ({"p": pd.array([0.5, None, 1], "Float64")}, "propensity: row 1"),
        ({"age": [30, "n/a", 50]}, "context column 'age': row 1.*n/a"),
        ({"ad": ["a", None, "b"]}, "action: row 1"),
        ({"ad": [0, 1.5, 1]}, "action: row 1"),
    ],
)
def test_bad_rows_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        analysis.bandit_log(["age", "vip"], "ad", "paid", "p", data=frame(**changes))


def test_other_refusals(tmp_path):
    with pytest.raises(ValueError, match="policy: row 0"):
        analysis.estimate_value(simulate(0), np.full(1000, 7))
    training.collect("tf/CartPole", tmp_path, steps=10)
    with pytest.raises(ValueError, match="propensities are missing"):
        analysis.estimate_value(tmp_path, best)


def test_nested_contexts_with_large_ids():
    ids, action = 10**8 + np.arange(400), 10_001 + np.random.default_rng(0).integers(0, 2, 400)
    log = analysis.bandit_log(
        ({"id": ids}, np.ones(400)), action, action % 2 != ids % 2, np.full(400, 0.5)
    )
    value = analysis.estimate_value(log, lambda context: 10_001 + context[0]["id"] % 2)
    assert value.self_normalized_ips.value == 1
