import html.parser
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from support import ROOT, Tracking, python, recurrent_networks, small_agent, stock_style_agent
from tf_agents.policies import fixed_policy
from tf_agents.specs import BoundedTensorSpec

from tfa_ext import analysis, environments, training
from tfa_ext.analysis import experience as measures

SETTINGS = {"steps": 2500, "batch_size": 32, "summary_interval": 100, "eval_interval": 250}


class Paying(Tracking):
    def __init__(self, pay, **options):
        super().__init__(**options)
        self.pay = pay

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, self.pay(reward, action[0]), *rest


def titles(folder, pay=lambda reward, action: reward, **options):
    env, eval_env = (environments.load(Paying, batch_size=n, seed=n, pay=pay) for n in (1, 5))
    options = {"learning_rate": 5e-3, "gamma": 0.9} | options
    agent = small_agent(env.observation_spec(), env.action_spec(), **options)
    training.train(agent, env, eval_env=eval_env, logdir=folder, jit_compile=False, **SETTINGS)
    return {finding.title for finding in analysis.find_problems(folder)}


def test_a_healthy_run_has_no_findings(tmp_path):
    assert not titles(tmp_path)


@pytest.mark.parametrize(
    ("title", "options"),
    [
        ("Entropy collapsed", {"target_entropy": -20.0, "initial_log_alpha": -10.0}),
        ("Alpha is diverging", {"target_entropy": 2.0}),
        (
            "Actions are stuck on the bounds",
            {"pay": lambda _, action: 1e4 * action, "alpha_loss_weight": 0.0},
        ),
        (
            "Q values are running away",
            {"gamma": 1.0, "target_update_tau": 1.0, "pay": lambda r, _: r + 3},
        ),
        ("No progress", {"learning_rate": 1e-9}),
    ],
)
def test_a_run_made_to_fail_is_told_why(title, options, tmp_path):
    assert title in titles(tmp_path, **options)


@pytest.mark.parametrize(
    ("tag", "gaps", "judges_q"),
    [
        ("sac/entropy", 1, True),
        ("sac/alpha", 1, True),
        ("sac/entropy", 12, True),
        ("critic_loss/rewards/min", 20, False),
    ],
)
def test_findings_outlast_gaps_in_a_curve(tag, gaps, judges_q, tmp_path):
    shutil.copy(ROOT / "tests/data/run_v1/settings.json", tmp_path)
    levels = {
        "sac/entropy": -1.5,
        "sac/entropy_target": -1,
        "sac/gamma": 0.9,
        "critic_loss/rewards/min": 0,
        "critic_loss/rewards/max": 1,
        "actor_loss/target_q_values/mean": 1e6,
    }
    with tf.summary.create_file_writer(str(tmp_path)).as_default():
        for step in range(20):
            for name, value in (levels | {"sac/alpha": 1.3**step}).items():
                tf.summary.scalar(name, np.nan if name == tag and step < gaps else value, step)
    found = {finding.title for finding in analysis.find_problems(tmp_path)}
    assert ("Q values are running away" in found) == judges_q
    assert "Alpha is diverging" in found


def test_bins_have_real_units_and_bounds_fall_in_the_edge_bins():
    env = environments.load(Tracking, seed=0, scale=100.0, offset=500.0)
    policy = fixed_policy.FixedPolicy(
        np.ones(1, np.float32), env.time_step_spec(), env.action_spec()
    )
    experience = analysis.play(policy, env, steps=300)
    (histogram,) = analysis.plot_action_histograms(experience).axes
    assert [bar.get_height() for bar in histogram.patches] == [0] * 23 + [1]
    panel = analysis.plot_action_maps(experience).axes[0]
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("observation[0]", "action[0]")
    assert panel.get_xlim() == pytest.approx((420, 580), abs=3)
    assert panel.get_ylim() == (-1, 1)


