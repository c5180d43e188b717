"""Predicts a log's rewards, each row by a model that never saw it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.analysis.bandit_logs import BanditLog

# From rows and an action for each to rewards.
_Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]

_MIN_ROWS_PER_MODEL = 10


def cross_fit(
    log: BanditLog, arms: np.ndarray, target: np.ndarray, model: Any, folds: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted reward under `target`, its probabilities of `arms`, and as logged."""
    try:
        from sklearn.model_selection import KFold
    except ImportError:
        raise ImportError("the reward model needs scikit-learn: pip install scikit-learn") from None
    direct, fitted = np.zeros(len(target)), np.zeros(len(target))
    for train, test in KFold(folds, shuffle=True, random_state=seed).split(target):
        predict = _fit(log, train, model, seed)
        fitted[test] = predict(test, log.action[test])
        for column in np.flatnonzero(target[test].any(0)):
            rows = test[target[test, column] > 0]
            direct[rows] += target[rows, column] * predict(rows, np.full(len(rows), arms[column]))
    return direct, fitted


def _fit(log: BanditLog, train: np.ndarray, model: Any, seed: int) -> _Predictor:
    from sklearn import base, ensemble, linear_model, pipeline, preprocessing

    context = dict(log.context) if isinstance(log.context, Mapping) else {"": log.context}
    per_arm = context.pop("per_arm", None)
    taken, seen = log.action[train], np.unique(log.action[train])

    def features(rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        parts = [leaf[rows] for leaf in tf.nest.flatten(context)]
        if per_arm is None:
            parts.append(actions[:, None] == seen)
        else:  # An arm's place in the row then means nothing.
            parts += [leaf[rows, actions] for leaf in tf.nest.flatten(per_arm)]
        return np.column_stack([part.reshape(len(rows), -1) for part in parts]).astype(np.float64)

    inputs, rewards = features(train, taken), log.reward[train]
    if model is not None:
        own = base.clone(model).fit(inputs, rewards)
        return lambda rows, actions: own.predict(features(rows, actions))

    # Trees alone need far more rows to find out that each arm has a slope of its own.
    def groups(actions: np.ndarray) -> np.ndarray:
        return actions if per_arm is None else np.zeros_like(actions)

    lines = {}
    for group in np.unique(groups(taken)):
        if (members := groups(taken) == group).sum() >= _MIN_ROWS_PER_MODEL:
            ridge = linear_model.RidgeCV(np.logspace(-2, 4, 7))
            line = pipeline.make_pipeline(preprocessing.StandardScaler(), ridge)
            lines[group] = line.fit(inputs[members], rewards[members])

    def linear(rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        predictions = np.full(len(rows), rewards.mean())
        for group in lines.keys() & set(groups(actions).tolist()):
            members = groups(actions) == group
            predictions[members] = lines[group].predict(rows[members])
        return predictions

    stop_early = len(train) >= 10 * _MIN_ROWS_PER_MODEL
    trees = ensemble.HistGradientBoostingRegressor(early_stopping=stop_early, random_state=seed)
    trees.fit(inputs, rewards - linear(inputs, taken))

    def predict(rows: np.ndarray, actions: np.ndarray) -> np.ndarray:
        values = features(rows, actions)
        return linear(values, actions) + trees.predict(values)

    return predict
