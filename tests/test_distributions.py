import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from support import ACTION
from tf_agents.distributions.utils import SquashToSpecNormal

from tfa_ext.agents import SquashedNormal

tfd = tfp.distributions
LOC = np.array([[0.3, -1.0], [0.0, 0.5]], np.float32)
SCALE = np.array([[0.5, 0.2], [1.0, 0.7]], np.float32)


@pytest.mark.parametrize("normal", [tfd.Normal, tfd.MultivariateNormalDiag])
def test_density_is_stocks(normal):
    stock = SquashToSpecNormal(normal(LOC, SCALE), ACTION)
    ours = SquashedNormal.from_stock(stock)
    action, log_pi = ours.draw(seed=(1, 2))
    expected = tf.reduce_sum(tf.reshape(stock.log_prob(action), [2, -1]), 1)
    np.testing.assert_allclose(log_pi, expected, atol=1e-4)
    np.testing.assert_allclose(ours.log_prob(action), expected, atol=1e-4)
    np.testing.assert_allclose(ours.mode(), stock.mode(), atol=1e-6)


@pytest.mark.parametrize("scale", [0.05, 1.0, 7.0])
def test_moments_match_samples(scale):
    distribution = SquashedNormal(LOC, np.log(scale * SCALE), [0.0, 2.0], [1.0, 2.0])
    samples = distribution.sample(200_000, seed=(0, 1)).numpy()
    np.testing.assert_allclose(distribution.mean(), samples.mean(0), atol=0.02)
    np.testing.assert_allclose(distribution.stddev(), samples.std(0), rtol=0.02)


def test_density_integrates_to_one():
    distribution = SquashedNormal(np.float64(0.4), np.log(0.6), 5.0, 3.0)
    grid = np.linspace(2, 8, 20_001)
    assert distribution.prob(grid).numpy().sum() * 6 / 20_000 == pytest.approx(1, abs=1e-3)


def test_saturated_and_constant_elements_stay_finite():
    loc = tf.constant([[80.0, -80.0, 0.0]])
    with tf.GradientTape() as tape:
        tape.watch(loc)
        distribution = SquashedNormal(loc, tf.zeros_like(loc), [0.0, 0.0, 7.0], [1.0, 1.0, 0.0])
        action, log_pi = distribution.draw()
    np.testing.assert_array_equal(action, [[1, -1, 7]])
    assert np.isfinite([log_pi, distribution.log_prob(action)]).all()
    np.testing.assert_allclose(tape.gradient(log_pi, loc)[0, :2], [2, -2])
