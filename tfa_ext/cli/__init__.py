"""The `tfa-ext` command. Nothing here imports TensorFlow until a command runs."""

import argparse
import difflib
import json
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from tfa_ext import _errors, _startup
from tfa_ext.cli import collect, evaluate, evolve, export, inspect, report, salvage, sweep, train

_COMMANDS = {
    module.__name__.rpartition(".")[2]: module
    for module in (train, evaluate, report, export, sweep, evolve, collect, inspect, salvage)
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status."""
    args = _parse(argv)
    command = _COMMANDS[args.command]
    # As with `python -m`, so that `my_module:MyEnv-v0` finds a file in the current folder.
    sys.path.append(os.getcwd())
    try:
        with _startup.redirect(1, 2):  # Keeps whatever an environment prints out of the result.
            if getattr(args, "workers", None):  # Its imports then run beside ours.
                _startup.worker_context()
            if not args.traceback:
                _startup.import_quietly()
            outcome = command.run(args)
    except KeyboardInterrupt:
        print("tfa-ext: interrupted; repeat the command to go on", file=sys.stderr)
        return 130
    except Exception as error:
        if args.traceback:
            raise
        cause = _errors.one_line(error, " (--traceback shows where)")
        print(f"tfa-ext: error: {cause}", file=sys.stderr)
        return 1
    print(json.dumps(outcome) if args.json else command.describe(outcome))
    return 0


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="tfa-ext", description="Train agents and record datasets.")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument(
            "--json", action="store_true", help="print the result as one JSON object"
        )
        command.add_argument(
            "--traceback", action="store_true", help="show TensorFlow's logs and errors in full"
        )
    args, unknown = parser.parse_known_args(argv)
    if unknown:
        known = re.findall(r"--[\w-]+", commands.choices[args.command].format_usage())
        close = difflib.get_close_matches(unknown[0].partition("=")[0], known, 1)
        hint = f"did you mean {close[0]}?" if close else f"see tfa-ext {args.command} --help"
        parser.error(f"unrecognized arguments: {' '.join(unknown)}; {hint}")
    return args
