"""Record a random or a trained policy's steps as a TFRecord dataset."""

import argparse
from typing import Any

from tfa_ext.cli import flags

_OPTIONS: flags.Options = {
    "policy": (str, "the run folder of a trained agent (random actions)"),
    **flags.SAVE,
    "greedy": (bool, "take the trained agent's greedy action instead of sampling"),
    "epsilon": (float, "how often a trained bandit policy takes a random arm (0.1)"),
    "num_envs": (int, "environments stepped side by side (1)"),
    "seed": (int, "the same seed gives the same records (0)"),
    "shard_steps": (
        int,
        "transitions per shard, the unit of parallel work (20000 per environment)",
    ),
    "shard_bytes": (int, "within a shard, start a new file at this size"),
    "compression": (str, "GZIP (none)"),
    "compress_image": (bool, "store images as PNG"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument(
        "env", metavar="ENV", help="such as Pendulum-v1, tf/CartPole or bandit/Linear"
    )
    parser.add_argument(
        "--out",
        metavar="DIR",
        required=True,
        help="a folder with no dataset, or with an unfinished one",
    )
    parser.add_argument(
        "--steps", metavar="N", type=flags.whole_number, default=10_000, help="transitions (10000)"
    )
    flags.declare(parser, {**_OPTIONS, **flags.PARALLEL})


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Collects, and returns the counts."""
    from tfa_ext import training

    training.tune_threads(reproducible=True)
    options = flags.given(args, _OPTIONS)
    with training.executor(args.workers, args.scheduler) as executor:
        records = training.collect(
            args.env, args.out, steps=args.steps, executor=executor, progress=True, **options
        )
    return {"steps": args.steps, "records": records, "out": args.out}


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    return f"Wrote {outcome['steps']:,} steps ({outcome['records']:,} records) to {outcome['out']}"
