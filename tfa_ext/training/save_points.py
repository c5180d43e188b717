"""The save points of a run. `docs/runs.md` gives the format."""

import dataclasses
import functools
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import tensorflow as tf

from tfa_ext.training import documents

SAVES, REPLAY = "saves", "replay"
_STATE, _VARIABLES, _CHECKSUMS = "state.json", "variables", "checksums.json"
_NAME = re.compile(r"(\d+)-step-(\d+)")
_SEGMENT = re.compile(r"(\d+)-(\d+)-(\d+)\.npz")


@dataclasses.dataclass(frozen=True, order=True)
class SavePoint:
    """One folder under `saves/`. Reading it verifies its checksums, and raises ValueError."""

    number: int
    steps: int
    path: Path

    @functools.cached_property
    def checksums(self) -> dict[str, int]:
        """Of each of its own files."""
        try:
            expected = documents.read(self.path / _CHECKSUMS).get("files")
            found = {p.name: _checksum(p) for p in self.path.iterdir() if _is_content(p.name)}
        except OSError as error:
            raise ValueError(f"{self.path}: damaged: {error}") from error
        if found != expected:
            raise ValueError(f"{self.path}: damaged: a file is missing or has changed")
        return found

    @functools.cached_property
    def state(self) -> dict[str, Any]:
        """The counters, the evaluation, and what a resume needs besides variables."""
        _ = self.checksums
        return documents.read(self.path / _STATE)

    def is_whole(self) -> bool:
        """Whether it can be read."""
        return bool(_state_of(self))

    def restore(self, agent: Any, **others: Any) -> None:
        """Sets every variable of `agent`, and of any other objects that were saved with it."""
        # TensorFlow reads a checkpoint's path as a pattern, so `run [1]` would not be found. The
        # copy lives as long as the agent, whose optimisers read their state on first use.
        copy = tempfile.mkdtemp()
        weakref.finalize(agent, shutil.rmtree, copy, ignore_errors=True)
        for name in self.checksums:
            shutil.copyfile(self.path / name, Path(copy, name))
        try:
            status = tf.train.Checkpoint(agent=agent, **others).read(str(Path(copy, _VARIABLES)))
            status.expect_partial().assert_existing_objects_matched()
        except (tf.errors.OpError, AssertionError, ValueError, RuntimeError, IndexError) as error:
            raise ValueError(f"{self.path}: made for another agent: {error}") from error

    def check_replay(self) -> None:
        """Raises ValueError unless the replay buffer's files are whole."""
        for path, expected in self._segments():
            if not path.is_file() or _checksum(path) != expected:
                raise ValueError(f"{path}: missing or damaged")

    def replay_segments(self) -> Iterator[tuple[int, list[np.ndarray]]]:
        """Each stored stretch of the replay buffer, oldest first, with its first slot."""
        for path, _ in self._segments():
            with np.load(path, allow_pickle=False) as arrays:
                yield _span(path.name)[0], list(arrays.values())

    def _segments(self) -> list[tuple[Path, int]]:
        folder = self.path.parent.parent / REPLAY
        return [(folder / Path(name).name, crc) for name, crc in self.state["replay"].items()]


def find(run: Path) -> list[SavePoint]:
    """The run's save points, oldest first, damaged or not."""
    names = ((_NAME.fullmatch(path.name), path) for path in (run / SAVES).glob("*"))
    return sorted(SavePoint(int(name[1]), int(name[2]), path) for name, path in names if name)


def best(points: list[SavePoint]) -> SavePoint | None:
    """The whole one with the highest evaluation; of equals, the newest."""
    scored = [(score, p) for p in points if (score := _state_of(p).get("eval_return")) is not None]
    return max(scored)[1] if scored else None


class SaveWriter:
    """Adds save points after `base`, and keeps the newest `keep` and the best."""

    def __init__(self, run: Path, keep: int, base: SavePoint | None) -> None:
        self._run, self._keep = run, keep
        self._segments: dict[str, int] = dict(base.state["replay"]) if base else {}
        self._points = [point for point in find(run) if base and point <= base]
        self._prune()

    def write(
        self, checkpoint: tf.train.Checkpoint, state: Mapping[str, Any], replay: Any = None
    ) -> None:
        """The save point appears whole or not at all. Only the buffer's new steps are written."""
        number = self._points[-1].number + 1 if self._points else 1
        path = self._run / SAVES / f"{number}-step-{state['steps']}"
        partial = path.with_name(f".{path.name}")
        try:
            partial.mkdir(parents=True, exist_ok=True)
            segments = {} if replay is None else self._write_replay(replay, number)
            checkpoint.write(str(partial / _VARIABLES))
            documents.write(partial / _STATE, {**state, "replay": segments})
            for file in partial.iterdir():
                documents.sync(file)
            files = {file.name: _checksum(file) for file in partial.iterdir()}
            documents.write(partial / _CHECKSUMS, {"files": files})
            partial.rename(path)
        except (OSError, tf.errors.OpError) as error:
            self._prune()  # Gives the space back.
            cause = getattr(error, "message", error)
            raise OSError(f"{self._run}: cannot save, earlier saves are kept: {cause}") from error
        self._segments = segments
        self._points.append(SavePoint(number, state["steps"], path))
        self._prune()

    def _write_replay(self, replay: Any, number: int) -> dict[str, int]:
        saved = max((_span(name)[1] for name in self._segments), default=0)
        first, arrays = replay.export(saved)
        path = self._run / REPLAY / f"{number}-{first}-{first + len(arrays[0])}.npz"
        path.parent.mkdir(exist_ok=True)
        np.savez(path, *arrays)
        documents.sync(path)
        held = {n: crc for n, crc in self._segments.items() if _span(n)[1] > replay.oldest_slot}
        return {**held, path.name: _checksum(path)}

    def _prune(self) -> None:
        newest, top = self._points[-self._keep :], best(self._points)
        # A save after an error cannot be resumed from, so it never pushes out one that can.
        resumable = [p for p in self._points if "trainer" in _state_of(p)][-self._keep :]
        self._points = [p for p in self._points if p in newest or p in resumable or p == top]
        for path in sorted((self._run / SAVES).glob("*")):
            if _NAME.fullmatch(path.name.lstrip(".")) and all(p.path != path for p in self._points):
                shutil.rmtree(path.rename(path.with_name("." + path.name.lstrip("."))))
        needed = {name for point in resumable for name in point.state["replay"]}
        for path in (self._run / REPLAY).glob("*"):
            if _SEGMENT.fullmatch(path.name) and path.name not in needed:
                path.unlink()


def _state_of(point: SavePoint) -> dict[str, Any]:
    try:
        return point.state
    except ValueError:
        return {}


def _is_content(name: str) -> bool:
    """File browsers leave files of their own."""
    return name == _STATE or name.startswith(f"{_VARIABLES}.")


def _span(name: str) -> tuple[int, int]:
    _, first, end = name.removesuffix(".npz").split("-")
    return int(first), int(end)


def _checksum(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            crc = google_crc32c.extend(crc, block)
    return crc
