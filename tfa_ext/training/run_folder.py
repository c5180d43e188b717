"""The folder of a run. `docs/runs.md` gives the format."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import tensorflow as tf
from absl import logging

from tfa_ext.training import documents, hparams, locations, save_points
from tfa_ext.training.save_points import SavePoint

_SETTINGS, _RESULT, _LOCK = "settings.json", "result.json", ".lock"
_EVENTS_SUFFIX = ".tfa_ext"
# Settings that a resumed run may change.
_FREE = ("train/steps", "train/save_interval", "train/keep")


class RunFolder:
    """The folder of one training run."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = locations.local_folder(path)

    def is_run(self) -> bool:
        """Whether a run was started here."""
        return (self.path / _SETTINGS).is_file() and any(
            any(self.path.glob(pattern)) for pattern in (save_points.SAVES, "*.tfevents.*", _LOCK)
        )

    def check_unused(self, hint: str = "") -> None:
        """Raises FileExistsError if starting a run here would overwrite or mix with anything."""
        if self.path.is_file():
            raise FileExistsError(f"{self.path} is a file; a run needs a folder")
        for pattern in (_SETTINGS, _RESULT, save_points.SAVES, save_points.REPLAY, "*.tfevents.*"):
            for found in self.path.glob(pattern):
                raise FileExistsError(
                    f"{self.path} already holds a run ({found.name}); choose another folder{hint}"
                )

    @contextlib.contextmanager
    def claim(self, document: dict[str, Any], resume: bool) -> Iterator[None]:
        """Keeps other processes out. The folder is new, or holds a run with these settings."""
        self._check(document, resume)
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path):
            if not self._check(document, resume):
                self.write_settings(document)
            yield

    def write_settings(self, document: dict[str, Any]) -> None:
        """Stores the settings of a run that is about to go on."""
        (self.path / _RESULT).unlink(missing_ok=True)
        documents.write(self.path / _SETTINGS, document)

    def read_settings(self) -> dict[str, Any]:
        """The stored settings and specs."""
        if not (self.path / _SETTINGS).is_file():
            cause = f"it has no {_SETTINGS}" if self.path.exists() else "it does not exist"
            raise FileNotFoundError(f"{self.path} is not a run folder: {cause}")
        return documents.read(self.path / _SETTINGS)

    def write_result(self, result: dict[str, Any]) -> None:
        """Stores how the run ended."""
        documents.write(self.path / _RESULT, result)

    def read_result(self) -> dict[str, Any] | None:
        """How the run ended, or `None` if it was killed or is still going."""
        return documents.read(self.path / _RESULT) if (self.path / _RESULT).is_file() else None

    def saves(self) -> list[SavePoint]:
        """The whole save points, oldest first. A damaged one gets a warning."""
        whole = []
        for point in save_points.find(self.path):
            try:
                _ = point.state
                whole.append(point)
            except ValueError as error:
                if point.path.exists():  # Or else a run that is going has just dropped it.
                    logging.log_first_n(logging.WARNING, "skipping a save point: %s", 3, error)
        return whole

    def save_point(self, which: str | int = "last") -> SavePoint:
        """The `"last"` whole one, the `"best"` one, or that at a number of steps."""
        # Verifying reads every file, so the other save points are left alone if possible.
        matches = [p for p in save_points.find(self.path) if str(which) in ("last", str(p.steps))]
        if matches and matches[-1].is_whole():
            return matches[-1]
        saves = self.saves()
        if not saves:
            self._refuse_damage(allowed=0)
            raise FileNotFoundError(f"{self.path} has no save point yet")
        named = {str(point.steps): point for point in saves}
        found = save_points.best(saves) if which == "best" else named.get(str(which))
        if which != "last" and found is None:
            raise ValueError(f"save: expected last, best or one of {', '.join(named)}, got {which}")
        return found or saves[-1]

    def resumable_saves(self) -> list[SavePoint]:
        """The whole save points, but for any that was made after an error."""
        return [point for point in self.saves() if "trainer" in point.state]

    def resume_point(self) -> SavePoint | None:
        """The newest save point that training can go on from.

        Those after it will be replaced, so at most one of them may have whole weights.
        """
        points = self.resumable_saves()
        if not points:
            self._refuse_damage(allowed=1)
            return None
        for point in points[:-3:-1]:
            try:
                point.check_replay()
                return point
            except ValueError as error:
                fault = error
        raise ValueError(f"{self.path} cannot go on without its replay buffer: {fault}")

    def _refuse_damage(self, allowed: int) -> None:
        points = save_points.find(self.path)
        if len(points) > allowed:
            for point in reversed(points):
                _ = point.state

    def open_events(self, sizes: Mapping[str, int]) -> Any:
        """A summary writer that goes on from the event files as they were at these sizes."""
        for name, size in self.event_sizes().items():
            if name not in sizes:
                (self.path / name).unlink()
            elif size > sizes[name]:
                os.truncate(self.path / name, sizes[name])
        # Each write is a whole step's report, so none is held back from TensorBoard.
        return tf.summary.create_file_writer(
            str(self.path), max_queue=0, filename_suffix=_EVENTS_SUFFIX
        )

    def event_sizes(self) -> dict[str, int]:
        """The size of each event file that training wrote."""
        return {p.name: p.stat().st_size for p in self.path.glob(f"*.tfevents.*{_EVENTS_SUFFIX}")}

    def _check(self, document: dict[str, Any], resume: bool) -> bool:
        """Whether there is a run to go on with."""
        if not (resume and self.is_run()):
            self.check_unused("" if resume else ", or pass resume=True")
            return False
        stored = self.read_settings()
        if ("evolve" in stored.get("settings", {})) != ("evolve" in document["settings"]):
            raise FileExistsError(
                f"{self.path} holds a run of another command; choose another folder"
            )
        check_same_settings(self.path, stored.get("settings"), document["settings"])
        if stored.get("specs") != document["specs"]:
            raise ValueError(f"{self.path} holds a run with other observation or action specs")
        return True


def check_same_settings(folder: Any, stored: Any, given: Any) -> None:
    """Raises ValueError, naming them, if settings differ that a resume may not change."""
    old, new = (dict(hparams.flatten(documents.as_stored(s), exact=True)) for s in (stored, given))
    changes = [
        f"{key} was {old.get(key)!r:.200}, not {new.get(key)!r:.200}"
        for key in old | new
        if old.get(key) != new.get(key) and key not in _FREE
    ]
    if changes:
        raise ValueError(
            f"{folder} was started with other settings ({'; '.join(changes)}); "
            "repeat them to resume it, or choose another folder"
        )


@contextlib.contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Holds the folder's lock, which the system gives up if the process dies."""
    try:
        lock = filelock.FileLock(folder / _LOCK).acquire(timeout=0)
    except filelock.Timeout:
        raise BlockingIOError(f"{folder} is in use by another process") from None
    with lock:
        yield
