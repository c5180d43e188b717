"""The JSON beside a dataset: its counts, its layout and how it was made."""

import dataclasses
import json
import os
import re
from typing import Any

import tensorflow as tf

from tfa_ext.utils.records import files

SUFFIX = ".json"
FORMAT = "tfa_ext.dataset"
VERSION = 1

_SHARD_NUMBER = re.compile(r"-(\d{5,})(?=\.[^./]*$|$)")


@dataclasses.dataclass
class Manifest:
    """`files` has the `records` and `bytes` of each file, as of the last flush."""

    complete: bool = False
    sharded: bool = False
    num_envs: int = 1
    compression: str | None = None
    image_codec: str | None = None
    image_quality: int | None = None
    files: list[dict[str, int]] = dataclasses.field(default_factory=list)
    metadata: dict[str, Any] = dataclasses.field(default_factory=dict)

    def file_path(self, path: str, index: int) -> str:
        """`data.tfrecord` itself, or `data-00002.tfrecord` if it is sharded."""
        stem, extension = os.path.splitext(path)
        return f"{stem}-{index:05d}{extension}" if self.sharded else path

    def file_paths(self, path: str) -> list[str]:
        """The data files of the dataset at `path`."""
        return [self.file_path(path, index) for index in range(len(self.files))]

    def encode(self) -> bytes:
        """The content of the JSON file."""
        document = {"format": FORMAT, "version": VERSION, **vars(self)}
        return json.dumps(document, indent=2, allow_nan=False).encode() + b"\n"


def read(path: str, skip_if_garbled: bool = False) -> Manifest | None:
    """The manifest of the dataset at `path`, or `None` if it has none, as stock's do not."""
    name = path + SUFFIX
    if not tf.io.gfile.exists(name):
        return None
    with tf.io.gfile.GFile(name, "rb") as file:
        content = file.read()
    try:
        document = json.loads(content)
        if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
            return None
        if (version := document.pop("version")) != VERSION:
            raise ValueError(f"expected version {VERSION}, got {version!r}; is tfa_ext up to date?")
        manifest = Manifest(**document)
        counts = [
            manifest.num_envs - 1,
            *(f[k] for f in manifest.files for k in ("records", "bytes")),
        ]
        if not all(type(count) is int and count >= 0 for count in counts):
            raise ValueError("its counts are not whole numbers")
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        if skip_if_garbled and isinstance(error, (json.JSONDecodeError, UnicodeError)):
            return None
        raise files.DamagedDataError(f"{name}: cannot be read: {error}") from error
    return manifest


def split_shard(path: str) -> tuple[str, int]:
    """The dataset that `path` would be a shard of, and its number there; -1 if it has none."""
    found = _SHARD_NUMBER.search(path)
    return (path[: found.start()] + path[found.end() :], int(found[1])) if found else (path, -1)
