"""Times contenders in turn, each in a process of its own, so that all meet the same noise."""

import json
import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

# Does some work, and returns how many units of it.
Job = Callable[[], int]

ROOT = Path(__file__).resolve().parent.parent
_MARK = "@@ "


def peers_python() -> str:
    """The interpreter that `make peers` installs, unless PEERS_PYTHON names another."""
    path = Path(os.environ.get("PEERS_PYTHON", ROOT / ".venv-peers/bin/python"))
    if not path.exists():
        sys.exit(f"{path} is missing: run `make peers`")
    return str(path)


def race(
    commands: Mapping[str, Sequence[str]],
    rounds: int,
    seconds: float,
) -> dict[str, float]:
    """Each command's median units per second. A command is a script that calls `serve`.

    The scripts may write files in the folder that the variable SCRATCH names.
    """
    scratch = tempfile.TemporaryDirectory()
    env = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "SCRATCH": scratch.name}
    # These hold NumPy to an older instruction set, which would slow some contenders only.
    env = {key: value for key, value in env.items() if not key.startswith("OPENBLAS_")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    workers = {
        name: subprocess.Popen(c, text=True, env=env, cwd=scratch.name, **pipes)
        for name, c in commands.items()
    }
    try:
        for worker in workers.values():
            _answer(worker)
        rates: dict[str, list[float]] = {name: [] for name in workers}
        for _ in range(rounds):
            for name, worker in workers.items():
                print(seconds, file=worker.stdin, flush=True)
                rates[name].append(_answer(worker))
        return {name: statistics.median(values) for name, values in rates.items()}
    finally:
        for worker in workers.values():
            worker.kill()
            worker.wait()
        scratch.cleanup()


def serve(job: Job) -> None:
    """Warms `job` up, then repeats it for as long as each request asks and reports its rate."""
    for _ in range(3):
        job()
    print(f"{_MARK}0", flush=True)
    for request in sys.stdin:
        units, started = 0, time.perf_counter()
        while time.perf_counter() - started < float(request):
            units += job()
        print(f"{_MARK}{units / (time.perf_counter() - started)}", flush=True)


def print_row(*cells: object) -> None:
    """One row of a Markdown table."""
    print(
        "| " + " | ".join(f"{c:,.0f}" if isinstance(c, float) else str(c) for c in cells) + " |",
        flush=True,
    )


def print_header(*titles: str) -> None:
    """The head of a Markdown table."""
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_machine() -> None:
    """The hardware and the versions that the figures hold for."""
    from importlib.metadata import version

    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in ("tensorflow", "numpy"))
    cpu = model[1] if model else platform.processor()
    print(f"{cpu}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}")


def _answer(worker: subprocess.Popen) -> float:
    log = []
    for line in worker.stdout:
        if line.startswith(_MARK):
            return json.loads(line.removeprefix(_MARK))
        log.append(line)
    sys.exit(f"{worker.args} failed:\n{''.join(log)}")
