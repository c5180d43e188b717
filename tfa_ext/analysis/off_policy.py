"""What a policy would have earned, estimated from another policy's logged decisions."""

import dataclasses
import statistics
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.trajectories import time_step

from tfa_ext.analysis.bandit_logs import BanditLog, read_bandit_log
from tfa_ext.analysis.reward_models import cross_fit
from tfa_ext.utils import nests

_POLICY_ROWS = 4096
_MIN_EFFECTIVE_ROWS = 100
_MIN_EFFECTIVE_SHARE = 0.01


class Estimate(NamedTuple):
    """A mean reward per row, with its confidence interval."""

    value: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class PolicyValue:
    """Four estimates, and how well the log covers the policy.

    `direct` trusts the reward model, and its interval leaves the model's error out.
    `overlap_problems` has a sentence for each reason to distrust the estimates.
    """

    ips: Estimate
    self_normalized_ips: Estimate
    direct: Estimate
    doubly_robust: Estimate
    rows: int
    effective_sample_size: float
    max_weight: float
    mean_weight: float
    overlap_problems: tuple[str, ...]


def estimate_value(
    log: Any,
    policy: Any,
    *,
    reward_model: Any = None,
    folds: int = 5,
    confidence: float = 0.95,
    seed: int = 0,
) -> PolicyValue:
    """Estimates by IPS, self-normalised IPS, the direct method and doubly robust.

    Args:
        log: A `BanditLog`, or the path of a dataset that holds one.
        policy: A TF-Agents policy; or each row's `[N, actions]` probabilities or `[N]` actions; or
            a function from the contexts to either.
        reward_model: A scikit-learn regressor, which reads the context and the one-hot action.
            By default, a linear model per action with gradient boosting on its errors.
        folds: Each row's reward is predicted by a model fitted on the other folds.
        confidence: Of the intervals, which use the normal approximation.
        seed: Fixes the folds and the default model.
    """
    if not 0 < confidence < 1:
        raise ValueError(f"confidence: expected a number between 0 and 1, got {confidence}")
    log = log if isinstance(log, BanditLog) else read_bandit_log(log)
    rows = np.arange(len(log.action))
    if not 2 <= folds <= len(rows):
        raise ValueError(f"folds: expected from 2 to the {len(rows)} rows of the log, got {folds}")
    arms, target = _probabilities(log, policy)
    weights = target[rows, np.searchsorted(arms, log.action)] / log.propensity
    direct, fitted = cross_fit(log, arms, target, reward_model, folds, seed)
    z = statistics.NormalDist().inv_cdf(0.5 + confidence / 2)

    def mean_of(terms: np.ndarray) -> Estimate:
        value, margin = float(terms.mean()), z * float(terms.std(ddof=1)) / len(terms) ** 0.5
        return Estimate(value, value - margin, value + margin)

    normalized, effective = Estimate(np.nan, np.nan, np.nan), 0.0
    if weights.any():
        ratio = np.average(log.reward, weights=weights)
        normalized = mean_of(
            ratio + weights * (log.reward - ratio) / weights.mean()
        )  # Delta method.
        effective = float(weights.sum() ** 2 / np.square(weights).sum())
    return PolicyValue(
        ips=mean_of(weights * log.reward),
        self_normalized_ips=normalized,
        direct=mean_of(direct),
        doubly_robust=mean_of(direct + weights * (log.reward - fitted)),
        rows=len(rows),
        effective_sample_size=effective,
        max_weight=float(weights.max()),
        mean_weight=float(weights.mean()),
        overlap_problems=_overlap_problems(weights, effective),
    )


def _overlap_problems(weights: np.ndarray, effective: float) -> tuple[str, ...]:
    problems = []
    if effective < max(_MIN_EFFECTIVE_ROWS, _MIN_EFFECTIVE_SHARE * len(weights)):
        problems.append(
            f"The estimates rest on about {effective:.0f} of {len(weights)} rows, "
            "so their intervals may be too narrow."
        )
    # With true propensities and full support, the weights average 1.
    if abs(weights.mean() - 1) > max(4 * weights.std() / len(weights) ** 0.5, 0.01):
        problems.append(
            f"The weights average {weights.mean():.3g}, not 1: the policy takes actions that the "
            "log never tries, or the propensities are wrong."
        )
    return tuple(problems)


def _probabilities(log: BanditLog, policy: Any) -> tuple[np.ndarray, np.ndarray]:
    """The arms that matter, in order, and each row's probability of each."""
    shape = (len(log.action), log.num_actions)
    if isinstance(policy, TFPolicy):
        policy = np.concatenate(
            [_ask(policy, log, first) for first in range(0, shape[0], _POLICY_ROWS)]
        )
    choice = np.asarray(policy(log.context) if callable(policy) else policy)
    arms = np.arange(shape[1])
    if choice.shape == shape[:1]:
        names = np.array(log.labels) if choice.dtype.kind in "OU" and log.labels else arms
        arms = np.union1d(log.action, np.flatnonzero(np.isin(names, choice)))
        choice = choice[:, None] == names[arms]
    elif choice.shape != shape:
        raise ValueError(
            f"policy: expected probabilities {shape} or actions {shape[:1]}, got {choice.shape}"
        )
    bad = ~((choice >= 0).all(1) & (np.abs(choice.sum(1) - 1) < 1e-4))
    if bad.any():
        raise ValueError(
            f"policy: row {bad.argmax()}: expected one of the log's {shape[1]} actions, or "
            f"probabilities that sum to 1, got {choice[bad.argmax()].astype(float)}"
        )
    return arms, choice.astype(np.float64)


def _ask(policy: TFPolicy, log: BanditLog, first: int) -> np.ndarray:
    spec, part = policy.time_step_spec.observation, slice(first, first + _POLICY_ROWS)
    pairs = zip(nests.flattener(spec, "context")(log.context), tf.nest.flatten(spec), strict=True)
    context = tf.nest.pack_sequence_as(spec, [tf.cast(leaf[part], s.dtype) for leaf, s in pairs])
    step = time_step.restart(context, len(log.action[part]))
    try:
        distribution = policy.distribution(step).action
    except NotImplementedError:  # A sampled action keeps the estimates unbiased, with more noise.
        return policy.action(step).action.numpy()
    if hasattr(distribution, "probs_parameter"):
        return distribution.probs_parameter().numpy()
    return distribution.sample().numpy()
