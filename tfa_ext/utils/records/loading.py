"""Datasets on disk as `tf.data` pipelines."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories.trajectory import Trajectory

from tfa_ext.utils import autograph
from tfa_ext.utils.counts import check_count
from tfa_ext.utils.example_encoding import get_example_decoder
from tfa_ext.utils.records import grouping, streams

_MAX_OPEN_FILES = 128
_READ_BYTES = 16 << 20  # For all open files together.


def load_tfrecord_dataset(
    dataset_files: Any,
    buffer_size: int = 1000,
    as_experience: bool = False,
    as_trajectories: bool = False,
    add_batch_dim: bool = True,
    decoder: Callable[[tf.Tensor], Any] | None = None,
    num_parallel_reads: int | None = None,
    compress_image: bool = False,
    spec: Any = None,
    *,
    batch_size: int | None = None,
    drop_remainder: bool = False,
    num_steps: int | None = None,
    episodes: bool = False,
    shuffle: bool = False,
    seed: int | None = None,
    shuffle_bytes: int = 128 << 20,
    episode_masks: Sequence[np.ndarray] | None = None,
) -> tf.data.Dataset:
    """Streams a dataset of ours or of stock's, verifying every checksum.

    Args:
        dataset_files: A file, a folder or a glob, or a list of these.
        buffer_size: The fewest bytes to read at a time.
        as_experience: The same as `num_steps=2`.
        as_trajectories: Makes a `Trajectory` of each element.
        add_batch_dim: Gives single steps a leading dimension of 1.
        decoder: Parses one record, in place of the spec.
        num_parallel_reads: How many files take turns. By default all, up to 128.
        compress_image: Not needed: the data says how its images are stored.
        spec: Used in place of the `.spec` files. It may leave leaves out.
        batch_size: Yields batches of this many steps or windows.
        drop_remainder: Leaves out a last, shorter batch, which makes the batch size static.
        num_steps: Yields every window of this many consecutive steps of one environment.
        episodes: Yields whole episodes, as `[T, ...]`.
        shuffle: Yields the steps, windows or episodes in a new random order on each pass.
        seed: Fixes those orders.
        shuffle_bytes: The memory for shuffling. A dataset that fits is shuffled perfectly.
        episode_masks: For each stream, which of its episodes to keep. The splits pass this.
    """
    if as_experience and num_steps not in (None, 2):
        raise ValueError(f"as_experience means num_steps=2, got num_steps={num_steps}")
    num_steps = 2 if as_experience else num_steps
    if episodes and (num_steps or batch_size or decoder):
        raise ValueError("episodes: cannot be combined with windows, batch_size or a decoder")
    for name, count in (("batch_size", batch_size), ("num_steps", num_steps)):
        if count is not None:
            check_count(name, count)
    found = streams.find(dataset_files)
    needs_episodes = episodes or episode_masks is not None
    stored_spec = (
        streams.common_spec(found) if needs_episodes or (spec, decoder) == (None, None) else None
    )
    spec = stored_spec if spec is None else spec
    starts = grouping.episode_starts(stored_spec) if needs_episodes else None
    width = min(max(num_parallel_reads or 0, 0) or _MAX_OPEN_FILES, len(found))
    block_bytes = max(buffer_size or 0, min(streams.BLOCK_BYTES, _READ_BYTES // width))

    def items_of(index: int) -> Iterator[np.ndarray]:
        blocks, stride = found[index].blocks(block_bytes), found[index].num_envs
        if starts is not None:
            grouped = grouping.episodes(blocks, stride, starts)
            if episode_masks is not None:
                grouped = itertools.compress(grouped, episode_masks[index])
            if episodes:
                return (grouping.as_array([episode]) for episode in grouped)
            blocks, stride = grouping.joined(grouped), 1
        return grouping.windows(blocks, stride, num_steps)

    seeds = np.random.SeedSequence(seed)

    def items() -> Iterator[np.ndarray]:
        if not shuffle:
            return grouping.interleave(map(items_of, range(len(found))), width)
        rng = np.random.default_rng(seeds.spawn(1)[0])
        mixed = grouping.interleave(map(items_of, rng.permutation(len(found))), width)
        return grouping.shuffle(mixed, shuffle_bytes, rng)

    if decoder is not None:
        dataset = _from_chunks(lambda: map(np.ravel, grouping.pieces(items())), [None]).unbatch()
        dataset = dataset.map(decoder, num_parallel_calls=tf.data.AUTOTUNE)
        dataset = dataset.batch(num_steps, drop_remainder=True) if num_steps else dataset
        dataset = dataset.batch(batch_size, drop_remainder) if batch_size else dataset
    else:
        compressed = streams.images_are_compressed(found, spec, compress_image)
        # Parsing a megabyte at a time and then taking it apart is faster than parsing each part.
        shape: list[Any] = [None, *([num_steps] if num_steps else [])]
        regroup: Callable[[Any], Any] = grouping.pieces
        if episodes:
            regroup = grouping.one_by_one
        elif batch_size:
            shape.insert(1, batch_size if drop_remainder else None)
            regroup = functools.partial(
                grouping.batches, size=batch_size, drop_remainder=drop_remainder
            )
        decode = functools.partial(_decode, get_example_decoder(spec, True, compressed))
        parallel = tf.data.AUTOTUNE if compressed else None
        dataset = _from_chunks(lambda: regroup(items()), shape).map(decode, parallel).prefetch(2)
        dataset = dataset if episodes else dataset.unbatch()
    if add_batch_dim and not (batch_size or num_steps or episodes):
        dataset = dataset.batch(1, drop_remainder=True)
    if as_trajectories and not isinstance(dataset.element_spec, Trajectory):
        is_tuple = (
            type(dataset.element_spec) is tuple
        )  # tf.data passes those as separate arguments.
        dataset = dataset.map(lambda *fields: Trajectory(*(fields if is_tuple else fields[0])))
    # At the end of each pass the autotuner's thread sleeps on, for up to as long as the pass took.
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


def _from_chunks(chunks: Callable[[], Iterator[np.ndarray]], shape: list[Any]) -> tf.data.Dataset:
    signature = tf.TensorSpec(shape, tf.string)
    return tf.data.Dataset.from_generator(chunks, output_signature=signature)


@autograph.as_is
def _decode(decoder: Callable[[Any], Any], records: tf.Tensor) -> Any:
    """Decodes records of any shape, which becomes the outer shape of each leaf."""
    outer = [size or tf.shape(records)[axis] for axis, size in enumerate(records.shape)]

    def unfold(leaf: Any) -> Any:
        if not isinstance(leaf, tf.RaggedTensor):
            return tf.reshape(leaf, [*outer, *leaf.shape[1:]])
        for size in reversed(outer[1:]):
            leaf = tf.RaggedTensor.from_uniform_row_length(leaf, tf.cast(size, tf.int64))
        return leaf

    return tf.nest.map_structure(unfold, decoder(tf.reshape(records, [-1])))
