"""Measure a run's greedy return on episodes that it never trained on."""

import argparse
import dataclasses
from typing import Any

from tfa_ext.cli import flags

_OPTIONS: flags.Options = {
    "episodes": (int, "episodes for each save point (20)"),
    "seed": (int, "chooses the episodes (0)"),
    **flags.SAVE,
    **flags.ENV,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("run", metavar="RUN", help="a run folder")
    flags.declare(parser, _OPTIONS)
    parser.add_argument(
        "--all", dest="save", action="store_const", const="all", help="every save point"
    )


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Evaluates. The top level holds the last result, and `saves` all of them."""
    from tfa_ext import training

    training.tune_threads()
    results = training.evaluate_run(args.run, **flags.given(args, _OPTIONS))
    saves = [dataclasses.asdict(result) for result in results]
    return {**saves[-1], "saves": saves}


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    return "\n".join(
        f"Step {save['steps']:,}: return {save['eval_return']:.5g} (95% interval "
        f"{save['low']:.5g} to {save['high']:.5g}, {save['episodes']} episodes"
        f"{', stored earlier' if save['cached'] else ''})" + _half(save["selected_half"])
        for save in outcome["saves"]
    )


def _half(returns: list[float] | None) -> str:
    if not returns:
        return ""
    mean = sum(returns) / len(returns)
    return f"; the selected half {mean:.5g}, from {min(returns):.5g} to {max(returns):.5g}"
