"""Ready-made bandits that know each arm's expected reward, so that regret is exact.

`seed` fixes the contexts and the noise. `problem_seed` fixes the hidden weights, so that training
and evaluation can face the same problem with different data.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import BoundedTensorSpec, bandit_spec_utils
from tf_agents.trajectories import time_step

from tfa_ext.environments import stateful
from tfa_ext.environments.bandit_environment import BanditTFEnvironment


class KnownBandit(BanditTFEnvironment):
    """Subclasses write `_draw_context` and `expected_rewards`. Rewards get normal noise."""

    def __init__(
        self, context: Any, num_arms: int, noise: float, batch_size: int, seed: int | None
    ) -> None:
        _check("the number of arms", num_arms, 2)
        _check("noise", noise, 0)
        action = BoundedTensorSpec([], tf.int32, 0, num_arms - 1)
        super().__init__(time_step.time_step_spec(context), action, batch_size, seed=seed)
        self.num_arms, self._noise = num_arms, noise
        # Apart from the time step, since stock's wrappers call `_observe` and store their own.
        self._context = stateful.variables_from_spec(context, batch_size)

    def expected_rewards(self, observation: Any) -> tf.Tensor:
        """`[rows, arms]`; minus infinity for an arm that is not available."""
        raise NotImplementedError

    def optimal_reward(self, observation: Any) -> tf.Tensor:
        """The best expected reward: the argument of stock's `RegretMetric`."""
        return tf.reduce_max(self.expected_rewards(observation), -1)

    def optimal_action(self, observation: Any) -> tf.Tensor:
        """The best arm: the argument of stock's `SuboptimalArmsMetric`."""
        return tf.argmax(self.expected_rewards(observation), -1, tf.int32)

    def regret(self, observation: Any, action: tf.Tensor) -> tf.Tensor:
        """What each action loses, in expectation, against the best arm."""
        rewards = self.expected_rewards(observation)
        return tf.reduce_max(rewards, -1) - tf.gather(rewards, action, batch_dims=1)

    def play_together(self, choose: Callable[[Any], tf.Tensor]) -> tf.Tensor:
        """The rewards of several players, who share a round's contexts and its noise.

        `choose` maps the contexts to `[players, rows]` arms. The time step is left as it is.
        """
        context = self._draw_context()
        arms = tf.transpose(choose(context))
        means = tf.gather(self.expected_rewards(context), arms, batch_dims=1)
        return self._draw_reward(tf.transpose(means))

    def _draw_context(self) -> Any:
        raise NotImplementedError

    def _observe(self) -> Any:
        context = self._draw_context()
        stateful.assign(self._context, context)
        return context

    def _apply_action(self, action: tf.Tensor) -> tf.Tensor:
        context = tf.nest.map_structure(tf.convert_to_tensor, self._context)
        return self._draw_reward(tf.gather(self.expected_rewards(context), action, batch_dims=1))

    def _draw_reward(self, mean: tf.Tensor) -> tf.Tensor:
        return mean + self._noise * self._new_seed().normal([self.batch_size])


class _CoinBandit(KnownBandit):
    """Pays 1 with the expected reward as its probability."""

    def _draw_reward(self, mean: tf.Tensor) -> tf.Tensor:
        return tf.cast(self._new_seed().uniform([self.batch_size]) < mean, tf.float32)


class Bernoulli(_CoinBandit):
    """One coin per arm. The context is always 1."""

    def __init__(
        self,
        means: Sequence[float] = (0.3, 0.5, 0.7, 0.4, 0.6),
        batch_size: int = 1,
        seed: int | None = None,
    ) -> None:
        self._means = np.asarray(means, np.float32)
        if self._means.ndim != 1 or not np.all((self._means >= 0) & (self._means <= 1)):
            raise ValueError(f"means: expected one probability per arm, got {means}")
        super().__init__(tf.TensorSpec([1]), len(means), 0, batch_size, seed)

    def expected_rewards(self, observation: Any) -> tf.Tensor:
        return tf.ones_like(observation) * self._means

    def _draw_context(self) -> tf.Tensor:
        return tf.ones([self.batch_size, 1])


