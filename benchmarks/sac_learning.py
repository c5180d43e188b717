"""What `tfa-ext train` learns: `python sac_learning.py ENV STEPS SEEDS [FLAG ...]`."""

import json
import subprocess
import sys
import tempfile

import harness

if __name__ == "__main__":
    env, steps, seeds, *flags = sys.argv[1:]
    harness.print_machine()
    harness.print_header(" ".join([f"{env}, {steps} steps", *flags]), "Return", "Seconds")
    for seed in range(int(seeds)):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "tfa_ext", "train", env, "--json", *flags]
            command += [f"--steps={steps}", f"--seed={seed}"]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(done.stderr)
        result = json.loads(done.stdout)
        harness.print_row(f"Seed {seed}", result["eval_return"], result["seconds"])
