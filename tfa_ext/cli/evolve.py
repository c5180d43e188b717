"""Evolve a policy with a genetic algorithm, for tasks where gradients do not help."""

import argparse
import dataclasses
from typing import Any

from tfa_ext.cli import flags, train

_OPTIONS: flags.Options = {
    "generations": (int, "how many to run (200)"),
    "population": (int, "members per generation (256)"),
    "seed": (int, "the same seed gives the same run (0)"),
    "hidden": (train.widths, "layer widths of the actor (32,32)"),
    "mutation": (float, "the noise on each weight, relative to its natural size (0.1)"),
    "episodes": (int, "episodes per member and generation (4)"),
    "length": (int, "play this many steps, through any restarts, in place of an episode"),
    "inherit_state": (bool, "go on from the parent's environment state (tf/ and --length only)"),
    "lineage": (float, "the share of its parent's fitness that a member starts with (0)"),
    "save_interval": (int, "generations between save points (a tenth of the run)"),
    "keep": train.OPTIONS["keep"],
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("env", metavar="ENV", help="such as tf/CartPole or Acrobot-v1")
    parser.add_argument("--logdir", metavar="RUN", help="a run folder, new or to resume")
    flags.declare(parser, {**_OPTIONS, **flags.PARALLEL})


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Evolves, and returns the result's fields."""
    from tfa_ext import training

    if not args.env.startswith("tf/"):  # There, XLA needs a thread for each part of the population.
        training.tune_threads(reproducible=True)
    options = flags.given(args, _OPTIONS)
    logdir = flags.run_folder(args, options, "evolve-")
    try:
        with training.executor(args.workers, args.scheduler) as executor:
            result = training.evolve(args.env, logdir, executor=executor, progress=True, **options)
    except training.Interrupted as interrupt:
        result = interrupt.result
    return {**dataclasses.asdict(result), "generations": result.updates, "logdir": logdir}


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    return f"{outcome['generations']:,} generations. {train.describe(outcome)}"
