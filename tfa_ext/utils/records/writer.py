"""Writes whole arrays of steps, or a driver's steps as they come."""

import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.trajectories.time_step import StepType

from tfa_ext.utils import autograph
from tfa_ext.utils.counts import check_count
from tfa_ext.utils.records import breaks, files
from tfa_ext.utils.records.manifest import Manifest
from tfa_ext.utils.records.serializing import Serializer
from tfa_ext.utils.records.sink import Sink

# Arrays are serialised a slice at a time: it stays in the cache, and memory stays flat.
_SLICE_BYTES = 1 << 19


class _Writer:
    """What both writers share: the options, and closing."""

    def __init__(
        self,
        path: Any,
        spec: Any,
        *,
        compress_image: bool = False,
        image_quality: int | None = None,
        num_envs: int = 1,
        shard_bytes: int | None = None,
        compression: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        overwrite: bool = False,
    ) -> None:
        check_count("num_envs", num_envs)
        if shard_bytes is not None:
            check_count("shard_bytes", shard_bytes)
        if compression and compression.upper() != "GZIP":
            raise ValueError(f"compression: expected GZIP or None, got {compression!r}")
        self.output_path, self._spec = files.as_path(path), spec
        self._serializer = Serializer(spec, compress_image, image_quality)
        manifest = Manifest(
            sharded=shard_bytes is not None,
            num_envs=int(num_envs),
            compression="GZIP" if compression else None,
            metadata=dict(metadata or {}),
        )
        if compress_image:
            manifest.image_codec = "png" if image_quality is None else "jpeg"
            manifest.image_quality = None if image_quality is None else int(image_quality)
        self._lock = threading.Lock()
        self._sink = Sink(files.absolute(self.output_path), spec, manifest, shard_bytes, overwrite)
        weakref.finalize(self, _close_forgotten, self._sink, os.getpid())

    def flush(self) -> None:
        """Makes every record so far survive the death of this process."""
        with self._lock:
            self._sink.flush()

    def close(self) -> None:
        """Flushes, and marks the dataset as complete."""
        with self._lock:
            self._sink.close()

    def __enter__(self) -> Any:
        return self

    def __exit__(self, error_type: Any, *_: Any) -> None:
        with self._lock:
            self._sink.close(complete=error_type is None)


