"""Train an agent on an environment, with curves for TensorBoard."""

import argparse
import dataclasses
import shlex
import sys
from pathlib import Path
from typing import Any

from tfa_ext.cli import flags


def widths(text: str) -> list[int]:
    """Parses layer widths."""
    try:
        return [int(width) for width in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected widths such as 256,256, got {text!r}") from None


OPTIONS: flags.Options = {
    "steps": (int, "environment transitions to train for (100000; 20000 on a bandit)"),
    "seed": (int, "the same seed gives the same run (0)"),
    "hidden": (widths, "layer widths of the actor and the critics (256,256)"),
    "batch_size": (int, "transitions per update (256)"),
    "learning_rate": (float, "Adam's learning rate (0.001)"),
    "gamma": (float, "discount per step (0.99)"),
    "n_step": (
        int,
        "rewards summed in each TD target (1; 3 for discrete actions without a dataset)",
    ),
    "target_entropy": (float, "the entropy that alpha steers the policy to (from the action spec)"),
    "dataset": (str, "learn from these records alone; ENV only evaluates, and steps are updates"),
    "cql_alpha": (float, "the weight of CQL's penalty (1)"),
    "num_envs": (int, "environments stepped side by side (1; 16 on a bandit)"),
    "updates_per_step": (float, "updates per environment transition (1)"),
    "warmup_steps": (int, "transitions before the first update (256)"),
    "buffer_size": (int, "transitions kept for replay (1000000)"),
    "precision": (str, "float32, or bfloat16 on a CPU that has its instructions (float32)"),
    "summary_interval": (int, "updates between summaries (500)"),
    "eval_interval": (int, "steps between evaluations (a tenth of the run, 1000 to 10000)"),
    "save_interval": (int, "steps between save points (at each evaluation)"),
    "keep": (int, "the newest save points to keep, besides the best (10)"),
    "jit_compile": (bool, "compile the update with XLA (for small networks)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument(
        "env",
        metavar="ENV",
        help="such as Pendulum-v1, my_module:MyEnv-v0, tf/Pendulum or bandit/Linear",
    )
    parser.add_argument(
        "--logdir", metavar="RUN", help="a run folder, new or to resume (runs/ENV-SEED)"
    )
    parser.add_argument(
        "--agent",
        choices=("sac", "cql", "linucb", "lints", "neural"),
        help="(sac; cql with a dataset; linucb on a bandit)",
    )
    flags.declare(parser, OPTIONS)


def given(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that the user set."""
    return flags.given(args, [*OPTIONS, "agent"])


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Trains, and returns the result's fields."""
    from tfa_ext import training

    training.tune_threads()
    logdir = flags.run_folder(args, given(args))
    try:
        result = training.train_by_name(args.env, logdir, progress=True, **given(args))
    except training.Interrupted as interrupt:
        result = interrupt.result
    return {**dataclasses.asdict(result), "logdir": logdir}


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    verb = "Trained for" if outcome["complete"] else "Stopped and saved after"
    lines = [f"{verb} {outcome['steps']:,} steps in {outcome['seconds']:.1f} s."]
    if outcome["eval_return"] is not None:
        episodes = f"greedy, {outcome['eval_episodes']} unseen episodes"
        lines.append(f"Return: {outcome['eval_return']:.5g} ({episodes})")
    return "\n".join([*lines, curves(outcome["logdir"])])


def curves(logdir: str) -> str:
    """The command that shows a folder in TensorBoard."""
    # The one beside this Python, since its environment may not be on the PATH.
    tensorboard = Path(sys.executable).with_name("tensorboard")
    program = str(tensorboard) if tensorboard.exists() else "tensorboard"
    return f"Curves: {shlex.join([program, '--logdir', logdir])}"
