"""Small files beside a dataset, on any file system that `tf.io.gfile` knows."""

import os
from typing import Any

import tensorflow as tf

PARTIAL = ".partial"


class DamagedDataError(tf.errors.DataLossError):
    """A file does not hold what was written to it. The message names the file."""

    def __init__(self, message: str) -> None:
        super().__init__(None, None, message)

    def __reduce__(self) -> Any:
        return type(self), (self.message,)


def as_path(path: Any) -> str:
    """A `str` for gfile, with `~` expanded."""
    return os.path.expanduser(os.fsdecode(path.numpy() if tf.is_tensor(path) else path))


def write_atomically(path: str, content: bytes) -> None:
    """The file holds its old content or the new one, whenever the process dies."""
    with tf.io.gfile.GFile(path + PARTIAL, "wb") as file:
        file.write(content)
        file.flush()
    tf.io.gfile.rename(path + PARTIAL, path, overwrite=True)


def absolute(path: Any) -> str:
    """A path or URL that means the same from another folder."""
    name = as_path(path)
    return name if "://" in name else os.path.abspath(name)
