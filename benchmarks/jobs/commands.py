"""Whole commands, from the start of the process to its end. A unit is one run."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import harness

from jobs import Job


def run(arguments: list[str], cores: int | None = None) -> Job:
    """`tfa-ext ARGUMENTS` in an empty folder, held to this many cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    command = ["taskset", "-c", ",".join(map(str, allowed)), sys.executable, "-m", "tfa_ext"]

    def job() -> int:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*command, *arguments], cwd=folder, check=True)
        return 1

    return job


def solve(side: str, **settings: Any) -> Job:
    """`time_to_solve.py`, with the next seed on each call."""
    seeds, script = itertools.count(), harness.ROOT / "benchmarks/time_to_solve.py"

    def job() -> float:
        started = time.time()
        arguments = side, str(next(seeds)), json.dumps(settings), str(started)
        output = subprocess.check_output([sys.executable, script, *arguments], text=True)
        seconds, _ = json.loads(output.splitlines()[-1])
        return (time.time() - started) / seconds  # Takes the evaluations out of the rate.

    return job
