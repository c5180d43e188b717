"""Times each feature through each interface, beside stock TF-Agents and the fastest peer."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cases
import harness

_VENVS = {"peers": ".venv-peers", "old": ".venv-tf2.15"}


class Worker:
    """A process that runs `worker.py`."""

    def __init__(self, kind: str) -> None:
        python = harness.python_of(_VENVS[kind]) if kind in _VENVS else sys.executable
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, Path(__file__).resolve().with_name("worker.py"), kind],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def ask(self, *request: Any) -> Any:
        """Calls a method there."""
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if answer := self._process.stdout.readline():
            return json.loads(answer)
        self._log.seek(0)
        sys.exit(f"{request} failed:\n{self._log.read()[-4000:]}")


def race(row: cases.Row, workers: dict[str, Worker]) -> dict[str, float]:
    """Each contender's median rate. They take turns, so that all meet the same noise."""
    entries = {"ours": row.ours, **row.others}
    with tempfile.TemporaryDirectory() as folder:
        for kind in {entry.worker for entry in entries.values()} - workers.keys():
            workers[kind] = Worker(kind)
        for worker in workers.values():
            worker.ask("start", folder)
        for name, entry in entries.items():
            workers[entry.worker].ask("add", name, entry.job, entry.options)
        turns = [
            [
                workers[entry.worker].ask("rate", name, row.seconds)
                for name, entry in entries.items()
            ]
            for _ in range(row.rounds)
        ]
    return dict(zip(entries, map(statistics.median, zip(*turns, strict=True)), strict=True))


def show(label: str, unit: str, rates: dict[str, float]) -> None:
    """A row of the table. `rates` starts with ours."""

    def figure(rate: float) -> str:
        value = 1 / rate if unit == "s" else rate
        return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"

    ours = rates.pop("ours")
    others = (f"**{ours / rate:,.2f}x** {name} ({figure(rate)})" for name, rate in rates.items())
    harness.print_row(label, f"{figure(ours)} {unit}", "; ".join(others))


def main() -> None:
    """Prints the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="a pattern that the labels must match")
    only = re.compile(parser.parse_args().only, re.IGNORECASE)
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    # These hold NumPy to an older instruction set, which would slow some contenders only.
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]
    harness.print_machine()
    harness.print_header("Case", "Ours", "Our speed against others (their figure)")
    workers: dict[str, Worker] = {}
    for row in cases.rows():
        if only.search(row.label):
            show(
                row.label + " (TF 2.15)" * (row.ours.worker == "old"), row.unit, race(row, workers)
            )


if __name__ == "__main__":
    main()