class Linear(KnownBandit):
    """Each arm pays its own unit vector times a standard normal context.

    With `drift`, the vectors take a random step of about that length in each round.
    """

    def __init__(
        self,
        num_arms: int = 5,
        context_size: int = 10,
        noise: float = 0.1,
        drift: float = 0.0,
        problem_seed: int = 0,
        batch_size: int = 1,
        seed: int | None = None,
    ) -> None:
        _check("context_size", context_size, 1)
        _check("drift", drift, 0)
        super().__init__(tf.TensorSpec([context_size]), num_arms, noise, batch_size, seed)
        self._drift = drift
        weights = _unit_vectors(context_size, num_arms, problem_seed)
        self.weights = tf.Variable(weights, trainable=False, name="weights")
        self._last_weights = tf.Variable(weights, trainable=False, name="last_weights")

    def expected_rewards(self, observation: Any) -> tf.Tensor:
        """With drift: for the current contexts, or else for those of the round just played."""
        rewards = tf.matmul(observation, self.weights)
        if not self._drift:
            return rewards
        same = observation[:, None, 0] == self._context[:1, 0]
        return tf.where(tf.reduce_any(same), rewards, tf.matmul(observation, self._last_weights))

    def _draw_context(self) -> tf.Tensor:
        return self._new_seed().normal(self._context.shape)

    def _apply_action(self, action: tf.Tensor) -> tf.Tensor:
        reward = super()._apply_action(action)
        if self._drift:
            step = (
                self._new_seed().normal(self.weights.shape)
                * self._drift
                / self.weights.shape[0] ** 0.5
            )
            self._last_weights.assign(self.weights)
            self.weights.assign(tf.math.l2_normalize(self.weights + step, 0))
        return reward


class PerArm(KnownBandit):
    """Arms are described by features, and each row offers from 2 to `num_arms` of them.

    The observation has stock's `global`, `per_arm` and `num_actions`, and an `action_mask`.
    """

    def __init__(
        self,
        num_arms: int = 10,
        context_size: int = 4,
        arm_size: int = 5,
        noise: float = 0.1,
        problem_seed: int = 0,
        batch_size: int = 1,
        seed: int | None = None,
    ) -> None:
        _check("context_size", context_size, 1)
        _check("arm_size", arm_size, 1)
        spec = bandit_spec_utils.create_per_arm_observation_spec(
            context_size, arm_size, num_arms, True
        )
        spec["action_mask"] = BoundedTensorSpec([num_arms], tf.int32, 0, 1)
        super().__init__(spec, num_arms, noise, batch_size, seed)
        self._global_weights = _unit_vectors(context_size, 1, problem_seed)
        self._arm_weights = _unit_vectors(arm_size, 2, problem_seed)[:, 1]

    def expected_rewards(self, observation: Any) -> tf.Tensor:
        shared = tf.matmul(observation["global"], self._global_weights)
        rewards = shared + tf.linalg.matvec(observation["per_arm"], self._arm_weights)
        return tf.where(observation["action_mask"] > 0, rewards, -np.inf)

    def _draw_context(self) -> dict[str, tf.Tensor]:
        seed, stored = self._new_seed(), self._context
        count = 2 + tf.cast(seed.integers([self.batch_size], self.num_arms - 1), tf.int32)
        return {
            "global": seed.fold(0).normal(stored["global"].shape),
            "per_arm": seed.fold(1).normal(stored["per_arm"].shape),
            "num_actions": count,
            "action_mask": tf.sequence_mask(count, self.num_arms, tf.int32),
        }

    def _action_conditions(self, action: Any) -> list[tuple[tf.Tensor, str]]:
        offered = action < self._context["num_actions"]
        return [(tf.reduce_all(offered), "action: expected an arm on offer, got a masked one")]


class Wheel(KnownBandit):
    """The wheel of Riquelme et al. (2018), which punishes too little exploration.

    Contexts are uniform on the unit disc. Arm 0 pays 1.2 and the other four pay 1, except that
    beyond the radius `delta` the arm of the context's quadrant pays 50.
    """

    def __init__(
        self, delta: float = 0.7, noise: float = 0.01, batch_size: int = 1, seed: int | None = None
    ) -> None:
        _check("delta", delta, 0, 1)
        super().__init__(BoundedTensorSpec([2], tf.float32, -1, 1), 5, noise, batch_size, seed)
        self._delta = delta

    def expected_rewards(self, observation: Any) -> tf.Tensor:
        quadrant = 1 + tf.reduce_sum(tf.cast(observation < 0, tf.int32) * [2, 1], -1)
        outside = tf.norm(observation, axis=-1, keepdims=True) > self._delta
        return tf.where(
            outside & (quadrant[..., None] == tf.range(5)), 50.0, [1.2, 1.0, 1.0, 1.0, 1.0]
        )

    def _draw_context(self) -> tf.Tensor:
        turns, area = tf.unstack(self._new_seed().uniform([2, self.batch_size, 1]))
        angle = 2 * np.pi * turns
        return tf.sqrt(area) * tf.concat([tf.cos(angle), tf.sin(angle)], 1)


