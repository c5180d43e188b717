"""Copy the whole records of a damaged or unfinished dataset to a new one."""

import argparse
import dataclasses
from typing import Any


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument("path", metavar="PATH", help="a file, a folder or a quoted glob")
    parser.add_argument("--out", metavar="DIR", required=True, help="the folder for the copy")


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Salvages, and returns what was kept and lost."""
    from tfa_ext import utils

    return {**dataclasses.asdict(utils.salvage(args.path, args.out)), "out": args.out}


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    return "\n".join(
        [*outcome["damage"], f"Kept {outcome['records']:,} records in {outcome['out']}"]
    )
