"""The versioned JSON files of a run, and writes that survive a crash."""

import json
import os
from pathlib import Path
from typing import Any

from tfa_ext.training.hparams import storable

FORMAT = "tfa_ext.run"
VERSION = 1


def read(path: Path) -> dict[str, Any]:
    """The file's content, once its format and version are checked."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path}: not valid JSON: {error}") from error
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise ValueError(f"{path}: not part of a tfa_ext run")
    if (version := document.pop("version", None)) != VERSION:
        raise ValueError(
            f"{path}: expected format version {VERSION}, got {version!r}; "
            "a newer tfa_ext may have written it"
        )
    return document


def write(path: Path, content: dict[str, Any]) -> None:
    """The file holds its old content or the new one, whenever the process dies."""
    document = {"format": FORMAT, "version": VERSION, **content}
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(json.dumps(document, indent=2, default=storable) + "\n", encoding="utf-8")
    sync(partial)
    partial.replace(path)


def as_stored(content: Any) -> Any:
    """What reading it back would give."""
    return json.loads(json.dumps(content, default=storable))


def sync(path: Path) -> None:
    """Waits until the file is on the disk, so that a rename cannot get there before it."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