class RecordWriter(_Writer):
    """Writes arrays of steps to the dataset at `path`. Use it in a `with` block.

    Args:
        path: The data file, such as `data/steps.tfrecord`.
        spec: Of one step.
        compress_image: Stores uint8 leaves of rank 3 as PNG, or as JPEG given an `image_quality`.
        num_envs: Row `i` of everything written belongs to environment `i % num_envs`.
        shard_bytes: Starts a new file before one passes this size, counted before compression.
        compression: `"GZIP"` or `None`.
        metadata: JSON values that say how the data was made.
        overwrite: Replaces an existing dataset, which is otherwise refused.
    """

    def write(self, steps: Any) -> None:
        """Appends a nest of `[N, ...]` arrays."""
        self._write(steps, new_episode=False)

    def write_episode(self, steps: Any) -> None:
        """Appends `[T, ...]` arrays as one episode, which no window joins to the steps before."""
        if self._sink.manifest.num_envs != 1:
            raise ValueError("write_episode: expected a writer with num_envs=1")
        self._write(steps, new_episode=True)

    def _write(self, steps: Any, new_episode: bool) -> None:
        columns = self._serializer.columns(self._serializer.flatten(steps))
        start, count = 0, 64
        with self._lock:
            while start < len(columns[0]):
                part = [column[start : start + count] for column in columns]
                records = self._serializer.many(part)
                if new_episode and not start:
                    records[0] = breaks.mark(records[0])
                self._sink.add(records)
                start += count
                count = max(16, min(8 * count, _SLICE_BYTES // len(records[-1])))


class TFRecordObserver(_Writer):
    """An observer for TF and Python drivers, at any batch size, also inside `tf.function`.

    It takes stock's arguments, and the other keywords of `RecordWriter`. Whether a step is batched,
    and whether it is part of a graph, is read from the step, so `py_mode` changes nothing.
    """

    def __init__(
        self,
        output_path: Any,
        tensor_data_spec: Any,
        py_mode: bool = False,
        compress_image: bool = False,
        image_quality: int | None = None,
        **options: Any,
    ) -> None:
        images: dict[str, Any] = {"compress_image": compress_image, "image_quality": image_quality}
        super().__init__(output_path, tensor_data_spec, **images, **options)
        self._batch_size = options.get("num_envs")
        paths = [leaf.path for leaf in self._serializer.leaves]
        names = ("step_type", "next_step_type")
        self._type_leaves = [paths.index(name) for name in names if set(names) <= set(paths)]
        self._expected_types: list[int] = []

    @autograph.as_is
    def __call__(self, data: Any) -> tuple[()]:
        """Records one step of each environment. Drivers group what it returns, so not `None`."""
        leaves = self._serializer.flatten(data)
        if tf.executing_eagerly():
            self._write(leaves)
            return ()
        ragged = [isinstance(leaf, tf.RaggedTensor) for leaf in leaves]

        def write_arrays(*arrays: np.ndarray) -> None:
            values: Any = arrays
            if len(arrays) > len(ragged):
                rest = iter(arrays)
                values = [
                    np.split(next(rest), next(rest)[1:-1]) if r else next(rest) for r in ragged
                ]
            self._write(values)

        tensors: list[tf.Tensor] = []
        for value, leaf in zip(leaves, self._serializer.leaves, strict=True):
            if isinstance(value, tf.RaggedTensor):
                tensors += value.values, value.row_splits
            else:
                tensors.append(tf.convert_to_tensor(value, dtype_hint=leaf.dtype))
        tf.numpy_function(write_arrays, tensors, [], name="record_observer")
        return ()

    def write(self, *data: Any) -> None:
        """Records a step of NumPy values, given as a nest or, as stock allows, as its leaves."""
        as_leaves = len(data) != 1 or not tf.nest.is_nested(data[0])
        step = tf.nest.pack_sequence_as(self._spec, data) if as_leaves else data[0]
        self._write(self._serializer.flatten(step))

    def _write(self, leaves: list[Any]) -> None:
        serializer = self._serializer
        if _rank(leaves[0]) > len(serializer.leaves[0].shape):
            records = serializer.many(serializer.columns(leaves))
        else:
            records = [serializer.one(leaves)]
        with self._lock:
            if self._batch_size is None and records:
                self._sink.set_num_envs(len(records))
                self._batch_size = len(records)
            if len(records) != self._batch_size:
                raise ValueError(
                    f"{self.output_path}: expected a batch of {self._batch_size}, as before, got "
                    f"{len(records)}; each row must stay the same environment"
                )
            if self._type_leaves:
                self._mark_resets(
                    records, *(np.ravel(leaves[i]).tolist() for i in self._type_leaves)
                )
            self._sink.add(records)

    def _mark_resets(self, records: list[bytes], types: list[int], next_types: list[int]) -> None:
        """A driver that starts with `reset` cuts running episodes off, with no LAST step."""
        if types != self._expected_types:
            for row, pair in enumerate(zip(self._expected_types, types, strict=False)):
                if pair == (StepType.MID, StepType.FIRST):
                    records[row] = breaks.mark(records[row])
        self._expected_types = next_types


def _rank(value: Any) -> int:
    if isinstance(value, (list, tuple)):
        return 1 + (_rank(value[0]) if value else 0)
    return len(getattr(value, "shape", ()))


def _close_forgotten(sink: Sink, owner: int) -> None:
    """Stock's writer needs no `close`. A script that dies of an error has not finished its data."""
    if os.getpid() == owner:
        crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
        sink.close(complete=not crashed)
