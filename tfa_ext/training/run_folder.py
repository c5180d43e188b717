"""What a run stores on disk. `docs/training.md` gives the format."""

import json
import os
import shutil
import tempfile
import weakref
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfa_ext.training.hparams import storable

FORMAT = "tfa_ext.run"
VERSION = 1

_SETTINGS, _RESULT, _WEIGHTS = "settings.json", "result.json", "weights"


class RunFolder:
    """The folder of one training run."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if "://" in os.fspath(path):
            raise ValueError(f"{path}: expected a folder on this machine, got a URL")
        self.path = Path(path).expanduser()

    def check_unused(self) -> None:
        """Raises FileExistsError if starting a run here would overwrite or mix with anything."""
        if self.path.is_file():
            raise FileExistsError(f"{self.path} is a file; a run needs a folder")
        for pattern in (_SETTINGS, _RESULT, _WEIGHTS, "*.tfevents.*"):
            for found in self.path.glob(pattern):
                raise FileExistsError(
                    f"{self.path} already holds a run ({found.name}); choose another folder"
                )

    def create(self, settings: dict[str, Any]) -> None:
        """Claims the folder and stores the settings."""
        self.check_unused()
        self.path.mkdir(parents=True, exist_ok=True)
        (self.path / _SETTINGS).touch(exist_ok=False)  # Of two racing processes, one fails here.
        self._write_json(_SETTINGS, settings)

    def is_run(self) -> bool:
        """Whether a run was started here."""
        return (self.path / _WEIGHTS).is_dir() or any(self.path.glob("*.tfevents.*"))

    def read_settings(self) -> dict[str, Any]:
        """The stored settings, once their format and version are checked."""
        return self._read_json(_SETTINGS, "is not a run folder")

    def read_result(self) -> dict[str, Any]:
        """How the run ended."""
        return self._read_json(_RESULT, "has not ended")

    def _read_json(self, name: str, if_missing: str) -> dict[str, Any]:
        path = self.path / name
        if not path.is_file():
            raise FileNotFoundError(f"{self.path} {if_missing}: it has no {name}")
        try:
            document = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{path}: not valid JSON: {error}") from error
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError(f"{path}: not part of a tfa_ext run")
        if document.get("version") != VERSION:
            raise ValueError(
                f"{path}: expected format version {VERSION}, got {document.get('version')!r}; "
                "a newer tfa_ext may have written it"
            )
        return document

    def save(self, agent: Any, result: dict[str, Any]) -> None:
        """Stores the agent's variables, then the result. Each appears whole or not at all."""
        partial = self.path / f".{_WEIGHTS}.partial"
        tf.train.Checkpoint(agent=agent).write(str(partial / "agent"))
        partial.rename(self.path / _WEIGHTS)
        self._write_json(_RESULT, result)

    def restore(self, agent: Any) -> None:
        """Sets every variable of `agent` from the stored weights."""
        weights = self.path / _WEIGHTS
        if not weights.is_dir():
            raise FileNotFoundError(f"{self.path} has no weights: the run has not ended")
        # TensorFlow reads a checkpoint's path as a pattern, so `run [1]` would not be found. The
        # copy lives as long as the agent, whose optimisers read their state on first use.
        copy = tempfile.mkdtemp()
        weakref.finalize(agent, shutil.rmtree, copy, ignore_errors=True)
        for file in weights.iterdir():
            shutil.copyfile(file, Path(copy, file.name))
        try:
            status = tf.train.Checkpoint(agent=agent).read(str(Path(copy, "agent")))
            status.expect_partial().assert_existing_objects_matched()
        except (tf.errors.OpError, AssertionError, ValueError, RuntimeError, IndexError) as error:
            raise ValueError(f"{weights}: damaged, or made for another agent: {error}") from error

    def _write_json(self, name: str, content: dict[str, Any]) -> None:
        text = json.dumps(
            {"format": FORMAT, "version": VERSION, **content}, indent=2, default=storable
        )
        partial = self.path / f".{name}.partial"
        partial.write_text(text + "\n", encoding="utf-8")
        partial.replace(self.path / name)
