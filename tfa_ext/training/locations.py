"""Reads the paths that a user gives."""

import os
from pathlib import Path

from tfa_ext.utils.records import files


def local_folder(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Raises ValueError for a URL, which `Path` would take as a local name."""
    if "://" in os.fspath(path):
        raise ValueError(f"{path}: expected a folder on this machine, got a URL")
    return Path(path).expanduser()


def absolute(path: str | os.PathLike[str]) -> str:
    """A path or URL that means the same to a worker in another folder."""
    name = files.as_path(path)
    return name if "://" in name else os.path.abspath(name)
