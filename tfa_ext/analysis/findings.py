"""Says in plain words what went wrong in a run. `docs/reports.md` gives each rule."""

import dataclasses
import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.agents.action_distributions import target_entropy, uniform_entropy
from tfa_ext.analysis.curves import read_curves
from tfa_ext.training.stored_runs import StoredRun

Series = dict[str, np.ndarray]

_MIN_POINTS = 5
_Q_TAGS = {
    "sac/gamma",
    "critic_loss/rewards/min",
    "critic_loss/rewards/max",
    "actor_loss/target_q_values/mean",
}


@dataclasses.dataclass(frozen=True)
class Finding:
    """A fault, the figures that show it, and what to try."""

    title: str
    evidence: str
    advice: str


def find_problems(logdir: str | os.PathLike[str]) -> list[Finding]:
    """The findings of a run, from its summaries alone."""
    run = StoredRun(logdir)
    curves = read_curves(run.path)
    series = {tag: curve.values for tag, curve in curves.items()}
    found: list[Finding] = list(_no_progress(series.get("eval/return", np.empty(0))))
    if error := (run.read_result() or {}).get("error"):
        advice = "Mend that, then repeat the command. After NaN or overflow, lower --learning-rate."
        found.insert(0, Finding("Training stopped with an error", f"It was {error!r}.", advice))
    if len(series.get("sac/entropy", ())) >= _MIN_POINTS and "sac/alpha" in series:
        # Each curve lacks its own non-finite points, so the two are paired by step.
        series["sac/entropy"] = np.interp(curves["sac/alpha"].steps, *curves["sac/entropy"])
        own_target = run.settings.get("agent", {}).get("target_entropy") is not None
        found += _entropy_collapsed(series, run.specs[1], own_target)
        found += [*_alpha_diverging(series), *_stuck_on_bounds(series), *_q_running_away(series)]
    return found


def _no_progress(returns: np.ndarray) -> Iterator[Finding]:
    if len(returns) < _MIN_POINTS:
        return
    recent = returns[-max(2, len(returns) // 3) :]
    # The median step between evaluations, which a rise in a few jumps leaves small.
    noise = np.median(np.abs(np.diff(returns))) / 0.954
    if recent.mean() - returns[0] <= 2 * noise * math.sqrt(1 + 1 / len(recent)):
        yield Finding(
            "No progress",
            f"The last {len(recent)} evaluations average {recent.mean():.4g}, against "
            f"{returns[0]:.4g} before training; one evaluation varies by about {noise:.2g}.",
            "Train for longer, check that the reward depends on the action, and try the default "
            "--learning-rate. If rewards are rare, raise --target-entropy or --n-step.",
        )


def _entropy_collapsed(series: Series, action_spec: Any, own_target: bool) -> Iterator[Finding]:
    leaves, entropy = tf.nest.flatten(action_spec), _recent(series["sac/entropy"])
    usual = target_entropy(action_spec)
    if all(leaf.dtype.is_integer for leaf in leaves):
        usual = usual if own_target else _recent(series["sac/entropy_target"])  # Masks lower it.
        floor = 0.15 * usual
    else:
        floor = 2 * usual - sum(map(uniform_entropy, leaves))
    if entropy < floor:
        yield Finding(
            "Entropy collapsed",
            f"The policy's entropy is {entropy:.3g}, where {usual:.3g} is usual for these actions "
            f"and the target is {_recent(series['sac/entropy_target']):.3g}.",
            "Raise --target-entropy, or leave it at its default. If the target is fine, scale the "
            "rewards down.",
        )


def _alpha_diverging(series: Series) -> Iterator[Finding]:
    alpha, half = series["sac/alpha"], len(series["sac/alpha"]) // 2
    short = (series["sac/entropy_target"][-1] - series["sac/entropy"])[half:]
    if alpha[-1] > max(10 * alpha[0], 3 * alpha[half]) and np.mean(short > 0) > 0.8:
        yield Finding(
            "Alpha is diverging",
            f"Alpha went from {alpha[0]:.3g} through {alpha[half]:.3g} to {alpha[-1]:.3g}, while "
            f"the entropy stayed about {np.median(short):.2g} below its target.",
            "Lower --target-entropy: no policy, or no good one, is that random. If Q values are "
            "growing too, scale the rewards down.",
        )


def _stuck_on_bounds(series: Series) -> Iterator[Finding]:
    shares = {
        "action" + tag.removeprefix("actions").removesuffix("/on_bounds"): _recent(values)
        for tag, values in series.items()
        if tag.startswith("actions/") and tag.endswith("/on_bounds")
    }
    if stuck := [f"{share:.0%} of {leaf!r}" for leaf, share in shares.items() if share > 0.9]:
        yield Finding(
            "Actions are stuck on the bounds",
            f"{' and '.join(stuck)} lies in the outer 1% of its range, where the policy's "
            "gradient vanishes.",
            "Scale the rewards down, raise --target-entropy, or widen the bounds. If the best "
            "action really is an extreme, make it discrete.",
        )


def _q_running_away(series: Series) -> Iterator[Finding]:
    if not series.keys() >= _Q_TAGS:  # A subclass with a loss of its own may not write them.
        return
    gamma, lengths = series["sac/gamma"][-1], series.get("episode/length", np.array([1000.0]))
    horizon = 1 / (1 - gamma) if gamma < 1 else 2 * lengths.max()
    bonus = series["sac/alpha"] * series["sac/entropy"]
    # The batches that were recorded may have missed a rare reward; the episodes have not.
    returns = [0, *series.get("episode/return", ()), *series.get("eval/return", ())]
    low, high = (
        pick(
            horizon * (pick(0, *series[f"critic_loss/rewards/{name}"]) + pick(0, *bonus)), *returns
        )
        for name, pick in (("min", min), ("max", max))
    )
    q, margin = _recent(series["actor_loss/target_q_values/mean"]), 0.25 * (high - low) + 1
    if not low - margin <= q <= high + margin:
        yield Finding(
            "Q values are running away",
            f"The critics expect {q:.4g}, but the rewards seen allow only {low:.4g} to {high:.4g}.",
            "Lower --learning-rate, --gamma or --updates-per-step. On a dataset, use CQL and raise "
            "--cql-alpha.",
        )


def _recent(values: np.ndarray) -> float:
    return float(values[-max(1, len(values) // 5) :].mean())
