"""Seconds from the start of a process to a greedy return of -200 on Pendulum-v1.

`python time_to_solve.py SIDE SEED SETTINGS STARTED` is one run, which `speed.py` starts. Every 250
steps the policy plays the same 20 episodes, and the clock stands still meanwhile.
"""

import gc
import json
import sys
import time
from collections.abc import Callable
from typing import Any

ENV, TARGET, EVERY, EPISODES, MOST = "Pendulum-v1", -200, 250, 20, 8000

# Trains up to a number of steps; gives the greedy actions for a batch of observations.
Learner = tuple[Callable[[int], Any], Callable[[Any], Any]]


def ours(
    seed: int, width: int, batch: int, rate: float, gamma: float, n_step: int, tau: float
) -> Learner:
    """The loop of `tfa-ext train`."""
    from tfa_ext import agents, environments, training  # isort: skip

    import tensorflow as tf

    training.tune_threads()
    env = environments.load(ENV, seed=seed)
    agent = agents.make_sac_agent(
        env.time_step_spec(),
        env.action_spec(),
        hidden=(width, width),
        seed=seed,
        learning_rate=rate,
        gamma=gamma,
        n_step_update=n_step,
        target_update_tau=tau,
    )
    # So short a run does not win back the time that XLA takes to compile.
    settings = training.TrainSettings(seed=seed, batch_size=batch, jit_compile=False)
    trainer = training.Trainer(agent, env, settings)

    def learn(steps: int) -> None:
        while trainer.steps < steps:
            trainer.advance()

    @tf.function(autograph=False)
    def act(observations: Any) -> Any:
        step = tf.nest.map_structure(
            lambda spec: tf.zeros([EPISODES, *spec.shape], spec.dtype), env.time_step_spec()
        )
        return agent.policy.distribution(step._replace(observation=observations)).action.mode()

    return learn, lambda observations: act(observations).numpy()


def sbx(
    seed: int, width: int, batch: int, rate: float, gamma: float, n_step: int, tau: float
) -> Learner:
    """SBX in blocks, which is its faster way, from our initial temperature."""
    import sbx

    model = sbx.SAC(
        "MlpPolicy",
        ENV,
        learning_rate=rate,
        batch_size=batch,
        gamma=gamma,
        n_steps=n_step,
        tau=tau,
        ent_coef="auto_0.2",
        train_freq=50,
        gradient_steps=50,
        policy_kwargs={"net_arch": [width, width]},
        seed=seed,
    )
    return (
        lambda steps: model.learn(steps - model.num_timesteps, reset_num_timesteps=False),
        lambda observations: model.predict(observations, deterministic=True)[0],
    )


def greedy_return(act: Callable[[Any], Any]) -> float:
    """The mean over the episodes."""
    import gymnasium

    envs, total = gymnasium.make_vec(ENV, EPISODES), 0.0
    observations, _ = envs.reset(seed=1000)
    for _ in range(envs.spec.max_episode_steps):
        observations, rewards, *_ = envs.step(act(observations))
        total += rewards.mean()
    return total


def solve(side: str, seed: int, settings: dict[str, Any], started: float) -> tuple[float, int]:
    """The seconds, infinite if the target is not reached, and the steps."""
    learn, act = {"ours": ours, "sbx": sbx}[side](seed, **settings)
    for steps in range(2 * EVERY, MOST + 1, EVERY):
        learn(steps)
        seconds = time.time() - started
        if greedy_return(act) >= TARGET:
            return seconds, steps
        started = time.time() - seconds
    return float("inf"), MOST


if __name__ == "__main__":
    gc.disable()  # Shortens both sides' imports, as our command line does.
    name, number, options, start = sys.argv[1:]
    print(json.dumps(solve(name, int(number), json.loads(options), float(start))))
