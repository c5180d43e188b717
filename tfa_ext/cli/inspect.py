"""Verify a dataset, ours or stock's, and print what it holds; or a run's result and findings."""

import argparse
import json
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("path", metavar="PATH", help="a file, a folder or a quoted glob")


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Reads every record."""
    from tfa_ext import analysis

    return analysis.inspect_path(args.path)


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    if "settings" in outcome:
        return _describe_run(outcome)
    counts = ("files", "records", "steps", "episodes")
    lines = [
        ", ".join(f"{name}: {outcome[name]:,}" for name in counts if outcome[name] is not None)
    ]
    if outcome["returns"]:
        lines.append(
            "return " + ", ".join(f"{k}: {_cell(v)}" for k, v in outcome["returns"].items())
        )
    lines += [f"made with {json.dumps(made)}" for made in outcome["metadata"].values() if made]
    rows = [["leaf", "spec", "min", "max", "NaN", "inf"]]
    rows += [[path, *leaf.values()] for path, leaf in outcome["leaves"].items()]
    return "\n".join([*lines, "", *table(rows), "", "Every checksum is right."])


def _describe_run(outcome: dict[str, Any]) -> str:
    facts = {key: value for key, value in outcome.items() if key not in ("settings", "findings")}
    saves = ", ".join(map(str, facts.pop("saves")))
    lines = [", ".join(f"{key}: {_cell(value)}" for key, value in facts.items())]
    lines.append(f"save points: {saves or 'none'}")
    lines += [
        f"{_cell(name)}: {json.dumps(part):.1000}" for name, part in outcome["settings"].items()
    ]
    return "\n".join([*lines, "", findings(outcome["findings"])])


def table(rows: list[list[Any]]) -> list[str]:
    """The rows as lines, with their columns aligned."""
    cells = [list(map(_cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def findings(found: list[dict[str, str]]) -> str:
    """A run's findings, for a person to read."""
    texts = [f"{f['title']}. {f['evidence']}\n  Try: {f['advice']}" for f in found]
    return "\n".join(texts) or "No check found a fault. A check waits for five points of its curve."


def _cell(value: Any) -> str:
    if isinstance(value, str):  # From a file, so it may hold terminal escapes.
        return value if value and value.isprintable() else repr(value)
    return "-" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