class Table(_CoinBandit):
    """A labelled table: the context is a random row, and the arm of its label pays 1.

    Arm `i` stands for `classes[i]`. Equal rows with different labels pay in proportion.
    """

    def __init__(
        self, features: Any = None, labels: Any = None, batch_size: int = 1, seed: int | None = None
    ) -> None:
        rows, labels = _checked_table(features, labels)
        self.classes, arms = np.unique(labels, return_inverse=True)
        super().__init__(tf.TensorSpec(rows.shape[1:]), len(self.classes), 0, batch_size, seed)
        self._rows = tf.constant(rows)
        # A row's label is found again from a 64-bit hash of its values, so any observation will do.
        self._salt = np.random.default_rng(0).integers(-(2**63), 2**63, rows.shape[1]) | 1
        hashes, groups = np.unique(self._hash(self._rows), return_inverse=True)
        counts = np.zeros((len(hashes), self.num_arms), np.float32)
        np.add.at(counts, (groups, arms), 1)
        self._hashes, self._shares = (
            tf.constant(hashes),
            tf.constant(counts / counts.sum(1, keepdims=True)),
        )

    def expected_rewards(self, observation: Any) -> tf.Tensor:
        """NaN for a row that is not in the table."""
        hashes = self._hash(observation)
        places = tf.minimum(tf.searchsorted(self._hashes, hashes), len(self._hashes) - 1)
        found = tf.gather(self._hashes, places) == hashes
        return tf.where(found[:, None], tf.gather(self._shares, places), np.nan)

    def _draw_context(self) -> tf.Tensor:
        return tf.gather(self._rows, self._new_seed().integers([self.batch_size], len(self._rows)))

    def _hash(self, rows: tf.Tensor) -> tf.Tensor:
        bits = tf.where(rows == 0, 0, tf.bitcast(rows, tf.int32))  # Minus zero has other bits.
        return tf.reduce_sum(tf.cast(bits, tf.int64) * self._salt, -1)


def digits(batch_size: int = 1, seed: int | None = None) -> Table:
    """scikit-learn's 1,797 handwritten digits (Alpaydin and Kaynak, UCI), scaled to 0..1."""
    try:
        from sklearn.datasets import load_digits
    except ImportError:
        raise ImportError("bandit/Digits needs scikit-learn: pip install scikit-learn") from None
    features, labels = load_digits(return_X_y=True)
    return Table(features / 16, labels, batch_size, seed)


def _checked_table(features: Any, labels: Any) -> tuple[np.ndarray, np.ndarray]:
    if features is None or labels is None or isinstance(features, str):
        raise ValueError("bandit/Table needs data: load('bandit/Table', features=..., labels=...)")
    rows, labels = np.asarray(features, np.float32), np.asarray(labels)
    if rows.ndim != 2 or labels.shape != rows.shape[:1]:
        raise ValueError(
            f"expected features [N, D] and labels [N], got {rows.shape} and {labels.shape}"
        )
    missing = (labels != labels) | np.array([label is None for label in labels], bool)
    for name, bad in (("features", ~np.isfinite(rows).all(1)), ("labels", missing)):
        if bad.any():
            raise ValueError(f"{name}: row {bad.argmax()} has a missing or infinite value")
    return rows, labels


def _unit_vectors(size: int, count: int, seed: int) -> np.ndarray:
    vectors = np.random.default_rng(seed).normal(size=(size, count))
    return (vectors / np.linalg.norm(vectors, axis=0)).astype(np.float32)


def _check(name: str, value: float, least: float, most: float = 2**31) -> None:
    if not least <= value <= most:
        wanted = f"from {least} to {most}" if most < 2**31 else f"at least {least}"
        raise ValueError(f"{name}: expected {wanted}, got {value}")
