"""Splits a dataset by episode, so that no episode informs both training and testing."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.utils.records import grouping, streams
from tfa_ext.utils.records.loading import load_tfrecord_dataset

Split = tuple[tf.data.Dataset, tf.data.Dataset]


def train_test_split(
    source: Any, test_fraction: float = 0.2, *, seed: int = 0, **options: Any
) -> Split:
    """(train, test), with that share of the episodes in test. `options` are the loader's."""
    if not 0 < test_fraction < 1:
        raise ValueError(f"test_fraction: expected a number between 0 and 1, got {test_fraction}")
    ranks = _episode_ranks(source, 2, seed)
    total = sum(map(len, ranks))
    cut = min(max(round(total * test_fraction), 1), total - 1)
    return _load(source, [rank < cut for rank in ranks], seed, options)


def k_folds(source: Any, k: int = 5, *, seed: int = 0, **options: Any) -> list[Split]:
    """k (train, test) pairs; each episode is in one test set. `options` are the loader's."""
    if k < 2:
        raise ValueError(f"k: expected at least 2 folds, got {k}")
    ranks = _episode_ranks(source, k, seed)
    return [_load(source, [rank % k == fold for rank in ranks], seed, options) for fold in range(k)]


def _episode_ranks(source: Any, least: int, seed: int) -> list[np.ndarray]:
    """For each stream, the places of its episodes in a random order of all."""
    found = streams.find(source)
    starts = grouping.episode_starts(streams.common_spec(found))
    counts = [sum(1 for _ in grouping.episodes(s.blocks(), s.num_envs, starts)) for s in found]
    if sum(counts) < least:
        raise ValueError(
            f"{source}: expected at least {least} episodes to split, got {sum(counts)}"
        )
    return np.split(np.random.default_rng(seed).permutation(sum(counts)), np.cumsum(counts)[:-1])


def _load(source: Any, in_test: list[np.ndarray], seed: int, options: dict[str, Any]) -> Split:
    train, test = (
        load_tfrecord_dataset(source, episode_masks=masks, seed=seed, **options)
        for masks in ([~mask for mask in in_test], in_test)
    )
    return train, test
