import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from support import (
    ACTION,
    ROOT,
    TIME_STEP,
    Tracking,
    read_events,
    recurrent_networks,
    same,
    small_agent,
    state,
    stock_style_agent,
    weights,
)
from tensorboard.plugins.hparams import metadata
from tf_agents.agents.dqn.dqn_agent import DqnAgent
from tf_agents.environments.random_tf_environment import RandomTFEnvironment
from tf_agents.networks.q_network import QNetwork
from tf_agents.policies import fixed_policy
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.specs import BoundedTensorSpec
from tf_agents.trajectories import time_step as ts

from tfa_ext import analysis, environments, training
from tfa_ext.training.run_folder import RunFolder

SMALL = {"batch_size": 16, "warmup_steps": 50}


def agent_and_env(rows=1, seed=0, **env_options):
    env = environments.load(Tracking, batch_size=rows, seed=seed, **env_options)
    return small_agent(env.observation_spec(), env.action_spec(), seed=seed), env


@pytest.mark.parametrize(("rows", "ratio", "length"), [(1, 1, 1), (3, 0.1, 10), (150, 2, 4)])
def test_steps_and_updates_are_exact(rows, ratio, length):
    agent, env = agent_and_env(rows, length=length)
    result = training.train(
        agent, env, steps=450, updates_per_step=ratio, jit_compile=False, **SMALL
    )
    assert result.steps == sum(row.total for row in env.pyenv.envs) == 450
    assert result.updates == agent.train_step_counter.numpy() == 400 * ratio
    assert result.complete


@pytest.mark.parametrize("jit_compile", [False, True])
def test_the_same_seed_gives_the_same_run_whatever_is_recorded(jit_compile, tmp_path):
    def run(seed, **options):
        agent, env = agent_and_env(seed=seed)
        training.train(
            agent, env, steps=400, seed=seed, jit_compile=jit_compile, **SMALL, **options
        )
        return state(agent)

    first = run(0, logdir=tmp_path / "a", summary_interval=100)
    assert same(
        first, run(0, logdir=tmp_path / "b", eval_env=agent_and_env()[1], eval_interval=100)
    )
    assert not same(first, run(1))
    events = read_events(tmp_path / "a")
    assert [step for step, _ in events["actions/act_stddev/histogram"]] == [0, 100, 200, 300]
    assert {value.item() for _, value in events["episode/length"]} == {10}
    assert [step for step, _ in read_events(tmp_path / "b")["eval/return"]][-1] == 400


def test_a_short_summary_interval_misses_no_step_under_xla(tmp_path):
    training.train(
        *agent_and_env(), steps=70, logdir=tmp_path, summary_interval=3, jit_compile=True, **SMALL
    )
    assert [step for step, _ in read_events(tmp_path)["sac/alpha"]] == list(range(0, 20, 3))


def test_nothing_is_traced_twice():
    agent, env = agent_and_env()
    traces, train = [], agent.train
    agent.train = lambda batch: traces.append(1) or train(batch)
    training.train(agent, env, steps=333, **SMALL)
    assert len(traces) == 1


def test_the_policy_acts_on_the_weights_from_before_each_block():
    agent, env = agent_and_env(length=1000)
    settings = training.TrainSettings(steps=500, summary_interval=10, batch_size=4, warmup_steps=0)
    trainer = training.Trainer(agent, env, settings)
    actions, step = [], env.pyenv.envs[0].step
    env.pyenv.envs[0].step = lambda action: actions.append(action[0]) or step(action)
    for side in (1, -1):
        agent._actor_network.mlp.biases[-1].assign([50.0 * side, 0])
        trainer.advance()
    assert actions == [1] * 10 + [-1] * 10


@pytest.mark.parametrize("jit_compile", [False, True])
def test_a_nan_reward_ends_the_run_with_sound_weights_saved(jit_compile, tmp_path):
    agent, env = agent_and_env(nan_after=150)
    with pytest.raises(tf.errors.InvalidArgumentError, match="the reward of the batch"):
        training.train(agent, env, steps=999, logdir=tmp_path, jit_compile=jit_compile, **SMALL)
    restored = training.load_agent(tmp_path, agent_and_env(seed=1)[0])
    assert same(weights(agent), weights(restored))
    assert all(np.isfinite(values).all() for values in weights(restored))
    assert not json.loads((tmp_path / "result.json").read_text())["complete"]
    assert "the reward of the batch" in analysis.find_problems(tmp_path)[0].evidence


def test_an_in_graph_environment_with_stock_networks():
    agent = stock_style_agent()
    spec = ts.time_step_spec(*(BoundedTensorSpec(shape, tf.float32, -1, 1) for shape in ([3], [])))
    result = training.train(
        agent, RandomTFEnvironment(spec, agent.action_spec, 2), steps=150, **SMALL
    )
    assert result.updates == agent.train_step_counter.numpy() >= 100


