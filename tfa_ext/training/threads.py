"""Thread counts that suit SAC's small, independent matrix products."""

import os

import tensorflow as tf

# An update has about this many network passes that can run side by side.
_BRANCHES = 4


def tune_threads() -> None:
    """Gives each core its own network pass instead of splitting every product across cores.

    This is process-wide, and must come before TensorFlow runs its first op. Counts set through
    `TF_NUM_INTRAOP_THREADS` are left alone.
    """
    if "TF_NUM_INTRAOP_THREADS" in os.environ:
        return
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    tf.config.threading.set_intra_op_parallelism_threads(max(1, (cores or 1) // _BRANCHES))
