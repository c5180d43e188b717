"""Puts serialised records on disk, so that a dataset is complete only once it is closed."""

import dataclasses
import os
import weakref
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.utils.records import files, framing, spec_file
from tfa_ext.utils.records import manifest as manifests

_BUFFER_BYTES = 1 << 18

# By absolute path. As with stock, a script may read what it has flushed before it closes.
OPEN: weakref.WeakValueDictionary[str, "Sink"] = weakref.WeakValueDictionary()


class Sink:
    """The manifest is written first and says `complete` last; it never counts unflushed records."""

    def __init__(
        self,
        path: str,
        spec: Any,
        manifest: manifests.Manifest,
        shard_bytes: int | None,
        overwrite: bool,
    ) -> None:
        self.path, self.manifest, self.closed = path, manifest, False
        self._spec, self._shard_bytes = spec, shard_bytes
        self._pending: list[bytes] = []
        self._pending_bytes = 0
        # Whatever can be refused is tried before anything on disk is touched.
        manifest.encode()
        self._spec_content = spec_file.encode(spec, manifest.num_envs)
        old, old_files = _existing(path, manifest)
        if old_files and not overwrite:
            raise FileExistsError(
                f"{old_files[0]} exists; choose another path, or ask to overwrite"
            )
        if (replaced := OPEN.get(os.path.abspath(path))) is not None:
            replaced._shut()  # Or it would write its manifest over this one when it is collected.
        tf.io.gfile.makedirs(os.path.dirname(path) or ".")
        # The old files stay listed until they are gone, so a kill here leaves none unowned.
        marker = dataclasses.replace(old or manifest, complete=False)
        files.write_atomically(path + manifests.SUFFIX, marker.encode())
        for name in old_files:
            if name != path + manifests.SUFFIX:
                tf.io.gfile.remove(name)
        self._start_file()
        OPEN[os.path.abspath(path)] = self

    def set_num_envs(self, num_envs: int) -> None:
        """For an observer, which learns this from its first step."""
        self._check_open()
        self.manifest.num_envs = num_envs
        self._spec_content = spec_file.encode(self._spec, num_envs)
        self._save_manifest()
        files.write_atomically(self._file_path + spec_file.SUFFIX, self._spec_content)

    def add(self, records: list[bytes]) -> None:
        """Appends records."""
        self._check_open()
        self._pending += records
        self._pending_bytes += sum(map(len, records))
        if self._pending_bytes >= _BUFFER_BYTES:
            self._guarded(self._drain)

    def flush(self) -> None:
        """Hands every record so far to the operating system, and counts them in the manifest."""
        if not self.closed:
            self._guarded(self._drain, self._flush_file, self._save_manifest)

    def close(self, complete: bool = True) -> None:
        """Flushes, and marks the dataset as complete or leaves it unfinished."""
        if not self.closed:
            self._guarded(self._drain, self._end_file)
            self._shut()
            self.manifest.complete = complete
            self._save_manifest()

    def _guarded(self, *steps: Any) -> None:
        try:
            for step in steps:
                step()
        except BaseException as error:
            self._shut()  # Part of a record may be on disk, so nothing may follow it.
            if isinstance(error, tf.errors.OpError):
                raise OSError(f"{self.path}: left unfinished: {error.message}") from error
            raise

    def _shut(self) -> None:
        self.closed = True
        OPEN.pop(os.path.abspath(self.path), None)

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError(f"{self.path}: the writer is closed")

    def _drain(self) -> None:
        records, self._pending, self._pending_bytes = self._pending, [], 0
        while records:
            count = len(records)
            if self._shard_bytes:
                ends = np.cumsum(np.fromiter(map(len, records), np.int64, count) + framing.OVERHEAD)
                count = int(np.searchsorted(ends, self._shard_bytes - self._framed_bytes, "right"))
                if not count and self._framed_bytes:
                    self._end_file()
                    self._start_file()
                    continue
            head, records = records[: max(count, 1)], records[max(count, 1) :]
            data = framing.frame(head)
            self._framed_bytes += len(data)
            self._write(self._compressor.compress(data) if self._compressor else data)
            self.manifest.files[-1]["records"] += len(head)

    def _start_file(self) -> None:
        self._file_path = self.manifest.file_path(self.path, len(self.manifest.files))
        _refuse_if_present(self._file_path)
        self.manifest.files.append({"records": 0, "bytes": 0})
        self._save_manifest()
        files.write_atomically(self._file_path + spec_file.SUFFIX, self._spec_content)
        self._file, self._framed_bytes = tf.io.gfile.GFile(self._file_path, "wb"), 0
        self._compressor = zlib.compressobj(1, wbits=31) if self.manifest.compression else None
        self._write(b"")  # Creates the file.

    def _write(self, data: bytes) -> None:
        self._file.write(data)
        self.manifest.files[-1]["bytes"] += len(data)

    def _flush_file(self, mode: int = zlib.Z_SYNC_FLUSH) -> None:
        if self._compressor:
            self._write(self._compressor.flush(mode))
        self._file.flush()

    def _end_file(self) -> None:
        self._flush_file(zlib.Z_FINISH)
        self._file.close()

    def _save_manifest(self) -> None:
        files.write_atomically(self.path + manifests.SUFFIX, self.manifest.encode())


def _existing(
    path: str, manifest: manifests.Manifest
) -> tuple[manifests.Manifest | None, list[str]]:
    """The manifest and the files of the dataset that is at `path` now."""
    if tf.io.gfile.isdir(path):
        raise IsADirectoryError(f"{path} is a folder; name a file in it, such as steps.tfrecord")
    try:
        old = manifests.read(path)
    except files.DamagedDataError:
        old = None
    data = [path, *(old.file_paths(path) if old and old.sharded else [])]
    if manifest.sharded and (first := manifest.file_path(path, 0)) not in data:
        _refuse_if_present(first)
    names = [name + suffix for name in data for suffix in ("", spec_file.SUFFIX)]
    return old, [name for name in (*names, path + manifests.SUFFIX) if tf.io.gfile.exists(name)]


def _refuse_if_present(shard: str) -> None:
    """A file with a shard's name that no manifest lists is someone else's, even for `overwrite`."""
    if tf.io.gfile.exists(shard):
        raise FileExistsError(
            f"{shard} exists and is not part of this dataset; choose another path"
        )
