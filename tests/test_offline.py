import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from support import (
    ACTION,
    batch,
    compiled,
    copy_weights,
    flushed,
    read_events,
    same,
    small_agent,
    state,
    stock_style_agent,
    tensors,
)
from tf_agents.agents.cql import cql_sac_agent
from tf_agents.policies import greedy_policy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts
from tf_agents.trajectories import trajectory

from tfa_ext import agents, training, utils
from tfa_ext.training.recorded import load_replay

FIRST, MID, LAST = ts.StepType.FIRST, ts.StepType.MID, ts.StepType.LAST
CQL = {
    "cql_alpha": 2.0,
    "num_cql_samples": 3,
    "include_critic_entropy_term": False,
    "use_lagrange_cql_alpha": False,
}
UNIT = BoundedTensorSpec([1], tf.float32, -1, 1)


def single_steps(agent, size=8):
    now, acted, _ = trajectory.to_transition(tensors(batch(agent, size)))
    return tf.nest.map_structure(lambda leaf: leaf[:, 0], (now, acted.action))


def write(path, agent, rows):
    with utils.RecordWriter(path / "steps.tfrecord", agent.collect_data_spec) as writer:
        writer.write(rows)
    return path


def rows_of(agent, size):
    return tf.nest.map_structure(lambda leaf: leaf[:, 0], batch(agent, size))


def test_the_penalty_and_its_gradient_are_those_of_the_integral_over_actions():
    agent = small_agent(action=UNIT, conservative=True, num_cql_samples=16)
    critics = agent._critics
    for critic in critics:
        critic.mlp.kernels[0].assign(4 * critic.mlp.kernels[0])
    one = single_steps(agent, 1)
    steps, actions = tf.nest.map_structure(lambda leaf: tf.repeat(leaf, 4000, 0), one)
    grid = tf.linspace([-1.0], [1.0], 4000)
    with tf.GradientTape(persistent=True) as tape:
        ours = agent.cql_loss(steps, actions)
        maxima = [tf.reduce_logsumexp(c((steps.observation, grid))[0]) for c in critics]
        recorded = [c((steps.observation, actions))[0][0] for c in critics]
        # As in stock, the weights of the 32 candidates are summed and not averaged.
        exact = (sum(maxima) - sum(recorded)) / 2 + np.log(2 / 4000 * 32)
    assert float(ours) == pytest.approx(float(exact), abs=0.01)
    found, expected = (tape.gradient(loss, critics[0].mlp.kernels[0]) for loss in (ours, exact))
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_the_penalty_is_stocks_on_average():
    ours, stock = (
        stock_style_agent(cls, **CQL) for cls in (agents.CqlSacAgent, cql_sac_agent.CqlSacAgent)
    )
    assert isinstance(ours, cql_sac_agent.CqlSacAgent)
    copy_weights(stock, ours)
    # Stock's uniform density is right for one bound that holds for every element.
    square = BoundedTensorSpec([2], tf.float32, 0, 1)
    ours._action_spec = stock._action_spec = square
    steps, actions = single_steps(ours, 4000)
    expected = float(stock._cql_loss(steps, actions))
    assert float(ours.cql_loss(steps, actions)) == pytest.approx(expected, abs=0.05)


def test_the_discrete_penalty_is_exact_and_leaves_masked_actions_out():
    spec = {"action_mask": tf.TensorSpec([3], tf.float32)}
    agent = small_agent(spec, BoundedTensorSpec([], tf.int64, 0, 2), conservative=True)
    steps = ts.restart({"action_mask": tf.constant([[1.0, 0, 1]])}, 1)
    tables = np.concatenate([critic.inner(steps.observation)[0] for critic in agent._critics])
    expected = np.mean(scipy.special.logsumexp(tables[:, ::2], 1) - tables[:, 2])
    assert float(agent.cql_loss(steps, tf.constant([2], tf.int64))) == pytest.approx(expected)


@pytest.mark.parametrize("mode", ["graph", "xla"])
def test_stocks_options_train_and_a_bad_batch_changes_nothing(mode, tmp_path):
    options = {"use_lagrange_cql_alpha": True, "cql_tau": 100.0, "num_bc_steps": 1}
    agent = stock_style_agent(
        agents.CqlSacAgent, **CQL | options, reward_noise_variance=0.1, debug_summaries=True
    )
    train, steps = compiled(agent.train, mode), batch(agent)
    with tf.summary.create_file_writer(str(tmp_path), max_queue=0).as_default():
        first, second = (train(tensors(steps)) for _ in range(2))
        agent.flush()
        extra = first.extra
        total = extra.critic_loss + 2 * extra.cql_loss + extra.actor_loss + extra.alpha_loss
        assert float(first.loss) == pytest.approx(float(total), rel=1e-5)
        assert second.extra.cql_alpha < extra.cql_alpha  # The penalty is within its budget.
        steps.reward[0], before = np.nan, [*state(agent), agent._log_cql_alpha.numpy()]
        with pytest.raises(tf.errors.InvalidArgumentError, match="reward"):
            flushed(agent, train, steps)
    assert same(before, [*state(agent), agent._log_cql_alpha.numpy()])
    assert read_events(tmp_path)["cql_loss/penalty/mean"][0][1] == pytest.approx(extra.cql_loss)


