import json
import subprocess
import sys
import time

import numpy as np
import pytest
import tensorflow as tf
from support import child_environment, read_events
from tf_agents.trajectories import time_step as ts

from tfa_ext import analysis, environments, training
from tfa_ext.training import save_points
from tfa_ext.training.evolution import Evolver
from tfa_ext.training.fitness import Arena


def started(env, **settings):
    config = training.EvolveSettings(env, **{"population": 6, "hidden": (8,)} | settings)
    source = environments.load(env)
    population = config.new_population(source.time_step_spec(), source.action_spec())
    return config, population, config.breed(None, population.scales, 0)


@pytest.mark.parametrize("env", ["tf/Pendulum", "bandit/PerArm"])
def test_the_batch_acts_as_each_members_own_policy(env):
    _, population, weights = started(env)
    observation = environments.load(env, batch_size=18, seed=0).reset().observation
    together = population.actors(tf.constant(weights))(observation).numpy()
    for member, row in enumerate(weights):
        population.adopt(row)
        alone = population.collect_policy.action(ts.restart(observation, 18)).action
        own = slice(3 * member, 3 * member + 3)
        np.testing.assert_allclose(together[own], alone[own], atol=1e-6)


def test_fitness_is_gymnasiums_return_on_shared_seeds():
    _, population, weights = started("CartPole-v1")
    outcome = Arena(population, "CartPole-v1", 6, 3, None)(weights, 40)
    for row, fitness in zip(weights, outcome.fitness, strict=True):
        population.adopt(row)
        env = environments.load("CartPole-v1", batch_size=3, seed=40)
        assert training.Evaluator(population.collect_policy, env)().mean() == fitness
    assert outcome.steps == round(3 * outcome.fitness.sum())


@pytest.mark.parametrize("env", ["tf/CartPole", "CartPole-v1", "bandit/Linear"])
def test_twins_score_alike_over_a_fixed_length(env):
    _, population, weights = started(env)
    weights[3:] = weights[:3]
    outcome = Arena(population, env, 6, 2, 30)(weights, 0)
    np.testing.assert_array_equal(outcome.fitness[:3], outcome.fitness[3:])
    if "CartPole" in env:  # Each real step pays 1, and an untrained member soon needs a restart.
        assert outcome.steps == 2 * outcome.fitness.sum()
        assert 26 <= outcome.fitness.min() < 30


def test_members_inherit_their_parents_state_and_score():
    settings = {"length": 20, "inherit_state": True, "lineage": 1.0, "mutation": 1e-12}
    config, population, weights = started("tf/Pendulum", population=2, **settings)
    evolver, arena = Evolver(population, config, 3), Arena(population, "tf/Pendulum", 2, 4, 60)
    for _ in range(3):
        evolver.advance()
    # Three unmutated generations of the first winner are one episode of three times the length.
    winner = np.argmin(np.abs(weights - population.members[0]).sum(1))
    expected = arena(weights, config.episode_seed(0)).fitness[winner]
    np.testing.assert_allclose(evolver.saved["scores"], expected, rtol=1e-4)


def test_it_learns_and_the_other_commands_take_its_run(tmp_path):
    run = tmp_path / "run"
    result = training.evolve("tf/CartPole", run, generations=40, population=64, keep=1)
    assert result.eval_return > 400
    steps, best = np.transpose(read_events(run)["evolve/fitness/max"])
    assert (len(steps), steps[-1], best[-1]) == (40, result.steps, 500)
    last = training.evaluate_run(run, save="all")[-1]
    assert len(last.selected_half) == 32
    assert last.selected_half[0] == pytest.approx(last.eval_return, rel=0.1)
    training.collect("tf/CartPole", tmp_path / "data", steps=1500, policy=run)
    assert analysis.inspect_dataset(tmp_path / "data")["returns"]["mean"] > 300
    assert training.export_run(run, tmp_path / "model")["outputs"] == {"action": "int64 (None,)"}
    report = analysis.write_report(run)
    assert (len(report["figures"]) >= 3, report["findings"]) == (True, {"run": []})


def test_a_bandit_is_learned(tmp_path):
    result = training.evolve(
        "bandit/Linear", tmp_path, generations=60, population=64, episodes=128, hidden=()
    )
    assert result.eval_return > 0.7  # A random arm earns 0, and the best about 1.1.


def test_a_killed_evolution_resumes_to_the_same_population(tmp_path):
    settings = {"generations": 300, "population": 8, "length": 20, "lineage": 0.5}
    command = [
        sys.executable,
        "-m",
        "tfa_ext",
        "evolve",
        "tf/Pendulum",
        "--inherit-state",
        "--json",
    ]
    command += [f"--logdir={tmp_path / 'killed'}", *(f"--{k}={v}" for k, v in settings.items())]
    options = {"env": child_environment(), "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **options) as process:
        while not save_points.find(tmp_path / "killed"):
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert not (tmp_path / "killed/result.json").exists()
    resumed = json.loads(subprocess.check_output(command, **options))
    whole = training.evolve("tf/Pendulum", tmp_path / "whole", inherit_state=True, **settings)
    assert (resumed["generations"], resumed["eval_return"]) == (300, whole.eval_return)
    killed, kept = (training.load_agent(tmp_path / name).members for name in ("killed", "whole"))
    np.testing.assert_array_equal(killed, kept)
