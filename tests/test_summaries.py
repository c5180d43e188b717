import numpy as np
import pytest
import tensorflow as tf
import tensorflow_probability as tfp
from support import (
    ACTION,
    batch,
    compiled,
    read_events,
    small_agent,
    stock_style_agent,
    tensors,
)
from tf_agents.agents.sac import sac_agent as stock
from tf_agents.networks import network
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories.time_step import StepType

from tfa_ext.agents import summaries

tfd = tfp.distributions
LEAF_TAGS = ("sample", "act_mean", "act_stddev", "entropy")


def record(agent, folder, mode="graph", steps=1, every=1, experience=None):
    writer = tf.summary.create_file_writer(str(folder))
    train = compiled(agent.train, mode)
    with writer.as_default(), tf.summary.record_if(lambda: agent.train_step_counter % every == 0):
        infos = [train(tensors(experience or batch(agent))) for _ in range(steps)]
    getattr(agent, "flush", lambda: None)()
    writer.close()
    return read_events(folder), infos


def test_stocks_tags_keep_their_names(tmp_path):
    options = {"debug_summaries": True, "summarize_grads_and_vars": True}
    ours, _ = record(stock_style_agent(**options), tmp_path / "ours")
    theirs, _ = record(stock_style_agent(stock.SacAgent, **options), tmp_path / "stock")
    kept = {tag for tag in theirs if tag.startswith(("Losses/", "critic_loss/", "alpha_loss/"))}
    kept |= {tag for tag in theirs if tag.startswith("actor_loss/") and tag.count("/") == 2}
    kept |= {"actor_loss/entropy_avg", "summarize_vars/CriticNetwork/value/bias_0_value"}
    assert len(kept) > 55
    assert kept <= set(ours) & set(theirs)
    assert all(len(series) == 1 for series in ours.values())


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_recorded_steps_hold_the_updates_own_values(mode, tmp_path):
    agent = small_agent(initial_log_alpha=0.0)
    untrained, _ = agent._actor_network(tensors(batch(agent)).observation[:, 0])
    events, infos = record(agent, tmp_path, mode, steps=5, every=2)
    for series in events.values():
        assert [step for step, _ in series] == [0, 2, 4]
    for name in ("critic_loss", "actor_loss", "alpha_loss"):
        expected = [getattr(info.extra, name) for info in infos[::2]]
        np.testing.assert_allclose([value for _, value in events[f"Losses/{name}"]], expected)
    first = {tag: series[0][1] for tag, series in events.items()}
    assert first["sac/alpha"] == 1
    assert first["sac/entropy_target"] == pytest.approx(np.log(2) - 2)
    assert first["actions/entropy/mean"] == pytest.approx(np.mean(untrained.entropy()), abs=1e-5)
    assert first["sac/entropy"] == pytest.approx(-first["actor_loss/log_pi/mean"], abs=1e-5)
    # The gradient of log_alpha * surplus.
    surplus = first["sac/entropy"] - first["sac/entropy_target"]
    assert first["gradient_norm/alpha"] == pytest.approx(abs(surplus), abs=1e-5)


def test_xla_with_a_batch_size_that_varies(tmp_path):
    agent, writer = small_agent(), tf.summary.create_file_writer(str(tmp_path))
    train = tf.function(agent.train, jit_compile=True, reduce_retracing=True, autograph=False)
    with writer.as_default():
        for size in (4, 6):
            train(tensors(batch(agent, size)))
    agent.flush()
    writer.close()
    histograms = read_events(tmp_path)["actor_loss/log_pi/histogram"]
    assert [buckets[:, 2].sum() for _, buckets in histograms] == [4, 6]


def test_only_the_losses_without_debug_summaries(tmp_path):
    events, _ = record(stock_style_agent(), tmp_path)
    assert set(events) == {"Losses/critic_loss", "Losses/actor_loss", "Losses/alpha_loss"}


