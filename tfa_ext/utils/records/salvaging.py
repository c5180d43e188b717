"""Copies what is whole in a damaged or unfinished dataset to a new one."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from tfa_ext.utils.records import breaks, files, framing, spec_file, streams
from tfa_ext.utils.records.manifest import Manifest
from tfa_ext.utils.records.sink import Sink


@dataclasses.dataclass
class Salvage:
    """The number of records kept, and a line for each loss."""

    records: int = 0
    damage: list[str] = dataclasses.field(default_factory=list)


def salvage(source: Any, out: Any) -> Salvage:
    """Writes each dataset in `source` again, under its own name, in the folder `out`.

    Records on both sides of a gap are kept, and no window or episode joins them. `source` is left
    as it is.
    """
    found, report = streams.find_unchecked(source, skip_garbled_manifests=True), Salvage()
    names = [os.path.basename(stream.dataset) for stream in found]
    for index, (stream, name) in enumerate(zip(found, names, strict=True)):
        if stream.manifest and not stream.manifest.files:
            report.damage.append(f"{stream.dataset}: was never started")
            continue
        try:
            spec, num_envs = _any_spec(stream)
        except (FileNotFoundError, files.DamagedDataError):
            if len(found) == 1:
                raise
            report.damage.append(f"{stream.dataset}: left out, since no spec of it is readable")
            continue
        old = stream.manifest or Manifest(
            num_envs=num_envs,
            image_codec="jpeg" if streams.images_are_compressed([stream], spec) else None,
        )
        metadata = {**old.metadata, "salvaged_from": name}
        manifest = dataclasses.replace(
            old, complete=False, sharded=False, files=[], metadata=metadata
        )
        target = os.path.join(
            files.as_path(out), name if names.count(name) == 1 else f"{index}-{name}"
        )
        if tf.io.gfile.exists(target):
            raise FileExistsError(f"{target} exists; salvage into another folder")
        sink, to_mark = Sink(target, spec, manifest, None, overwrite=False), 0
        for path, block in _blocks_and_gaps(stream):
            if isinstance(block, framing.Damage):
                report.damage.append(f"{path}: {block.cause}")
                to_mark = manifest.num_envs
                continue
            sink.add([*map(breaks.mark, block[:to_mark]), *block[to_mark:]])
            report.records += len(block)
            to_mark = max(to_mark - len(block), 0)
        sink.close()
    return report


def _blocks_and_gaps(stream: streams.Stream) -> Iterator[tuple[str, list[bytes] | framing.Damage]]:
    for index, path in zip(stream.indices, stream.paths, strict=True):
        if not tf.io.gfile.exists(path):
            yield path, framing.Damage("the file is missing")
            continue
        count = 0
        for block in framing.read(path, streams.BLOCK_BYTES):
            count += len(block) if isinstance(block, list) else 0
            yield path, block
        if stream.manifest and count < (expected := stream.manifest.files[index]["records"]):
            yield path, framing.Damage(f"{expected - count} of {expected} records are lost")


def _any_spec(stream: streams.Stream) -> tuple[Any, int]:
    """Each shard has a copy, so one that is readable will do."""
    *others, last = (path + spec_file.SUFFIX for path in reversed(stream.paths))
    for path in others:
        try:
            return spec_file.parse(path)
        except (FileNotFoundError, files.DamagedDataError):
            continue
    return spec_file.parse(last)