@pytest.mark.parametrize(
    "action", [UNIT, (BoundedTensorSpec([2], tf.int32, 0, 1), UNIT)], ids=["float", "mixed"]
)
def test_cql_keeps_to_the_recorded_actions_where_sac_extrapolates(action, tmp_path):
    def greedy_push(conservative):
        agent = small_agent(action=action, conservative=conservative, learning_rate=5e-3)
        rows = rows_of(agent, 500)
        push = tf.nest.flatten(rows.action)[-1]
        push[:] = 0.2 * push - 0.5
        rows.reward[:], rows.discount[:] = push[:, 0], 0
        folder = write(tmp_path / str(conservative), agent, rows)
        settings = {"steps": 500, "batch_size": 32, "jit_compile": False}
        assert training.train(agent, dataset=folder, **settings).steps == 500
        step = greedy_policy.GreedyPolicy(agent.policy).action(single_steps(agent)[0])
        return np.mean(tf.nest.flatten(step.action)[-1])

    assert -0.6 < greedy_push(True) < -0.25
    assert greedy_push(False) > 0.3


def test_every_recorded_transition_is_read_and_no_false_one(tmp_path):
    agent = small_agent(tf.TensorSpec([], tf.int64))
    rows = rows_of(agent, 11)
    rows.observation[:] = rows.reward[:] = np.arange(11)
    # A time limit, a terminal step with its boundary, one as D4RL has it, and an unfinished one.
    rows.step_type[:] = FIRST, MID, LAST, FIRST, LAST, FIRST, LAST, FIRST, MID, FIRST, MID
    rows.discount[[3, 6]] = 0
    sample = load_replay(write(tmp_path, agent, rows), agent, seed=0).sample(500)
    assert set(sample.observation) == {0, 1, 3, 5, 6, 7, 9}
    np.testing.assert_array_equal(sample.reward, sample.observation)
    np.testing.assert_array_equal(sample.discount, rows.discount[sample.observation])
    np.testing.assert_array_equal(sample.action[0], rows.action[sample.observation])
    going_on = sample.discount > 0
    np.testing.assert_array_equal(sample.next_observation[going_on], sample.reward[going_on] + 1)


def test_transition_records_are_read_too(tmp_path):
    agent = small_agent()
    pairs = trajectory.to_transition(tensors(batch(agent, 5)))
    pairs = tf.nest.map_structure(lambda leaf: leaf.numpy()[:, 0], pairs)
    spec = trajectory.to_transition_spec(agent.collect_data_spec)
    with utils.RecordWriter(tmp_path / "steps.tfrecord", spec) as writer:
        writer.write(pairs)
    sample = load_replay(tmp_path, agent, seed=0).sample(50)
    index = [list(pairs.next_time_step.reward).index(reward) for reward in sample.reward]
    assert set(index) == set(range(5))
    np.testing.assert_array_equal(sample.observation, pairs.time_step.observation[index])
    np.testing.assert_array_equal(sample.next_observation, pairs.next_time_step.observation[index])


def test_data_that_does_not_fit_is_refused_by_leaf(tmp_path):
    agent = small_agent({"joints": tf.TensorSpec([3])})
    rows = rows_of(agent, 4)
    good = write(tmp_path / "good", agent, rows)
    wider = BoundedTensorSpec([2], tf.float32, ACTION.minimum, 9)
    with pytest.raises(ValueError, match=r"observation/joints: expected float32 \(4,\), got"):
        load_replay(good, small_agent({"joints": tf.TensorSpec([4])}))
    with pytest.raises(ValueError, match="action: expected the maximum 9"):
        load_replay(good, small_agent({"joints": tf.TensorSpec([3])}, wider))
    rows.observation["joints"][1] = np.nan
    with pytest.raises(ValueError, match="observation/joints: expected finite"):
        load_replay(write(tmp_path / "nan", agent, rows), agent)
    rows.action[0] = 7
    with pytest.raises(ValueError, match="action: expected values from"):
        load_replay(write(tmp_path / "far", agent, rows), agent)


def test_a_recorded_action_that_its_mask_forbids_is_refused(tmp_path):
    spec = {"action_mask": tf.TensorSpec([2], tf.float32)}
    agent = small_agent(spec, BoundedTensorSpec([], tf.int64, 0, 1), conservative=True)
    steps = batch(agent)
    steps.observation["action_mask"][:], steps.action[:] = [0, 1], 0
    with pytest.raises(tf.errors.InvalidArgumentError, match="got a masked one"):
        agent.train(tensors(steps))
    with pytest.raises(ValueError, match="got a masked one"):
        load_replay(write(tmp_path, agent, tf.nest.map_structure(lambda x: x[:, 0], steps)), agent)


def test_a_share_of_zero_can_be_cloned():
    agent = small_agent(action=utils.simplex_spec(3), conservative=True, num_bc_steps=5)
    steps = batch(agent)
    steps.action[:] = 1, 0, 0
    assert np.isfinite(agent.train(tensors(steps)).loss)


def test_a_run_from_a_collected_dataset_loads_again(tmp_path):
    training.collect("CartPole-v1", tmp_path / "data", steps=200, num_envs=3)
    options = {"steps": 30, "hidden": (8,), "n_step": 3, "jit_compile": False}
    result = training.train_sac(
        "CartPole-v1", tmp_path / "run", dataset=tmp_path / "data", **options
    )
    assert (result.steps, result.updates, result.eval_episodes) == (30, 30, 20)
    agent = training.load_agent(tmp_path / "run")
    assert isinstance(agent, agents.CqlSacAgent)
    assert agent.train_step_counter == 30
