"""Flags that are passed on to a library call, which holds their defaults."""

import argparse
from collections.abc import Mapping
from typing import Any

# By keyword: the type, and the help.
Options = Mapping[str, tuple[Any, str]]


def declare(parser: argparse.ArgumentParser, options: Options) -> None:
    """Adds `--some-name` for each `some_name`, and `--no-some-name` too for a bool."""
    for name, (kind, text) in options.items():
        how: dict[str, Any] = {"type": kind, "metavar": "X"}
        if kind is bool:
            how = {"action": argparse.BooleanOptionalAction}
        parser.add_argument(f"--{name.replace('_', '-')}", help=text, **how)


def given(args: argparse.Namespace, options: Options) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name in options if (value := getattr(args, name)) is not None}
