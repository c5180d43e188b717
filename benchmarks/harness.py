"""Prints the benchmarks' results as Markdown, and finds the interpreters that they run on."""

import os
import platform
import re
import sys
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def python_of(venv: str) -> str:
    """The interpreter of an environment that `make bench` installs."""
    path = ROOT / venv / "bin/python"
    if not path.exists():
        sys.exit(f"{path} is missing: `make bench` installs it")
    return str(path)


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
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in ("tensorflow", "numpy"))
    cpu = model[1] if model else platform.processor()
    print(f"{cpu}, {os.cpu_count()} cores, Python {platform.python_version()}, {versions}")
