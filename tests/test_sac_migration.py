"""What a stock script relies on keeps working after the import is changed."""

import functools
import inspect

import gin
import numpy as np
import pytest
import tensorflow as tf
from support import (
    ACTION,
    OBSERVATION,
    TIME_STEP,
    FixedNoisePolicy,
    assert_close,
    batch,
    compiled,
    copy_weights,
    networks_of,
    python,
    recurrent_networks,
    same,
    small_agent,
    state,
    stock_style_agent,
    tensors,
    weights,
)
from tf_agents.agents.sac import sac_agent as stock
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.networks import network
from tf_agents.policies import greedy_policy, policy_saver
from tf_agents.replay_buffers.tf_uniform_replay_buffer import TFUniformReplayBuffer
from tf_agents.trajectories import time_step as ts
from tf_agents.utils import common

from tfa_ext import agents, environments


def twins(make_options=dict, **options):
    pair = [
        stock_style_agent(cls, actor_policy_ctor=FixedNoisePolicy, **make_options(), **options)
        for cls in (agents.SacAgent, stock.SacAgent)
    ]
    copy_weights(*pair)
    return pair


def test_constructor_is_stocks():
    ours, theirs = (
        inspect.signature(c.__init__).parameters for c in (agents.SacAgent, stock.SacAgent)
    )
    assert issubclass(agents.SacAgent, stock.SacAgent)
    assert list(ours.values())[: len(theirs)] == list(theirs.values())
    assert all(p.kind is p.KEYWORD_ONLY for name, p in ours.items() if name not in theirs)


def test_gin_bindings_for_stock_apply():
    gin.bind_parameter("SacAgent.reward_scale_factor", 3.0)
    try:
        assert stock_style_agent()._reward_scale_factor == 3.0
    finally:
        gin.clear_config()


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_losses_are_stocks(recurrent, weighted):
    pair = twins(
        recurrent_networks if recurrent else dict,
        initial_log_alpha=-0.5,
        reward_scale_factor=2.0,
        use_log_alpha_in_alpha_loss=weighted,
    )
    experience = tensors(batch(pair[0], length=4 if recurrent else 2))
    row_weights = tf.range(8.0) if weighted else None
    assert_close(*(agent.loss(experience, row_weights).extra for agent in pair), 1e-4)
    now, step, then = pair[0]._as_transition(experience)
    assert_close(
        *(
            (
                agent.critic_loss(now, step.action, then, common.element_wise_huber_loss, 0.5),
                agent.actor_loss(now, row_weights),
                agent.alpha_loss(now, row_weights),
            )
            for agent in pair
        ),
        1e-4,
    )


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
def test_critic_steps_and_target_updates_are_stocks(mode):
    # Stock's actor sees the critics after their step, so only a frozen actor compares exactly.
    pair = twins(
        lambda: {f"{name}_optimizer": tf.keras.optimizers.SGD(0.0) for name in ("actor", "alpha")},
        gradient_clipping=0.05,
        target_update_period=2,
    )
    before = weights(pair[0])
    steps = compiled(pair[0].train, mode), pair[1].train
    for seed in range(3):
        for train in steps:
            train(tensors(batch(pair[0], seed=seed)))
    assert not same(before, weights(pair[0]))
    assert_close(*map(weights, pair), 1e-4)


def test_actor_and_alpha_steps_are_stocks():
    pair = twins(
        lambda: {"critic_optimizer": tf.keras.optimizers.SGD(0.0)},
        optimizer=lambda: tf.keras.optimizers.SGD(1e-3),
    )
    before = weights(pair[0])
    for agent in pair:
        agent.train(tensors(batch(agent)))
    changes = [[(a - b) * 1e3 for a, b in zip(weights(x), before, strict=True)] for x in pair]
    assert abs(changes[0][-1]) > 0.1
    assert_close(*changes, 1e-2)


def test_recurrent_agent_trains_across_episodes():
    agent = stock_style_agent(**recurrent_networks())
    experience = batch(agent, length=5)
    experience.step_type[:, 2], experience.step_type[:, 3] = ts.StepType.LAST, ts.StepType.FIRST
    before = weights(agent)
    assert np.isfinite(common.function(agent.train)(tensors(experience)).loss)
    assert not same(before, weights(agent))


class SharedCritic(network.Network):
    def __init__(self, trunk, name="shared"):
        super().__init__((OBSERVATION, ACTION), name=name)
        self.trunk, self.head = trunk, tf.keras.layers.Dense(1)

    def call(self, inputs, step_type=(), network_state=(), training=False):
        return self.head(self.trunk(tf.concat(inputs, 1)))[:, 0], network_state


