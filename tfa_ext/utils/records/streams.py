"""Finds the files that a path names, and reads them as checked streams of records."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import tensor_spec

from tfa_ext.utils import nests
from tfa_ext.utils.records import files, framing, sink, spec_file, wire
from tfa_ext.utils.records import manifest as manifests
from tfa_ext.utils.records.values import Leaf

BLOCK_BYTES = 1 << 20

_SIDECARS = (spec_file.SUFFIX, manifests.SUFFIX, files.PARTIAL)
_IMAGE_MAGIC = (b"\xff\xd8\xff", b"\x89PNG")
_REMEDY = "`tfa-ext salvage` copies the whole records to a new dataset"


@dataclasses.dataclass
class Stream:
    """Records in the order written: a stock file, or consecutive shards of one of our datasets."""

    dataset: str
    manifest: manifests.Manifest | None
    indices: list[int]

    @property
    def paths(self) -> list[str]:
        """The data files."""
        if self.manifest is None:
            return [self.dataset]
        return [self.manifest.file_path(self.dataset, index) for index in self.indices]

    @property
    def num_envs(self) -> int:
        """The distance from a record to the next one of the same environment."""
        return self.manifest.num_envs if self.manifest else 1

    def check(self) -> None:
        """Raises for the damage that shows without reading any record."""
        if self.manifest is None:
            return
        if not self.manifest.complete and os.path.abspath(self.dataset) not in sink.OPEN:
            raise _damaged(self.dataset, "unfinished: its writer is still running or never closed")
        for path, counts in zip(
            self.manifest.file_paths(self.dataset), self.manifest.files, strict=True
        ):
            if not tf.io.gfile.exists(path):
                raise _damaged(path, "the file is missing")
            size = tf.io.gfile.stat(path).length
            if self.manifest.complete and size != counts["bytes"]:
                raise _damaged(path, f"expected {counts['bytes']} bytes, got {size}")

    def blocks(self, block_bytes: int = BLOCK_BYTES) -> Iterator[list[bytes]]:
        """The verified records, a block at a time."""
        for index, path in zip(self.indices, self.paths, strict=True):
            expected = self.manifest.files[index]["records"] if self.manifest else None
            growing = self.manifest is not None and not self.manifest.complete
            count = 0
            for block in framing.read(path, block_bytes):
                if growing and count == expected:
                    break
                if isinstance(block, framing.Damage):
                    raise _damaged(path, block.cause)
                if growing:
                    block = block[: (expected or 0) - count]
                count += len(block)
                yield block
            if expected not in (None, count):
                raise _damaged(path, f"expected {expected} records, got {count}")


def find(source: Any) -> list[Stream]:
    """The streams in a file, a folder or a glob, or in a list of these. Each has passed `check`."""
    streams = find_unchecked(source)
    for stream in streams:
        stream.check()
    return streams


def find_unchecked(source: Any, skip_garbled_manifests: bool = False) -> list[Stream]:
    """As `find`, but a stream may be unfinished or lack files."""
    if tf.is_tensor(source):
        source = np.ravel(source).tolist()
    items = [source] if isinstance(source, (str, bytes, os.PathLike)) else list(source)
    if not items:
        raise ValueError("expected at least one dataset path, got none")
    streams: list[Stream] = []
    manifest_of = functools.cache(lambda path: manifests.read(path, skip_garbled_manifests))
    for path in (path for item in items for path in _expand(files.as_path(item), manifest_of)):
        if manifest := manifest_of(path):
            streams.append(Stream(path, manifest, list(range(len(manifest.files)))))
            continue
        dataset, index = manifests.split_shard(path)
        manifest = manifest_of(dataset)
        if (
            manifest
            and 0 <= index < len(manifest.files)
            and path == manifest.file_path(dataset, index)
        ):
            if streams and streams[-1].dataset == dataset and streams[-1].indices[-1] == index - 1:
                streams[-1].indices.append(index)
            else:
                streams.append(Stream(dataset, manifest, [index]))
        elif tf.io.gfile.exists(path):
            streams.append(Stream(path, None, [0]))
        else:
            raise FileNotFoundError(f"{path}: no such file, though its spec is there")
    return streams


def common_spec(streams: list[Stream]) -> Any:
    """The spec of the streams' `.spec` files, which must all agree."""
    first = None
    for stream in streams:
        path = stream.paths[0] + spec_file.SUFFIX
        spec, num_envs = spec_file.parse(path)
        if num_envs > 1 and stream.manifest is None:
            raise FileNotFoundError(
                f"{stream.dataset}: holds several environments, and the {manifests.SUFFIX} file "
                f"that lists its records is missing; {_REMEDY}"
            )
        if first is None:
            first = spec
            continue
        place = f"{path} differs from {streams[0].paths[0]}{spec_file.SUFFIX}"
        try:
            nests.check_same_leaves(first, spec, place)
        except ValueError as error:
            raise OSError(str(error)) from None  # The type that stock raises.
        for (name, old), new in zip(
            nests.leaves_by_path(first).items(), tf.nest.flatten(spec), strict=True
        ):
            for side in ("minimum", "maximum"):
                bounds = getattr(old, side, None), getattr(new, side, None)
                if not np.all(bounds[0] == bounds[1]):
                    raise OSError(
                        f"{place}: {name}: expected the {side} {bounds[0]}, got {bounds[1]}"
                    )
    return first