def test_every_leaf_has_tags_of_its_own(tmp_path):
    def leaf(low, shape=()):
        return BoundedTensorSpec(shape, tf.float32, low, low + 1)

    spec = {"log_pi": leaf(10), "a/b": leaf(20, [2, 2]), "a": {"b": leaf(30)}, "é x": (leaf(40),)}
    events, _ = record(small_agent(action=spec), tmp_path)
    assert all(len(series) == 1 for series in events.values())
    for path, low in {"log_pi": 10, "a%2Fb": 20, "a/b": 30, "é x/0": 40}.items():
        assert {f"actions/{path}/{name}/histogram" for name in LEAF_TAGS} <= set(events)
        assert low < events[f"actions/{path}/act_mean/mean"][0][1] < low + 1


class CountingActor(network.Network):
    def __init__(self, make):
        super().__init__(None)
        self.make, self.calls = make, 0
        self.shift = tf.Variable([0.0, 0.0])

    def call(self, observation, step_type=(), network_state=(), training=False):
        self.calls += 1
        return self.make(0 * observation[:, :2] + self.shift), network_state


@pytest.mark.parametrize(
    ("make", "mean", "stddev", "entropy", "tolerance"),
    [
        (
            lambda x: tfd.MultivariateNormalDiag(x + 1, [2.0, 2.0]),
            1,
            2,
            np.log(8 * np.pi * np.e),
            1e-5,
        ),
        # TensorFlow Probability knows no moments for this one: exp(N(0, 0.1)).
        (
            lambda x: tfp.bijectors.Chain([tfp.bijectors.Exp()])(
                tfd.MultivariateNormalDiag(x, [0.1, 0.1])
            ),
            1.005,
            0.1,
            np.log(0.02 * np.pi * np.e),
            0.2,
        ),
    ],
)
def test_custom_distributions_with_no_extra_pass(make, mean, stddev, entropy, tolerance, tmp_path):
    actor = CountingActor(make)
    agent = stock_style_agent(actor_network=actor, debug_summaries=True, seed=0)
    actor.calls = 0
    events, _ = record(agent, tmp_path, "eager", experience=batch(agent, 256))
    assert actor.calls == 2  # The observation and the next one.
    found = [events[f"actions/{name}/mean"][0][1] for name in LEAF_TAGS[1:]]
    np.testing.assert_allclose(found, [mean, stddev, entropy], rtol=tolerance)


def test_a_categorical_leaf_shows_its_mode(tmp_path):
    actor = CountingActor(
        lambda x: tfd.OneHotCategorical(x + tf.constant([0.0, 3.0]), dtype=tf.float32)
    )
    events, _ = record(stock_style_agent(actor_network=actor, debug_summaries=True), tmp_path)
    assert events["actions/act_mode/mean"][0][1] == 0.5


def test_share_on_the_bounds_and_boundary_rows_left_out(tmp_path):
    agent = small_agent(action=ACTION)
    agent._actor_network.mlp.biases[-1].assign([50.0, 0.0, -50.0, -50.0])
    experience = batch(agent)
    experience.step_type[:3, 0] = StepType.LAST
    events, _ = record(agent, tmp_path, experience=experience)
    assert events["actions/on_bounds"][0][1] == 0.5
    assert events["critic_loss/td_targets/histogram"][0][1][:, 2].sum() == 5


@pytest.mark.parametrize("values", [np.random.default_rng(0).normal(size=99), np.ones(4)])
def test_events_are_those_of_tf_summary(values, tmp_path):
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        summaries.write([summaries.Reading("ours", summaries.Kind.SPREAD, values)], 0)
        tf.summary.histogram("theirs", values, 0)
        tf.summary.flush()
    events = {tag: series[0][1] for tag, series in read_events(tmp_path).items()}
    np.testing.assert_allclose(events["ours/histogram"], events["theirs"], atol=1e-9)
    assert events["ours/std"] == pytest.approx(values.std())
