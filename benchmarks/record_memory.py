"""Peak memory of writing and of reading 1 and 10 million records, each in a new process."""

import resource
import subprocess
import sys
import tempfile

import harness

PIECE = 100_000


def work(job: str, folder: str, count: int) -> None:
    """Does one job, and prints the process's peak memory."""
    from jobs import records

    from tfa_ext import utils

    if job == "write":
        spec, values = records.steps("vector", PIECE)
        with utils.RecordWriter(f"{folder}/steps.tfrecord", spec) as writer:
            for _ in range(count // PIECE):
                writer.write(values)
    else:
        batches = utils.load_tfrecord_dataset(folder, batch_size=1000, shuffle=job == "shuffle")
        if sum(batch.reward.shape[0] for batch in batches) != count:
            sys.exit("records are missing")
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def main() -> None:
    """Prints the table."""
    harness.print_machine()
    harness.print_header("Job", "Peak memory at 10 million records against 1 million")
    with tempfile.TemporaryDirectory() as scratch:
        for job in ("write", "read", "shuffle"):
            commands = (
                [sys.executable, __file__, job, f"{scratch}/{n}", str(n)] for n in (10**6, 10**7)
            )
            small, large = (
                int(subprocess.run(c, capture_output=True, check=True).stdout) for c in commands
            )
            harness.print_row(job, f"{large / small:.2f}")


if __name__ == "__main__":
    work(sys.argv[1], sys.argv[2], int(sys.argv[3])) if sys.argv[1:] else main()
