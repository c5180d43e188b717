"""Thread counts that suit SAC's small, independent matrix products."""

import os

import tensorflow as tf

# An update has about this many network passes that can run side by side.
_BRANCHES = 4


def cores() -> int:
    """How many this process may use."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return count or 1


def tune_threads(reproducible: bool = False) -> None:
    """Gives each core its own network pass instead of splitting every product across cores.

    This is process-wide, and must come before TensorFlow runs its first op. Counts set through
    `TF_NUM_INTRAOP_THREADS` are left alone. With `reproducible` no op is split, as in a worker,
    so that sums round alike on any number of cores.
    """
    if "TF_NUM_INTRAOP_THREADS" not in os.environ:
        count = 1 if reproducible else max(1, cores() // _BRANCHES)
        tf.config.threading.set_intra_op_parallelism_threads(count)
