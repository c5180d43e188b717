"""Draw what one or more runs learned, as one HTML page and as PNG files."""

import argparse
from typing import Any

from tfa_ext.cli import flags, inspect


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("runs", metavar="RUN", nargs="+", help="run folders")
    parser.add_argument(
        "--out", metavar="DIR", help="where it goes (a new folder in the first RUN)"
    )
    flags.declare(parser, flags.ENV)


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Writes the report, and returns its paths and findings."""
    from tfa_ext import analysis, training

    training.tune_threads()
    return analysis.write_report(args.runs, args.out, env=args.env)


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    lines = [f"{name!r}: {inspect.findings(found)}" for name, found in outcome["findings"].items()]
    return "\n".join([*lines, f"Report: {outcome['page']}"])
