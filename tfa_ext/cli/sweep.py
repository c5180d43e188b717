"""Train over a grid or a sample of settings, with several seeds each, and rank them."""

import argparse
import dataclasses
import os
from typing import Any

from tfa_ext.cli import flags, inspect, train

_OPTIONS: flags.Options = {
    "trials": (int, "settings to try (the whole grid, or 8 if there is a range)"),
    "seeds": (int, "runs per trial (2)"),
    "max_concurrent": (int, "the most runs at a time (one per worker)"),
}
_RANGES = ("uniform", "loguniform", "int", "logint")


def _varied(text: str) -> tuple[str, str, list[Any]]:
    flag, _, rest = text.partition("=")
    name, (kind, *values) = flag.strip("- ").replace("-", "_"), rest.split(":")
    parse = str if name == "agent" else train.OPTIONS.get(name, (bool,))[0]
    if parse is bool:
        raise argparse.ArgumentTypeError(
            f"expected a flag of train that takes a value, got {flag!r}"
        )
    try:
        if kind == "choice" and values:
            return name, kind, [parse(value) for value in values]
        if kind in _RANGES and len(values) == 2 and parse in (int, float):
            if parse is int and not kind.endswith("int"):
                raise argparse.ArgumentTypeError(f"{flag} is a whole number; use int or logint")
            return name, kind, [float(value) for value in values]
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"{flag}: {error}") from None
    raise argparse.ArgumentTypeError(
        f"expected {flag}=choice:A:B or, for a number, {'|'.join(_RANGES)}:LOW:HIGH, got {text!r}"
    )


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the command's flags."""
    parser.add_argument(
        "--vary",
        metavar="NAME=KIND:A:B",
        type=_varied,
        action="append",
        default=[],
        help=f"a flag of train, over choice:A:B:... or {'|'.join(_RANGES)}:LOW:HIGH; repeatable "
        "(learning-rate=loguniform:1e-4:1e-2)",
    )
    flags.declare(parser, {**_OPTIONS, **flags.PARALLEL})
    train.add_arguments(parser)


def run(args: argparse.Namespace) -> dict[str, Any]:
    """Sweeps, and returns the trials, best first."""
    from tfa_ext import training

    training.tune_threads(reproducible=True)
    space = {
        name: values
        if kind == "choice"
        else training.Range(
            values[0], values[1], log=kind.startswith("log"), integer=kind.endswith("int")
        )
        for name, kind, values in args.vary
    }
    if len(space) < len(args.vary):
        raise ValueError("--vary: expected each setting once")
    fixed = train.given(args)
    logdir = flags.run_folder(args, fixed, "sweep-")
    options = fixed | flags.given(args, _OPTIONS)
    with training.executor(args.workers, args.scheduler) as executor:
        trials = training.sweep(
            args.env, logdir, space, executor=executor, progress=True, **options
        )
    return {"trials": [dataclasses.asdict(trial) for trial in trials], "logdir": logdir}


def describe(outcome: dict[str, Any]) -> str:
    """The result for a person to read."""
    trials = outcome["trials"]
    rows = [["rank", "return", "by seed", *trials[0]["settings"], "first run"]]
    for rank, trial in enumerate(trials, 1):
        by_seed = " ".join(
            "failed" if value is None else f"{value:.4g}" for value in trial["returns"]
        )
        settings, first = trial["settings"].values(), os.path.basename(trial["runs"][0])
        rows.append([rank, trial["eval_return"], by_seed, *settings, first])
    failures = [
        f"{rank} failed: {t['errors'][0]}" for rank, t in enumerate(trials, 1) if t["errors"]
    ]
    return "\n".join([*inspect.table(rows), *failures, train.curves(outcome["logdir"])])
