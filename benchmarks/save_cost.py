"""The share of a run's time that goes into save points, with a million steps in the buffer."""

import tempfile
import time

import harness
import numpy as np

from tfa_ext import agents, environments, training  # isort: skip

import tensorflow as tf
from tf_agents.trajectories.time_step import StepType

from tfa_ext.training import progress, save_points

STORED, SAVES = 1_000_000, 3


def measure(name: str, width: int) -> tuple[float, float]:
    """The seconds per save, and between saves. The first, which stores the filling, is left out."""
    env = environments.load(name, seed=0)
    specs = env.time_step_spec(), env.action_spec()
    agent = agents.make_sac_agent(*specs, hidden=(width, width), seed=0)
    settings = training.TrainSettings(steps=STORED + 10_000 * SAVES, warmup_steps=STORED - 300)
    trainer = training.Trainer(agent, env, settings)
    steps, actions = tf.nest.map_structure(
        lambda s: np.random.random((STORED - 300, 1, *s.shape)).astype(s.dtype.as_numpy_dtype),
        specs,
    )
    steps.step_type[:] = StepType.MID
    trainer.steps = trainer.replay.add((actions, ()), steps)
    spans, write = [], save_points.SaveWriter.write

    def timed(*arguments: object) -> None:
        started = time.perf_counter()
        write(*arguments)
        spans.append((started, time.perf_counter()))

    save_points.SaveWriter.write = timed
    with tempfile.TemporaryDirectory(dir=".") as folder:
        progress.run_to_end(
            trainer, agent, None, settings, {"a": 1}, folder, progress=False, resume=False
        )
    save_points.SaveWriter.write = write
    return np.mean(np.diff(spans[1:])), (spans[-1][1] - spans[0][1]) / (len(spans) - 1)


if __name__ == "__main__":
    training.tune_threads()
    harness.print_machine()
    harness.print_header("A save every 10,000 steps", "Milliseconds each", "Share of the run")
    for name, width in (("HalfCheetah-v5", 256), ("HalfCheetah-v5", 64), ("tf/Pendulum", 64)):
        each, between = measure(name, width)
        harness.print_row(f"{name}, {width}x{width}", 1000 * each, f"{each / between:.1%}")
