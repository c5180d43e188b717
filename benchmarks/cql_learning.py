"""CQL on 50,000 Pendulum steps of mixed quality: `python cql_learning.py [SEEDS [UPDATES]]`."""

import sys
import tempfile
from pathlib import Path

import harness

from tfa_ext import analysis, training

ENV = "Pendulum-v1"


def record(folder: Path) -> Path:
    """Half of the steps are random; the rest come from a half-trained and a trained policy."""
    for trained, steps in ((0, 25_000), (2_500, 15_000), (6_000, 10_000)):
        run, part = folder / f"run{trained}" if trained else None, folder / f"part{trained}"
        if run:
            training.train_sac(ENV, run, steps=trained, seed=100)
        training.collect(ENV, part, steps=steps, policy=run, seed=trained)
    return folder / "part*"


if __name__ == "__main__":
    seeds, updates = (*map(int, sys.argv[1:]), *(3, 10_000)[len(sys.argv) - 1 :])
    training.tune_threads()
    harness.print_machine()
    with tempfile.TemporaryDirectory() as name:
        dataset = record(Path(name))
        harness.print_header(f"{updates} updates", "Return")
        harness.print_row("The data", analysis.inspect_dataset(dataset)["returns"]["mean"])
        for seed in range(seeds):
            logdir = Path(name, f"cql{seed}")
            result = training.train_sac(ENV, logdir, dataset=dataset, steps=updates, seed=seed)
            harness.print_row(f"Seed {seed}", result.eval_return)
