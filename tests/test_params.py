import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from support import (
    ACTION,
    OBSERVATION,
    TIME_STEP,
    Tracking,
    small_agent,
    stock_style_agent,
)
from tf_agents.distributions import utils as stock
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.policies.actor_policy import ActorPolicy
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts

from tfa_ext import agents, environments, utils
from tfa_ext.utils import merge_to_parameters_from_dict as merge
from tfa_ext.utils import parameters_to_dict as to_dict

tfd, tfb = tfp.distributions, tfp.bijectors

DISTRIBUTIONS = {
    "partly tensors": lambda x: tfd.Normal([tf.constant(x), 1.0], 1.0),
    "numpy": lambda x: tfd.Normal(np.array([x, x], np.float32), np.float32(x)),
    "squashed": lambda x: stock.SquashToSpecNormal(tfd.Normal(tf.fill([2], x), 1.0), ACTION),
    "ours": lambda x: agents.SquashedNormal(
        tf.fill([2], x), tf.zeros(2), np.zeros(2, "f"), np.ones(2, "f")
    ),
    "deep": lambda x: tfb.Chain(
        [
            tfb.Shift(tf.constant(x)),
            tfb.ScaleMatvecLinearOperator(tf.linalg.LinearOperatorDiag(tf.fill([2], x))),
        ]
    )(tfd.Independent(tfd.Normal(tf.zeros(2), 1.0), 1)),
}


@pytest.mark.parametrize("tensors_only", [False, True])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_merging_carries_a_distribution_into_another_template(name, tensors_only):
    source, template = DISTRIBUTIONS[name](0.5), DISTRIBUTIONS[name](2.0)
    values = to_dict(stock.get_parameters(source), tensors_only)
    rebuilt = stock.make_from_parameters(merge(stock.get_parameters(template), values))
    point = tf.constant([0.3, 0.6])
    np.testing.assert_array_equal(rebuilt.log_prob(point), source.log_prob(point))
    assert np.any(template.log_prob(point) != source.log_prob(point))


def test_keys_are_stocks():
    for name in ("partly tensors", "deep"):
        params = stock.get_parameters(DISTRIBUTIONS[name](0.5))
        for tensors_only in (False, True):
            tf.nest.assert_same_structure(
                to_dict(params, tensors_only), stock.parameters_to_dict(params, tensors_only)
            )


def test_a_constant_spec_stays_out_and_a_stand_in_stays_in():
    normal = stock.Params(tfd.Normal, {"loc": ACTION, "scale": 1.0})
    squashed = stock.Params(stock.SquashToSpecNormal, {"distribution": normal, "spec": ACTION})
    assert to_dict(squashed, tensors_only=True) == {"distribution": {"loc": ACTION}}


def test_none_is_applied():
    params = stock.get_parameters(tfd.Categorical(logits=tf.zeros(2)))
    assert merge(params, {"logits": None}).params["logits"] is None


def test_refusals_name_the_key():
    with pytest.raises(ValueError, match="'a:0'"):
        to_dict(stock.Params(dict, {"a": [1, 2], "a:0": 9}))
    params = stock.Params(dict, {"a": [1, 2]})
    with pytest.raises(ValueError, match="'b'"):
        merge(params, {"b": 1})
    with pytest.raises(KeyError, match="a:1"):
        merge(params, {"a:0": 1})


def test_renaming_keeps_bounds():
    renamed = utils.rename_spec_with_nest_paths(ts.time_step_spec({"a": (ACTION,)}))
    assert renamed.observation["a"][0].name == "observation/a/0"
    np.testing.assert_array_equal(renamed.observation["a"][0].maximum, [1, 4])


def nested_policy():
    action = {"lift": BoundedTensorSpec([], tf.float32, 0, 2), "push": ACTION}
    return ActorPolicy(
        TIME_STEP, action, ActorDistributionNetwork(OBSERVATION, action, fc_layer_params=(4,))
    )


@pytest.mark.parametrize(
    "make", [lambda: stock_style_agent().policy, lambda: small_agent().policy, nested_policy]
)
def test_a_recorded_distribution_gives_the_same_log_prob(make, tmp_path):
    inner = make()
    policy = agents.RecordingPolicy(inner)
    time_step = ts.restart(tf.random.stateless_normal([5, 3], (0, 1)), 5)
    step = tf.function(policy.action)(time_step)
    with utils.RecordWriter(tmp_path / "a", policy.policy_step_spec) as writer:
        writer.write(step)

    def log_prob(distributions):
        return tf.nest.map_structure(lambda d, a: d.log_prob(a), distributions, step.action)

    expected = log_prob(inner.distribution(time_step).action)
    for variable in inner.trainable_variables:
        variable.assign(tf.zeros_like(variable))
    (stored,) = utils.load_tfrecord_dataset(tmp_path, batch_size=5)
    found = log_prob(policy.rebuild(stored.info))
    tf.nest.map_structure(
        lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5), found, expected
    )


def test_a_driver_records_the_parameters(tmp_path):
    env = environments.load(Tracking, batch_size=2, seed=0)
    policy = agents.RecordingPolicy(small_agent(env.observation_spec(), env.action_spec()).policy)
    with utils.TFRecordObserver(tmp_path / "a", policy.trajectory_spec) as observer:
        tf.function(DynamicStepDriver(env, policy, [observer], num_steps=6).run)()
    (steps,) = utils.load_tfrecord_dataset(tmp_path, batch_size=6)
    live = policy.distribution(ts.restart(steps.observation, 6)).action
    np.testing.assert_allclose(
        policy.rebuild(steps.policy_info).log_prob(steps.action),
        live.log_prob(steps.action),
        rtol=1e-4,
    )


def test_a_masked_policy_can_be_recorded():
    observation = {"action_mask": tf.TensorSpec([3], tf.int32)}
    agent = small_agent(observation, BoundedTensorSpec([], tf.int64, 0, 2))
    policy = agents.RecordingPolicy(agent.policy)
    step = policy.action(ts.restart({"action_mask": tf.eye(3, dtype=tf.int32)}, 3))
    np.testing.assert_allclose(policy.rebuild(step.info).prob([0, 1, 2]), 1)


def test_a_greedy_choice_is_recorded():
    agent = small_agent(action=BoundedTensorSpec([], tf.int64, 0, 9))
    policy = agents.RecordingPolicy(GreedyPolicy(agent.policy))
    step = policy.action(ts.restart(9 * tf.random.stateless_normal([20, 3], (0, 1)), 20))
    np.testing.assert_array_equal(policy.rebuild(step.info).mode(), step.action)
