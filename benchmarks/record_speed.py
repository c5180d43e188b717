"""Records per second beside stock. Run it on TensorFlow 2.15: stock cannot write on NumPy 2."""

import argparse
import sys
from pathlib import Path

import harness

JOBS = {
    "write": "Whole arrays to a file",
    "load": "File to batches",
    "decode": "Batched decoder",
    "observe": "Observer in a driver, batch 256",
    "observe_one": "Observer in a driver, batch 1",
    "single": "One example at a time",
}
# Ours, and what stock is timed on.
DATA = {"vector": "vector", "dict": "stock_dict", "image": "image"}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", choices=JOBS, action="append", help="default: all")
    parser.add_argument("--data", choices=DATA, action="append", help="default: all")
    args = parser.parse_args()
    script = [sys.executable, str(Path(__file__).resolve().with_name("record_jobs.py"))]
    harness.print_machine()
    harness.print_header("Records per second, ours / stock", *(args.data or DATA))
    for job in args.job or JOBS:
        cells = []
        for data in args.data or DATA:
            commands = {
                "ours": [*script, "ours", job, data],
                "stock": [*script, "stock", job, DATA[data]],
            }
            ours, stock = harness.race(commands, rounds=5, seconds=0.3).values()
            cells.append(f"{ours:,.0f} / {stock:,.0f} = {ours / stock:.1f}x")
        harness.print_row(JOBS[job], *cells)
