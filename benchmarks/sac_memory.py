"""Peak memory of a run as it goes on past the point where its replay buffer is full."""

import resource
import tempfile

import harness

from tfa_ext import agents, environments, training

BUFFER = 10_000

if __name__ == "__main__":
    import tensorflow as tf

    training.tune_threads()
    env = environments.load("Pendulum-v1", seed=0)
    agent = agents.make_sac_agent(env.time_step_spec(), env.action_spec(), hidden=(64, 64), seed=0)
    trainer = training.Trainer(agent, env, training.TrainSettings(steps=10**6, buffer_size=BUFFER))
    harness.print_machine()
    harness.print_header("Steps, in buffer lengths", "Peak memory against the first row")
    peaks = []
    with (
        tempfile.TemporaryDirectory() as folder,
        tf.summary.create_file_writer(folder).as_default(),
    ):
        for lengths in (1, 3, 10):
            while trainer.steps < lengths * BUFFER:
                trainer.advance()
            peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
            harness.print_row(lengths, f"{peaks[-1] / peaks[0]:.3f}")
