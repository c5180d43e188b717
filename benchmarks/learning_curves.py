"""Return against steps, beside SBX, each with its defaults: `python learning_curves.py`.

Finished runs are kept in `learning_curves.json`; delete it to measure them again. Nothing is
timed, so runs go side by side, each on a core of its own.
"""

import json
import os
import queue
import statistics
import subprocess
import sys
import tempfile
from concurrent import futures
from pathlib import Path

import harness

ENVS, SEEDS, STEPS, EVERY, EPISODES = ("Hopper-v5", "HalfCheetah-v5"), 3, 100_000, 10_000, 5
LONG = "ours HalfCheetah-v5 0 1000000"
PUBLISHED = {"CleanRL, on v4": 9_635, "TF-Agents, on v2": 12_096}  # At a million steps.
RESULTS = Path(__file__).resolve().with_suffix(".json")


def ours(env: str, seed: int, steps: int = STEPS) -> list[float]:
    """The greedy return after each `EVERY` steps."""
    from tfa_ext import analysis, training

    training.tune_threads()
    with tempfile.TemporaryDirectory() as folder:
        final = {"eval_episodes": EPISODES} if steps == STEPS else {}
        training.train_sac(env, folder, steps=steps, seed=seed, **final)
        return analysis.read_curves(folder)["eval/return"].values[1:].tolist()


def sbx(env: str, seed: int) -> list[float]:
    """The same from SBX."""
    import gymnasium
    import sbx
    from stable_baselines3.common.evaluation import evaluate_policy

    model, eval_env, returns = sbx.SAC("MlpPolicy", env, seed=seed), gymnasium.make(env), []
    eval_env.reset(seed=1000 + seed)
    for _ in range(STEPS // EVERY):
        model.learn(EVERY, reset_num_timesteps=False)
        returns.append(float(evaluate_policy(model, eval_env, EPISODES, warn=False)[0]))
    return returns


def measure(results: dict[str, list[float]]) -> None:
    """Adds the runs that are missing."""
    cores: queue.SimpleQueue[int] = queue.SimpleQueue()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def run(key: str) -> tuple[str, list[float]]:
        python = harness.python_of(".venv-peers") if "sbx" in key else sys.executable
        core = cores.get()
        command = ["taskset", "-c", str(core), python, __file__, *key.split()]
        output = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)
        cores.put(core)
        return key, [round(value) for value in json.loads(output.splitlines()[-1])]

    keys = [
        f"{side} {env} {seed}" for seed in range(SEEDS) for side in ("sbx", "ours") for env in ENVS
    ]
    with futures.ThreadPoolExecutor(cores.qsize()) as pool:
        for key, returns in pool.map(run, [key for key in [LONG, *keys] if key not in results]):
            results[key] = returns
            lines = (f"  {json.dumps(name)}: {results[name]}" for name in sorted(results))
            RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def show(results: dict[str, list[float]]) -> None:
    """Prints the table, and draws `docs/learning.png`."""
    from matplotlib.figure import Figure

    figure, steps = Figure((13, 3.6), layout="constrained"), range(EVERY, STEPS + 1, EVERY)
    harness.print_header("Return", "Mean over the run, by seed", "At the end, by seed")
    *panels, last = figure.subplots(1, len(ENVS) + 1)
    for env, panel in zip(ENVS, panels, strict=True):
        for side, label in (("ours", "tfa_ext"), ("sbx", "SBX")):
            runs = [results[f"{side} {env} {seed}"] for seed in range(SEEDS)]
            points = list(zip(*runs, strict=True))
            panel.plot(steps, list(map(statistics.fmean, points)), label=label)
            panel.fill_between(steps, list(map(min, points)), list(map(max, points)), alpha=0.2)
            columns = map(statistics.fmean, runs), points[-1]
            harness.print_row(
                f"{env}, {label}", *("; ".join(f"{v:,.0f}" for v in c) for c in columns)
            )
        panel.set(title=env, xlabel="Steps", ylabel="Greedy return")
        panel.legend()
    curve = results[LONG]
    last.plot([EVERY * (n + 1) for n in range(len(curve))], curve, label="tfa_ext, one seed")
    for (label, value), style in zip(PUBLISHED.items(), (":", "--"), strict=True):
        last.axhline(value, color="gray", linestyle=style, label=label)
    last.set(title="HalfCheetah-v5, a million steps", xlabel="Steps", ylabel="Greedy return")
    last.legend()
    harness.print_row("HalfCheetah-v5, a million steps", statistics.fmean(curve), float(curve[-1]))
    figure.savefig(harness.ROOT / "docs/learning.png", dpi=90)


if __name__ == "__main__":
    if sys.argv[1:]:
        side, name, *numbers = sys.argv[1:]
        print(json.dumps({"ours": ours, "sbx": sbx}[side](name, *map(int, numbers))))
    else:
        found = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
        measure(found)
        show(found)