def images_are_compressed(streams: list[Stream], spec: Any, hint: bool = False) -> bool:
    """From the manifest, or for a stock file from its first record."""
    leaves = (Leaf(*item) for item in nests.leaves_by_path(tensor_spec.from_spec(spec)).items())
    image = next(filter(wire.is_image, leaves), None)
    if image is None:
        return False
    examples: dict[bool, str] = {}
    for stream in streams:
        if stream.manifest:
            examples[stream.manifest.image_codec is not None] = stream.dataset
        elif block := next(
            (b for b in framing.read(stream.dataset, BLOCK_BYTES) if isinstance(b, list)), None
        ):
            feature = tf.train.Example.FromString(block[0]).features.feature[image.path]
            data = b"".join(feature.bytes_list.value)
            could_be_raw = len(data) == image.inner_size
            examples[data.startswith(_IMAGE_MAGIC) and (hint or not could_be_raw)] = stream.dataset
    if len(examples) > 1:
        raise OSError(
            f"{image.place}: compressed in {examples[True]} but raw in {examples[False]}; "
            "load them separately"
        )
    return next(iter(examples), hint)


def _expand(path: str, manifest_of: Any) -> list[str]:
    if tf.io.gfile.isdir(path):
        names = {name for name in tf.io.gfile.listdir(path) if not name.startswith(".")}
        data = {
            name.removesuffix(spec_file.SUFFIX) for name in names if name.endswith(spec_file.SUFFIX)
        }
        data |= {
            name for name in names if ".tfrecord" in name.lower() and not name.endswith(_SIDECARS)
        }
        # A dataset with a manifest is named once, and whole, even if some of its files are gone.
        stems = (
            name.removesuffix(manifests.SUFFIX) for name in names if name.endswith(manifests.SUFFIX)
        )
        owners = {manifests.split_shard(name)[0] for name in data} | data
        for stem in [stem for stem in stems if stem in owners or ".tfrecord" in stem]:
            if manifest := manifest_of(os.path.join(path, stem)):
                data = data.difference(manifest.file_paths(stem)) | {stem}
        found = [os.path.join(path, name) for name in data]
    elif tf.io.gfile.exists(path) or tf.io.gfile.exists(path + manifests.SUFFIX):
        return [path.removesuffix(spec_file.SUFFIX).removesuffix(manifests.SUFFIX)]
    elif not re.search(r"[*?[]", path):
        raise FileNotFoundError(f"{path}: no such file or folder")
    else:
        matches = [match for match in tf.io.gfile.glob(path) if not match.endswith(_SIDECARS)]
        found = [name for match in matches for name in _expand(match, manifest_of)]
    if not found:
        raise FileNotFoundError(f"{path}: holds no dataset")
    return sorted(found, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _damaged(path: str, cause: str) -> files.DamagedDataError:
    return files.DamagedDataError(f"{path}: {cause}; {_REMEDY}")