def test_a_shared_layer_is_regularised_and_moved_as_in_stock():
    def shared():
        trunk, target = (tf.keras.layers.Dense(4, kernel_regularizer="l2") for _ in range(2))
        return {
            "critic_network": SharedCritic(trunk),
            "critic_network_2": SharedCritic(trunk),
            "target_critic_network": SharedCritic(target),
            "target_critic_network_2": SharedCritic(target),
        }

    pair = twins(shared)
    assert_close(*([agent.train(tensors(batch(agent))).extra.critic_loss] for agent in pair))
    for ours, theirs in list(zip(*map(networks_of, pair), strict=True))[1:]:
        assert_close(ours.get_weights(), theirs.get_weights())


def test_an_overridden_loss_is_the_one_trained_on():
    class Frozen(agents.SacAgent):
        def actor_loss(self, time_steps, weights=None, training=True):
            loss = super().actor_loss(time_steps, weights, training)
            if self.train_step_counter < 5:  # Needs AutoGraph.
                loss = 0 * loss
            return loss

    agent = stock_style_agent(Frozen)
    before = agent._actor_network.get_weights()
    tf.function(agent.train)(tensors(batch(agent)))
    assert same(before, agent._actor_network.get_weights())


def test_stocks_hooks_are_called_and_each_loss_call_draws_afresh(tmp_path):
    calls = []

    class Hooked(agents.SacAgent):
        def _actions_and_log_probs(self, time_steps, training=False):
            actions, log_pi = super()._actions_and_log_probs(time_steps, training)
            calls.append(actions)
            return actions, log_pi

        def _apply_gradients(self, gradients, variables, optimizer):
            calls.append(optimizer)

        def actor_loss(self, *args, **kwargs):
            return super().actor_loss(*args, **kwargs) + super().actor_loss(*args, **kwargs)

    agent = stock_style_agent(Hooked, seed=0, debug_summaries=True, target_update_tau=0.0)
    before = weights(agent)
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        agent.train(tensors(batch(agent)))
    assert len(calls) == 6
    assert not same(calls[1:2], calls[2:3])
    assert same(before, weights(agent))


def test_a_loss_inside_a_graph_of_its_own(tmp_path):
    class Delayed(agents.SacAgent):
        def actor_loss(self, *args, **kwargs):
            loss = functools.partial(super().actor_loss, *args, **kwargs)
            return tf.cond(self.train_step_counter % 2 == 0, loss, lambda: 0.0)

    agent = stock_style_agent(Delayed, debug_summaries=True)
    agent.critic_loss = common.function(agent.critic_loss)
    train = common.function(agent.train)
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        losses = [train(tensors(batch(agent))).extra.actor_loss for _ in range(2)]
    assert losses[0] != losses[1] == 0


@pytest.mark.parametrize("recurrent", [False, True])
def test_a_loss_function_that_reduces(recurrent):
    huber = tf.keras.losses.huber if recurrent else tf.keras.losses.Huber()
    pair = twins(recurrent_networks if recurrent else dict, td_errors_loss_fn=huber)
    experience = batch(pair[0], length=4 if recurrent else 2)
    rest = tf.nest.map_structure(lambda leaf: leaf[0 if recurrent else 4 :], experience)
    if not recurrent:
        experience.step_type[:4, 0] = ts.StepType.LAST
    assert_close(pair[0].loss(tensors(experience)).extra, pair[1].loss(tensors(rest)).extra, 1e-4)


def test_a_saved_default_policy_loads_in_plain_tensorflow(tmp_path):
    agent = small_agent()
    agent.policy.update(small_agent(seed=1).policy, tau=0.5)
    policy_saver.PolicySaver(agent.collect_policy).save(str(tmp_path))
    done = python(
        "-c", "import sys, tensorflow as tf; tf.saved_model.load(sys.argv[1]).action", tmp_path
    )
    assert done.returncode == 0, done.stderr


