"""A folder of shards that reads as unfinished until the last one is written."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfa_ext.training import run_folder
from tfa_ext.utils.records import files, spec_file
from tfa_ext.utils.records import manifest as manifests


@contextlib.contextmanager
def claim(folder: str, paths: list[str], plan: dict[str, Any]) -> Iterator[set[str]]:
    """Lists every shard as unfinished, and yields those that an earlier attempt finished."""
    if tf.io.gfile.exists(folder) and not tf.io.gfile.isdir(folder):
        raise FileExistsError(f"{folder} is a file; a dataset needs a folder")
    _existing(folder, paths, plan)
    tf.io.gfile.makedirs(folder)
    with contextlib.nullcontext() if "://" in folder else run_folder.exclusive(Path(folder)):
        found = _existing(folder, paths, plan)
        for path in paths:
            if path not in found:
                content = manifests.Manifest(metadata=plan).encode()
                files.write_atomically(path + manifests.SUFFIX, content)
        yield {path for path, manifest in found.items() if manifest.complete}


def count_records(paths: list[str]) -> int:
    """Of all the shards."""
    found = filter(None, map(manifests.read, paths))
    return sum(file["records"] for manifest in found for file in manifest.files)


def _existing(folder: str, paths: list[str], plan: dict[str, Any]) -> dict[str, manifests.Manifest]:
    """The manifests of an interrupted attempt at this plan. Any other data is refused."""
    names = tf.io.gfile.listdir(folder) if tf.io.gfile.exists(folder) else []
    present = {os.path.join(folder, name) for name in names}
    stems = {name.removesuffix(manifests.SUFFIX) for name in present if ".tfrecord" in name}
    found = {stem: manifest for stem in sorted(stems) if (manifest := manifests.read(stem))}
    ours = {file for path, manifest in found.items() for file in manifest.file_paths(path)}
    data = {
        name.removesuffix(spec_file.SUFFIX) for name in present if name.endswith(spec_file.SUFFIX)
    }
    data |= {
        name
        for path in paths
        for name in (path, path + manifests.SUFFIX)
        if name in present and path not in found
    }
    unfinished = [manifest for manifest in found.values() if not manifest.complete]
    if unfinished:
        run_folder.check_same_settings(folder, unfinished[0].metadata, plan)
    # A second dataset in the folder would be read as part of the first.
    if data - ours or (found and not unfinished) or set(found) - set(paths):
        raise FileExistsError(f"{folder} already holds a dataset; choose another folder")
    return found
