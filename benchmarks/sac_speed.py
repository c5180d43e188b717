"""SAC steps per second beside stock TF-Agents, Stable-Baselines3 and SBX."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import harness

CASES = [(env, width) for width in (256, 64) for env in ("Pendulum-v1", "HalfCheetah-v5")]
PEERS = ("sb3", "sbx", "sbx_blocks")


def race(jobs: Sequence[str], env: str, width: int, rounds: int) -> dict[str, float]:
    """The named jobs of `sac_jobs.py`, side by side."""
    script = str(Path(__file__).resolve().with_name("sac_jobs.py"))
    commands = {
        job: [
            harness.peers_python() if job in PEERS else sys.executable,
            script,
            job,
            env,
            str(width),
        ]
        for job in jobs
    }
    return harness.race(commands, rounds, seconds=1.0)


def loop(rounds: int) -> None:
    """The whole loop: environment, replay and update."""
    others = {"sbx": "SBX", "sbx_blocks": "SBX in blocks", "sb3": "SB3"}
    others |= {"stock": "Stock", "stock_fused": "Stock in one graph"}
    harness.print_header("Steps per second", "Ours", *others.values())
    for env, width in CASES:
        own = {"ours": ""} | ({"ours_bfloat16": ", bfloat16"} if width == 256 else {})
        rates = race([*own, *others], env, width, rounds)
        for job, label in own.items():
            cells = (f"{rates[other]:,.0f} ({rates[job] / rates[other]:.2f}x)" for other in others)
            harness.print_row(f"{env}, {width}x{width}{label}", rates[job], *cells)


def train(rounds: int) -> None:
    """`agent.train` alone."""
    harness.print_header(
        "`agent.train` calls per second", "Stock", "Ours", "Ours after `tune_threads`"
    )
    for env, width in CASES:
        stock, *ours = race(
            ["train_stock", "train_ours", "train_tuned"], env, width, rounds
        ).values()
        cells = (f"{rate:,.0f} ({rate / stock:.2f}x)" for rate in ours)
        harness.print_row(f"{env}, {width}x{width}", stock, *cells)


def summaries(rounds: int) -> None:
    """What summaries at the default interval cost.

    In one process, taking turns block by block: two processes differ by more than this cost.
    """
    import sac_jobs

    harness.print_header("Steps per second", "With summaries", "Without", "Cost")
    for env, width in CASES:
        with tempfile.TemporaryDirectory() as os.environ["SCRATCH"]:
            jobs = [sac_jobs.ours(env, width, summaries=wanted) for wanted in (True, False)]
            steps, seconds = [0, 0], [0.0, 0.0]
            for _ in range(rounds * 2560 // width):
                for side, job in enumerate(jobs):
                    started = time.perf_counter()
                    steps[side] += job()
                    seconds[side] += time.perf_counter() - started
        on, off = (count / spent for count, spent in zip(steps, seconds, strict=True))
        harness.print_row(f"{env}, {width}x{width}", on, off, f"{1 - on / off:.1%}")


if __name__ == "__main__":
    tables = {table.__name__: table for table in (loop, train, summaries)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", choices=tables, action="append", help="default: all")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    harness.print_machine()
    for name in args.table or tables:
        tables[name](args.rounds)