def test_another_off_policy_agent():
    env = environments.load("CartPole-v1", seed=0)
    network = QNetwork(env.observation_spec(), env.action_spec(), fc_layer_params=(8,))
    counter = tf.Variable(0, dtype=tf.int64)
    agent = DqnAgent(
        env.time_step_spec(),
        env.action_spec(),
        network,
        tf.keras.optimizers.Adam(),
        train_step_counter=counter,
    )
    training.train(agent, env, steps=150, **SMALL)
    assert counter == 100


def test_evaluation_counts_one_episode_per_row():
    class Paying(Tracking):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, 1.0, *rest

    env = environments.load([Paying(length=2), Paying(length=7)])
    policy = fixed_policy.FixedPolicy(
        np.zeros(1, np.float32), env.time_step_spec(), env.action_spec()
    )
    np.testing.assert_array_equal(training.Evaluator(policy, env)(3), [2, 7, 2, 7])
    np.testing.assert_array_equal(training.Evaluator(policy, env, max_episode_steps=4)(), [2, 4])


def test_refusals_name_the_cause_and_leave_no_folder(tmp_path):
    agent, env = agent_and_env()
    recurrent = stock_style_agent(**recurrent_networks())
    for arguments, options, message in [
        (
            (small_agent(), env),
            {},
            r"env does not fit the agent: action: expected float32 \(2,\), got float32 \(1,\)",
        ),
        ((agent, Tracking()), {}, "expected a TFEnvironment"),
        ((recurrent, environments.RandomTFEnvironment(TIME_STEP, ACTION)), {}, "sequences"),
        ((agent, env), {"eval_env": env}, "separate"),
        ((agent, env), {"steps": 0}, "steps"),
        ((agent, env), {"updates_per_step": 0}, "updates_per_step"),
        ((agent, env), {"batch_size": 10**9}, "batch_size"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            training.train(*arguments, logdir=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "été [1] *"
    training.train_sac(
        "Pendulum-v1", folder, steps=300, hidden=(8,), batch_size=8, jit_compile=False
    )
    return folder


def test_a_run_is_never_overwritten(run):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    with pytest.raises(FileExistsError, match="already holds a run"):
        training.train(*agent_and_env(), logdir=run, steps=10)
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def test_a_loaded_agent_earns_the_stored_return(run):
    eval_seed = int(np.random.SeedSequence(0).generate_state(2)[1] >> 1)
    env = environments.load("Pendulum-v1", batch_size=5, seed=eval_seed)
    returns = training.Evaluator(GreedyPolicy(training.load_agent(run).policy), env)(25)
    # The first five were played before training.
    assert returns[5:].mean() == json.loads((run / "result.json").read_text())["eval_return"]


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        (
            "settings.json",
            lambda b: b.replace(b'"version": 1,', b'"version": 2,', 1),
            "version 1, got 2",
        ),
        ("settings.json", lambda b: b[:50], "settings.json: not valid JSON"),
        ("settings.json", lambda b: b.replace(b" 8\n", b" 9\n"), "another agent"),
        ("saves/1-step-300/variables.index", lambda b: b[:-9], "step-300: damaged"),
    ],
)
def test_a_damaged_run_is_named(run, tmp_path, name, edit, message):
    copy = shutil.copytree(run, tmp_path / "copy")
    (copy / name).write_bytes(edit((copy / name).read_bytes()))
    with pytest.raises(ValueError, match=message):
        training.load_agent(copy)


def test_a_run_of_format_1_still_resumes_and_loads(tmp_path):
    run = shutil.copytree(ROOT / "tests/data/run_v1", tmp_path / "run")
    settings = {"hidden": (16, 16), "updates_per_step": 5.0, "summary_interval": 10_000}
    assert training.train_sac("Pendulum-v1", run, steps=6_010, **settings).updates == 5 * 5_754
    assert [point.number for point in RunFolder(run).saves()] == [1, 2, 3]
    agent = training.load_agent(run, save=6_000)
    env = environments.load("Pendulum-v1", batch_size=20, seed=0)
    assert training.Evaluator(GreedyPolicy(agent.policy), env)().mean() > -400  # Untrained: -1200.


def test_hparams_are_flat_and_odd_values_described(tmp_path):
    settings = {"a": {"b": {"c": np.float32(0.5)}, "on": True}, "hidden": [8, 8], "none": None}
    settings |= {"loss": tf.keras.losses.Huber, "thing": object(), "big": 2**60, "inf": np.inf}
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        training.write_hparams(settings)
        tf.summary.flush()
    (value,) = (
        value
        for event in tf.compat.v1.train.summary_iterator(str(next(tmp_path.iterdir())))
        for value in event.summary.value
        if value.tag == metadata.SESSION_START_INFO_TAG
    )
    stored = metadata.parse_session_start_info_plugin_data(
        value.metadata.plugin_data.content
    ).hparams
    assert {key: getattr(v, v.WhichOneof("kind")) for key, v in stored.items()} == {
        "a/b/c": 0.5,
        "a/on": True,
        "hidden": "[8, 8]",
        "none": "None",
        "loss": "Huber",
        "thing": "object",
        "big": str(2**60),
        "inf": "inf",
    }
