"""Updates per second of discrete, conservative and image SAC: `python variant_speed.py [TABLE]`."""

import sys
from pathlib import Path

import harness

# Each table's jobs. The ratios are to the first.
TABLES = {
    "discrete": {
        "continuous": "6 continuous actions",
        "discrete": "One of 6 actions",
        "multi_discrete": "6 elements of 3 choices",
    },
    "cql": {
        "cql_stock": "Stock's `CqlSacAgent.train`",
        "cql_stock_networks": "Ours, on the same networks",
        "cql_default_networks": "Ours, on the default networks",
        "cql_dataset": "Ours, from a dataset",
    },
    "images": {
        "sb3": "SB3's `CnnPolicy`",
        "sb3_shared": "SB3, sharing the encoder",
        "images": "Ours",
    },
}

if __name__ == "__main__":
    script = str(Path(__file__).resolve().with_name("variant_jobs.py"))
    harness.print_machine()
    for name in sys.argv[1:] or TABLES:
        commands = {
            job: [harness.peers_python() if "sb3" in job else sys.executable, script, job]
            for job in TABLES[name]
        }
        rates = list(harness.race(commands, rounds=7, seconds=1.0).values())
        harness.print_header(name, "Updates per second", "Ratio")
        for label, rate in zip(TABLES[name].values(), rates, strict=True):
            harness.print_row(label, f"{rate:,.1f}", f"{rate / rates[0]:.2f}x")
