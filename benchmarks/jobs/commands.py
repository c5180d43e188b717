"""Whole commands, from the start of the process to its end. A unit is one run."""

import os
import subprocess
import sys
import tempfile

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
