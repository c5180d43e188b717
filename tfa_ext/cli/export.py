"""Write a run's greedy policy as a SavedModel and a TFLite model."""

import argparse
from typing import Any

from tfa_ext.cli import flags

_FORMATS = ("saved_model", "tflite")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--out", metavar="DIR", help="where the models go (RUN/export)")
    parser.add_argument(
        "--format", choices=_FORMATS, help="only this one (both; for a bandit, saved_model)"
    )
    flags.declare(parser, flags.SAVE)


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Exports, and returns the paths and the signature."""
    from tfa_ext import training

    return training.export_run(
        args.run,
        args.out or f"{args.run}/export",
        formats=[args.format] if args.format else None,
        **flags.given(args, flags.SAVE),
    )


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    lines = [f"{name}: {outcome[name]}" for name in _FORMATS if name in outcome]
    lines.append(f"The policy at step {outcome['steps']:,}, as {outcome['signature']}:")
    for side in ("input", "output"):
        lines += [f"  {side} {name}: {spec}" for name, spec in outcome[f"{side}s"].items()]
    return "\n".join(lines)
