"""Sets jobs up and times them, as `speed.py` asks on standard input, one JSON list per line."""

import gc
import importlib
import json
import os
import sys
import time
from typing import Any

from jobs import Job


class Worker:
    """Holds the contenders of one row that share an interpreter and thread settings."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def start(self, folder: str) -> None:
        """Drops the last row's jobs. The next ones may write files in `folder`."""
        self._jobs.clear()
        gc.collect()
        os.chdir(folder)

    def add(self, key: str, name: str, options: dict[str, Any]) -> None:
        """Sets a job up, and warms it up."""
        module, function = name.split(".")
        job = getattr(importlib.import_module(f"jobs.{module}"), function)(**options)
        self._jobs[key] = job
        if module != "commands":  # Those start a new process each time.
            job()
            job()

    def rate(self, key: str, seconds: float) -> float:
        """Units per second."""
        units, started = 0.0, time.perf_counter()
        while time.perf_counter() - started < seconds:
            units += self._jobs[key]()
        return units / (time.perf_counter() - started)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints goes to the log.
    if sys.argv[1:] == ["tuned"]:
        from tfa_ext import training

        training.tune_threads()
    worker = Worker()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(worker, method)(*arguments)), file=answers, flush=True)