def test_a_large_space_shows_the_informative_pair_first():
    spec = BoundedTensorSpec([30], tf.float32, -1, 1)
    agent = small_agent({"a$b$": spec}, BoundedTensorSpec([], tf.float32, -1, 1), hidden=())
    agent._actor_network.mlp.kernels[0].scatter_nd_update([[17, 0]], [3.0])
    env = environments.RandomTFEnvironment(agent.time_step_spec, agent.action_spec, 10, seed=0)
    figure = analysis.plot_action_maps(analysis.play(agent.policy, env))
    assert figure.axes[0].get_xlabel() == r"observation/a\$b\$[17]"


def test_the_divergence_is_that_of_two_normals():
    first, second = (small_agent(hidden=()) for _ in range(2))
    for agent, mean in ((first, 0.0), (second, 0.5)):
        mlp = agent._actor_network.mlp
        mlp.kernels[0].assign(0 * mlp.kernels[0])
        mlp.biases[0].assign([mean, 0, 0, 0])
    env = environments.RandomTFEnvironment(first.time_step_spec, first.action_spec, 4, seed=0)
    experience = analysis.play(first.policy, env, steps=100)
    deviation = np.exp(-5 + 7 / (1 + np.exp(-0.76)))
    expected = 0.5 * (0.5 / deviation) ** 2 * (1 - np.eye(2))
    np.testing.assert_allclose(
        measures.divergences([first.policy, second.policy], experience), expected, rtol=1e-4
    )
    stock = [stock_style_agent().policy, stock_style_agent(**recurrent_networks()).policy]
    assert measures.divergences(stock, experience)[0, 1] > 0


def test_returns_are_discounted_sums_within_an_episode():
    env = environments.load("CartPole-v1", batch_size=3, seed=0)
    agent = small_agent(
        env.observation_spec(), env.action_spec(), gamma=0.5, initial_log_alpha=-30.0
    )
    _, returns = measures.estimates_and_returns(agent, analysis.play(agent.policy, env, 100))
    # Each step pays 1, so n steps before the end are worth 2 - 2^(1 - n).
    assert {1, 1.5, 1.75} <= set(returns.round(5))
    assert np.all((returns > 1 - 1e-5) & (returns < 2 + 1e-5))


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(page.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_page_holds_every_figure_and_names_stay_text(tmp_path):
    names = ['<script>"é $^$', "_second"]
    runs = [shutil.copytree(ROOT / "tests/data/run_v1", tmp_path / name) for name in names]
    done = python("-m", "tfa_ext", "report", *runs, "--out", tmp_path / "out", "--json")
    outcome = json.loads(done.stdout)
    page = Tags(tmp_path / "out/report.html")
    sources = [attributes["src"] for _, attributes in page.tags if "src" in attributes]
    assert len(sources) == len(outcome["figures"]) == len(list(tmp_path.glob("out/*.png"))) == 8
    assert all(source.startswith("data:image/png") for source in sources)
    assert "script" not in dict(page.tags)
    assert names[0] in page.text
    with pytest.raises(FileExistsError, match=r"report\.html exists already"):
        analysis.write_report(runs, tmp_path / "out")


def test_a_bandit_run_has_a_report(tmp_path):
    training.train_bandit("bandit/Linear", tmp_path, steps=320)
    assert len(analysis.write_report(tmp_path)["figures"]) == 3


def test_seeds_share_a_line_and_a_band(tmp_path):
    for name, values in (("a", [0, 4]), ("b", [2, 8])):
        with tf.summary.create_file_writer(str(tmp_path / name)).as_default():
            for step, value in enumerate(values):
                tf.summary.scalar("eval/return", value, step)
    (panel,) = analysis.plot_learning_curves({"both": [tmp_path / "a", tmp_path / "b"]}).axes
    np.testing.assert_array_equal(panel.lines[0].get_ydata(), [1, 6])
    assert set(panel.collections[0].get_paths()[0].vertices[:, 1]) == {0, 2, 4, 8}
