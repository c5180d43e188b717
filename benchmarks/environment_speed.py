"""Environment steps per second beside gymnax, stock and SBX."""

import argparse
import importlib.metadata
import sys
from pathlib import Path

import harness

HERE = Path(__file__).resolve().parent


def cases() -> dict[str, tuple[list[str], list[str], str]]:
    """Our command, the other one, and its name."""
    own, sac = str(HERE / "environment_jobs.py"), str(HERE / "sac_jobs.py")
    here, peer = [sys.executable, own], harness.peers_python()
    table = {
        f"`tf/{name}`, 1,024 rows, {mode}": (
            [*here, "control", name, mode],
            [peer, own, "gymnax_control", name],
            "gymnax",
        )
        for name in ("Pendulum", "CartPole")
        for mode in ("graph", "XLA")
    }
    for mode in ("eager", "graph"):
        for rows in ("1", "1024"):
            ours, stock = ([*here, "random_env", side, rows, mode] for side in ("ours", "stock"))
            table[f"`RandomTFEnvironment`, batch {int(rows):,}, {mode}"] = ours, stock, "stock"
        bandits = [*here, "linear_bandit", mode], [*here, "stock_bandit"]
        table[f"`bandit/Linear`, batch 1,024, {mode}"] = *bandits, "stock"
    if importlib.metadata.version("numpy") < "2":  # Stock cannot write on NumPy 2.
        table["`collect tf/Pendulum --num-envs 1024`"] = (
            [*here, "collect"],
            [*here, "stock_collect"],
            "stock",
        )
    trainers = (
        [sys.executable, sac, "ours", "tf/Pendulum", "64"],
        [peer, sac, "sbx", "Pendulum-v1", "64"],
    )
    return table | {"`train tf/Pendulum`, 64x64": (*trainers, "SBX")}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", help="run the rows whose label holds this")
    only = parser.parse_args().only
    harness.print_machine()
    harness.print_header("Steps per second", "Ours", "Against", "Ratio")
    for label, (our_command, other_command, name) in cases().items():
        if only in label:
            ours, other = harness.race(
                {"ours": our_command, "other": other_command}, 7, 0.3
            ).values()
            harness.print_row(label, ours, f"{name}: {other:,.0f}", f"{ours / other:.2f}x")
