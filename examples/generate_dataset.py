"""Records a scripted Pendulum controller with a stock driver, then reads the data back.

Run it as `python examples/generate_dataset.py data/pendulum`.
"""

import sys
from pathlib import Path

from tfa_ext import environments, utils  # isort: skip  (it must come before tf_agents)

import tensorflow as tf
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.trajectories import PolicyStep, TimeStep


class SwingUp(TFPolicy):
    """Pumps energy into the pendulum, and balances it once it is near the top."""

    def _action(self, time_step: TimeStep, policy_state: tuple, seed: None = None) -> PolicyStep:
        cos, sin, speed = tf.unstack(time_step.observation, axis=1)
        missing_energy = 15 * (1 - cos) - 0.5 * speed**2
        torque = tf.where(cos > 0.9, -10 * sin - 2 * speed, speed * missing_energy)
        return PolicyStep(torque[:, None])


def main(folder: Path) -> None:
    env = environments.load("Pendulum-v1", batch_size=8, seed=0)
    policy = SwingUp(env.time_step_spec(), env.action_spec())
    metadata = {"env": "Pendulum-v1", "policy": "SwingUp"}
    path = folder / "steps.tfrecord"
    with utils.TFRecordObserver(path, policy.trajectory_spec, metadata=metadata) as observer:
        driver = DynamicStepDriver(env, policy, observers=[observer], num_steps=8 * 400)
        tf.function(driver.run)()

    episodes = utils.load_tfrecord_dataset(folder, episodes=True)
    returns = [float(tf.reduce_sum(episode.reward)) for episode in episodes]
    print(f"{len(returns)} episodes, mean return {sum(returns) / len(returns):.0f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
