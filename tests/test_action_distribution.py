import itertools
import math

import numpy as np
import pytest
import scipy.special
import scipy.stats
import tensorflow as tf
import tensorflow_probability as tfp
from hypothesis import given, settings
from hypothesis import strategies as st
from tf_agents.specs import BoundedTensorSpec

from tfa_ext import environments, utils
from tfa_ext.agents import Product, action_distribution

LEAVES = {
    "matrix": (BoundedTensorSpec([2, 2], tf.float32, [-1, 0], [1, 4]), 8),
    "scalar": (BoundedTensorSpec([], tf.float64, 1, 3), 2),
    "unbounded": (tf.TensorSpec([3]), 6),
    "choice": (BoundedTensorSpec([], tf.int32, -2, 1), 4),
    "choices": (BoundedTensorSpec([3], tf.int64, [0, 5, -1], [1, 8, 1]), 9),
    "switches": (BoundedTensorSpec([2, 2], tf.int8, 0, 1), 8),
    "shares": (utils.simplex_spec(3), 3),
}
NEST = {"arm": (LEAVES["matrix"][0], LEAVES["choices"][0]), "mix": LEAVES["shares"][0]}
SPECS = LEAVES | {"nest": (NEST, 20)}


def built(spec, seed=0, kind=None):
    build, size = action_distribution(spec, kind)
    return build(tf.constant(np.random.default_rng(seed).normal(0, 0.15, (2, size)), tf.float32))


@pytest.mark.parametrize("name", SPECS)
def test_entropy_and_divergence_are_the_means_over_samples(name):
    spec, size = SPECS[name]
    assert action_distribution(spec).size == size
    first, second = built(spec, 0), built(spec, 1)
    samples = first.sample(40_000, seed=(0, 1))
    log_p = first.log_prob(samples).numpy()
    assert log_p.shape == (40_000, 2)
    np.testing.assert_allclose(first.entropy(), -log_p.mean(0), atol=0.03)
    divergence = first.kl_divergence(second)
    expected = (log_p - second.log_prob(samples).numpy()).mean(0)
    np.testing.assert_allclose(divergence, expected, atol=0.01, rtol=0.1)
    assert np.all(divergence > 0)
    for leaf, sample, greedy in zip(
        *map(tf.nest.flatten, (spec, samples, first.mode())), strict=True
    ):
        assert (greedy.dtype, greedy.shape) == (leaf.dtype, (2, *leaf.shape))
        assert sample.dtype == leaf.dtype
        if hasattr(leaf, "minimum"):
            assert np.all((sample >= leaf.minimum) & (sample <= leaf.maximum))


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(1, 4)), min_size=1, max_size=3))
def test_each_element_is_a_softmax_over_its_own_choices(elements):
    low, sizes = np.transpose(elements)
    build, size = action_distribution(BoundedTensorSpec([len(low)], tf.int64, low, low + sizes - 1))
    logits = np.random.default_rng(size).normal(size=size).astype(np.float32)
    parts = [scipy.special.softmax(part) for part in np.split(logits, np.cumsum(sizes)[:-1])]
    actions = np.array(list(itertools.product(*map(range, sizes))))
    expected = [math.prod(p[i] for p, i in zip(parts, row, strict=True)) for row in actions]
    distribution = build(tf.constant(logits))
    np.testing.assert_allclose(distribution.prob(actions + low), expected, rtol=1e-5)
    np.testing.assert_array_equal(distribution.mode(), [np.argmax(p) for p in parts] + low)
    assert distribution.prob(low + sizes) == 0


def test_shares_follow_a_dirichlet_and_keep_their_mark():
    spec = environments.space_to_spec(environments.Simplex(4))
    spec = utils.rename_spec_with_nest_paths(utils.spec_from_json(utils.spec_to_json({"a": spec})))
    assert isinstance(environments.spec_to_space(spec)["a"], environments.Simplex)
    distribution = built(spec).parts["a"]
    sample = distribution.sample(seed=(0, 0)).numpy()
    np.testing.assert_allclose([sample.sum(1), np.sum(distribution.mode(), 1)], 1, rtol=1e-6)
    reference = scipy.stats.dirichlet(distribution.concentration[0])
    assert float(distribution.entropy()[0]) == pytest.approx(reference.entropy(), abs=1e-4)


@pytest.mark.parametrize("name", SPECS)
def test_deterministic_on_request(name):
    distribution, other = (built(SPECS[name][0], seed, "deterministic") for seed in (0, 1))
    action = distribution.sample()
    tf.nest.map_structure(np.testing.assert_array_equal, action, distribution.mode())
    for zero in (distribution.log_prob(action), distribution.kl_divergence(distribution)):
        np.testing.assert_array_equal(zero, [0, 0])
    np.testing.assert_array_equal(distribution.entropy(), [0, 0])
    assert np.isinf(distribution.kl_divergence(other)).any()


class Beta:
    @classmethod
    def output_size(cls, spec):
        return 2

    @classmethod
    def from_outputs(cls, outputs, spec):
        return tfp.distributions.Beta(*tf.unstack(1 + tf.exp(outputs), axis=-1))


def test_a_class_of_ones_own_for_one_leaf():
    spec = {"a": BoundedTensorSpec([], tf.float32, 0, 1), "b": LEAVES["choice"][0]}
    product = built(spec, kind={"a": Beta, "b": None})
    assert isinstance(product, Product)
    assert isinstance(product.parts["a"], tfp.distributions.Beta)


@pytest.mark.parametrize(
    "leaf",
    [
        tf.TensorSpec([], tf.string),
        tf.TensorSpec([], tf.bool),
        tf.TensorSpec([], tf.int32),
        tf.TensorSpec([None]),
        BoundedTensorSpec([0], tf.float32, 0, 1),
        BoundedTensorSpec([2], tf.float32, 0, np.inf),
        BoundedTensorSpec([2], tf.float32, [0, -np.inf], [1, np.inf]),
        BoundedTensorSpec([], tf.int32, -(2**31), 2**31 - 1),
        utils.simplex_spec(1),
    ],
    ids=str,
)
def test_anything_else_is_refused_by_name(leaf):
    with pytest.raises(ValueError, match="action/arm/1: expected"):
        action_distribution({"arm": (LEAVES["choice"][0], leaf)})