OPTIMIZERS = {
    "adam": lambda: tf.keras.optimizers.Adam(1e-2, clipnorm=0.1),
    "adamw": lambda: tf.keras.optimizers.AdamW(1e-2, weight_decay=0.5),
    "amsgrad": lambda: tf.keras.optimizers.Adam(1e-2, amsgrad=True),
    "schedule": lambda: tf.keras.optimizers.Adam(
        tf.keras.optimizers.schedules.ExponentialDecay(1e-2, 1, 0.5)
    ),
    "legacy": lambda: tf.keras.optimizers.legacy.RMSprop(1e-2),
    "v1": lambda: tf.compat.v1.train.AdamOptimizer(1e-2),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_the_optimiser_acts_as_it_does_alone(name):
    agent = stock_style_agent(optimizer=OPTIMIZERS[name], initial_log_alpha=1.0, seed=0)
    alone, log_alpha = OPTIMIZERS[name](), tf.Variable(1.0)
    train = common.function(agent.train)
    for seed in range(3):
        # This loss is linear in log_alpha.
        gradient = train(tensors(batch(agent, seed=seed))).extra.alpha_loss / log_alpha
        alone.apply_gradients([(gradient, log_alpha)])
        assert agent._log_alpha.numpy() == pytest.approx(log_alpha.numpy(), abs=1e-6)


def test_a_later_change_of_learning_rate_is_used():
    adam = tf.keras.optimizers.Adam(1e-2)
    agent = stock_style_agent(optimizer=lambda: adam, target_update_tau=0.0)
    train = common.function(agent.train)
    train(tensors(batch(agent)))
    adam.learning_rate = 0.0
    before = weights(agent)
    train(tensors(batch(agent)))
    assert same(before, weights(agent))
    assert adam.iterations == 2


def test_stock_driver_and_replay_buffer():
    env = environments.load("Pendulum-v1", seed=0, max_episode_steps=5)
    agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), hidden=(8,), seed=0)
    replay = TFUniformReplayBuffer(agent.collect_data_spec, batch_size=1)
    DynamicStepDriver(env, agent.collect_policy, [replay.add_batch], num_steps=30).run()
    train = common.function(agent.train)
    for experience, _ in replay.as_dataset(16, num_steps=2).take(3):
        assert np.isfinite(train(experience).loss)
    assert agent.train_step_counter == 3


@pytest.mark.parametrize("make", [lambda: stock_style_agent(seed=0), small_agent])
def test_checkpointer_resumes_exactly(make, tmp_path):
    first, second = make(), make()
    experience = tensors(batch(first))
    train = common.function(first.train)
    train(experience)
    common.Checkpointer(str(tmp_path), agent=first).save(1)
    common.Checkpointer(str(tmp_path), agent=second)
    train(experience)
    common.function(second.train)(experience)
    assert same(state(first), state(second))


@pytest.mark.parametrize("make", [stock_style_agent, small_agent])
def test_policy_saver(make, tmp_path):
    agent = make()
    agent.train(tensors(batch(agent)))
    time_step = ts.restart(tf.ones([2, 3]), 2)
    greedy = greedy_policy.GreedyPolicy(agent.policy)
    for name, policy in {"greedy": greedy, "collect": agent.collect_policy}.items():
        policy_saver.PolicySaver(policy).save(str(tmp_path / name))
    loaded = tf.saved_model.load(str(tmp_path / "greedy"))
    assert_close([loaded.action(time_step).action], [greedy.action(time_step).action])
    loaded = tf.saved_model.load(str(tmp_path / "collect"))
    assert not same(*([loaded.action(time_step).action] for _ in range(2)))


@pytest.fixture(scope="module")
def strategy():
    """One per process: a second would reuse the first one's collective keys."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])


def distributed_step(strategy, agent):
    step = tf.function(lambda shards: strategy.run(agent.train, (shards,)), autograph=False)

    def train(experience):
        def shard(context):
            part = slice(
                4 * context.replica_id_in_sync_group, 4 * context.replica_id_in_sync_group + 4
            )
            return tf.nest.map_structure(lambda leaf: tf.constant(leaf[part]), experience)

        return step(strategy.experimental_distribute_values_from_function(shard))

    return train


def test_two_replicas_take_the_step_that_one_does(strategy):
    options = {"actor_policy_ctor": FixedNoisePolicy, "target_update_period": 2}
    with strategy.scope():
        mirrored = stock_style_agent(**options)
    alone = stock_style_agent(**options)
    copy_weights(mirrored, alone)
    train = distributed_step(strategy, mirrored)
    experience = batch(alone)
    experience.step_type[:3, 0] = ts.StepType.LAST  # All on the first replica.
    for _ in range(2):
        train(experience)
        alone.train(tensors(experience))
    assert mirrored.train_step_counter.numpy() == 2
    assert_close(weights(mirrored), weights(alone), 1e-4)


def test_a_nan_on_one_replica_stops_both(strategy):
    with strategy.scope():
        agent = agents.make_sac_agent(TIME_STEP, ACTION, hidden=(8,), seed=0)
    train, experience = distributed_step(strategy, agent), batch(agent)
    train(experience)
    before = state(agent)
    experience.reward[7, 0] = np.nan
    with pytest.raises(tf.errors.InvalidArgumentError, match="the reward of the batch"):
        train(experience)
    assert same(before, state(agent))
    for variable in agent._actor_network.variables:
        assert same(*([copy.numpy()] for copy in strategy.experimental_local_results(variable)))
