"""Flags that are passed on to a library call, which holds their defaults."""

import argparse
import contextlib
import decimal
import os
import re
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

# By keyword: the type, and the help.
Options = Mapping[str, tuple[Any, str]]

SAVE: Options = {"save": (str, "the save point: last, best, or its number of steps (last)")}
ENV: Options = {"env": (str, "the environment (the run's own, unless that imports a module)")}
PARALLEL: Options = {
    "workers": (int, "local processes to spread the work over (none: this one does it)"),
    "scheduler": (str, "the address of a Dask scheduler to spread it over"),
}
_NOT_IN_NAMES = ("seed", "steps", "generations", "save_interval", "keep")


def whole_number(text: str) -> int:
    """Also as people write large ones: 1e6."""
    with contextlib.suppress(ArithmeticError, ValueError):
        if (number := decimal.Decimal(text)).adjusted() < 40 and number == int(number):
            return int(number)
    raise argparse.ArgumentTypeError(f"expected a whole number, got {text!r}")


def declare(parser: argparse.ArgumentParser, options: Options) -> None:
    """Adds `--some-name` for each `some_name`, and `--no-some-name` too for a bool."""
    for name, (kind, text) in options.items():
        how: dict[str, Any] = {"type": whole_number if kind is int else kind, "metavar": "X"}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        parser.add_argument(f"--{name.replace('_', '-')}", help=text, **how)


def given(args: argparse.Namespace, options: Iterable[str]) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name in options if (value := getattr(args, name)) is not None}


def run_folder(args: argparse.Namespace, options: dict[str, Any], prefix: str = "") -> str:
    """`--logdir`, or a name that the same command gives again, so that it resumes."""
    name = re.sub(r"[^\w.-]+", "_", args.env) + f"-seed{options.get('seed', 0)}"
    if fixed := sorted(item for item in options.items() if item[0] not in _NOT_IN_NAMES):
        name += f"-{zlib.crc32(repr(fixed).encode()):08x}"
    # Not a Path, which would hide a URL by dropping one of its slashes.
    return os.path.expanduser(args.logdir or f"runs/{prefix}{name}")
