import numpy as np
import pytest
import tensorflow as tf
from support import compiled

from tfa_ext.agents import losses

modes = pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
c = tf.constant


@modes
def test_td_targets(mode):
    targets = compiled(losses.td_targets, mode)(
        c([1.0, 2.0]), c([0.9, 0.0]), c([10.0, 10.0]), c([-2.0, -2.0]), c(0.5)
    )
    np.testing.assert_allclose(targets, [1 + 0.9 * 11, 2], rtol=1e-6)


@modes
def test_critic_loss_sums_both_critics(mode):
    loss = compiled(losses.critic_loss, mode)(c([1.0, 0.0]), [c([2.0, 0.0]), c([4.0, 0.5])])
    np.testing.assert_allclose(loss, [1 + 9, 0.25])


@modes
def test_actor_and_alpha_losses(mode):
    np.testing.assert_allclose(compiled(losses.actor_loss, mode)(c([3.0]), c([-2.0]), 0.5), [-4])
    surplus = compiled(losses.entropy_surplus, mode)(c([-2.0]), -1.0)
    np.testing.assert_allclose(surplus, [3])
    alpha_loss = compiled(losses.alpha_loss, mode)
    np.testing.assert_allclose(alpha_loss(c(2.0), surplus), [6])
    np.testing.assert_allclose(alpha_loss(c(0.0), surplus, False), [3])


@modes
def test_average_sums_time_and_weighs_rows(mode):
    average = compiled(losses.average, mode)
    steps = c([[1.0, 2.0], [3.0, 4.0]])
    assert average(steps) == 5
    assert average(steps, c([2.0, 0.0])) == 3
    assert average(steps, c([[2.0], [0.0]])) == 3
    assert average(c([2.0, np.nan, 4.0, 9.0]), None, c([True, False, True, False]), 0.5) == 3


def test_a_loss_function_that_reduces_still_ignores_invalid_steps():
    def loss(last):
        predictions, valid = [c([3.0, last])], c([True, False])
        return losses.critic_loss(c([1.0, 0.0]), predictions, tf.keras.losses.mse, valid)

    assert loss(0.0) == loss(1000.0)
