"""Reads the paths that a user gives."""

import os
from pathlib import Path


def local_folder(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Raises ValueError for a URL, which `Path` would take as a local name."""
    if "://" in os.fspath(path):
        raise ValueError(f"{path}: expected a folder on this machine, got a URL")
    return Path(path).expanduser()
