"""Bias and interval coverage of the off-policy estimates on a bandit of known value."""

import harness

from tfa_ext import agents, analysis, environments

TRIALS, ROWS = 200, 1000

if __name__ == "__main__":
    import numpy as np

    # The best policy, judged from a uniform log. Each batch of rows is a trial.
    env, large = (
        environments.load("bandit/Linear", batch_size=n, seed=n) for n in (ROWS, 4_000_000)
    )
    truth = float(np.mean(large.optimal_reward(large.reset().observation)))
    logger = agents.EpsilonGreedyPolicy(env.time_step_spec(), env.action_spec())
    values = []
    for seed in range(TRIALS):
        before = env.current_time_step()
        choice = logger.action(before)
        reward, propensity = env.step(choice.action).reward, np.exp(choice.info.log_probability)
        log = analysis.bandit_log(before.observation, choice.action, reward, propensity)
        values.append(analysis.estimate_value(log, env.optimal_action, seed=seed))
    harness.print_header(
        f"True value {truth:.3f}", "Bias ± standard error", "95% intervals that cover"
    )
    for name in ("ips", "self_normalized_ips", "doubly_robust", "direct"):
        means, lows, highs = np.array([getattr(value, name) for value in values]).T
        bias = f"{means.mean() - truth:+.4f} ± {means.std() / TRIALS**0.5:.4f}"
        harness.print_row(f"`{name}`", bias, f"{np.mean((lows <= truth) & (truth <= highs)):.1%}")
