"""Regroups serialised records, before they are parsed, as NumPy arrays of `bytes` objects."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from tf_agents.trajectories.time_step import StepType

from tfa_ext.utils import nests
from tfa_ext.utils.example_encoding import get_example_decoder
from tfa_ext.utils.records import breaks

Blocks = Iterable[list[bytes]]
Chunks = Iterable[np.ndarray]

_CHUNK_RECORDS = 1 << 14


def as_array(items: list[Any]) -> np.ndarray:
    """A vector of the items themselves; `np.array` would strip trailing zero bytes."""
    return np.fromiter(items, object, len(items))


def windows(blocks: Blocks, stride: int, length: int | None) -> Iterator[np.ndarray]:
    """Every run of `length` records of one environment that spans no break, as `[N, length]`.

    Without a length, the records as `[N]`.
    """
    if length is None or length == 1:
        yield from (as_array(block)[:, None] if length else as_array(block) for block in blocks)
        return
    records, broken = as_array([]), np.zeros(0, bool)
    span, step = stride * (length - 1), max(1, _CHUNK_RECORDS // length)
    for block in blocks:
        records = np.concatenate([records[-span:], as_array(block)])
        broken = np.concatenate([broken[-span:], breaks.find(block)])
        for first in range(0, len(records) - span, step):
            starts = np.arange(first, min(first + step, len(records) - span))
            members = starts[:, None] + stride * np.arange(length)
            yield records[members[~broken[members[:, 1:]].any(1)]]


def step_type_path(spec: Any) -> str | None:
    """The first leaf named `step_type`, as in a `Trajectory`, `TimeStep` or `Transition`."""
    paths = (path for path in nests.leaves_by_path(spec) if path.split("/")[-1] == "step_type")
    return min(paths, key=lambda path: (path.count("/"), "next" in path), default=None)


def episode_starts(spec: Any) -> Callable[[list[bytes]], np.ndarray]:
    """A function that tells which records start an episode: FIRST steps, and breaks."""
    path = step_type_path(spec)
    if path is None:
        return breaks.find
    decode = get_example_decoder({path: nests.leaves_by_path(spec)[path]}, batched=True)
    return lambda block: breaks.find(block) | (decode(block)[path].numpy() == StepType.FIRST)


def episodes(
    blocks: Blocks, stride: int, starts: Callable[[list[bytes]], np.ndarray]
) -> Iterator[list[bytes]]:
    """Each environment's records, cut at every start. Unfinished episodes come last."""
    running: list[list[bytes]] = [[] for _ in range(stride)]
    turns = itertools.cycle(running)
    for block in blocks:
        for record, is_start, episode in zip(block, starts(block).tolist(), turns, strict=False):
            if is_start and episode:
                yield episode[:]
                episode.clear()
            episode.append(record)
    yield from filter(None, running)


def joined(episodes: Iterable[list[bytes]]) -> Iterator[list[bytes]]:
    """Episodes as the blocks of one environment, with a break before each."""
    block: list[bytes] = []
    size = 0
    for first, *rest in episodes:
        block += [breaks.mark(first), *rest]
        size += len(first) * (1 + len(rest))
        if size >= 1 << 20:
            yield block
            block, size = [], 0
    if block:
        yield block


def interleave(sources: Iterable[Chunks], width: int) -> Iterator[np.ndarray]:
    """One item from each of `width` sources in turn, the order in which stock reads files."""
    waiting = (iter(source) for source in sources)
    active: list[Any] = [[source, ()] for source in itertools.islice(waiting, width)]
    while active:
        for slot in active:
            while slot[0] is not None and not len(slot[1]):
                slot[1] = next(slot[0], None)
                if slot[1] is None:
                    slot[:] = next(waiting, None), ()
        active = [slot for slot in active if slot[0] is not None]
        if active:
            count = min(len(chunk) for _, chunk in active)
            mixed = np.stack([chunk[:count] for _, chunk in active], 1)
            for slot in active:
                slot[1] = slot[1][count:]
            yield mixed.reshape(-1, *mixed.shape[2:])


def shuffle(chunks: Chunks, pool_bytes: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Fills a pool, then lets out a random quarter at a time. What fits is shuffled perfectly."""
    pool: list[np.ndarray] = []
    size = 0
    for chunk in chunks:
        pool.append(chunk)
        size += _memory(chunk)
        if size > pool_bytes:
            items = np.concatenate(pool)
            items = items[rng.permutation(len(items))]
            cut = -(-len(items) // 4)
            pool, size = [items[cut:]], size * (len(items) - cut) // len(items)
            yield items[:cut]
    if pool:
        items = np.concatenate(pool)
        yield items[rng.permutation(len(items))]


def pieces(chunks: Chunks) -> Iterator[np.ndarray]:
    """The chunks, cut down to about two megabytes."""
    for chunk in chunks:
        step = max(1, (2 << 20) * len(chunk) // max(1, _memory(chunk)))
        yield from (chunk[first : first + step] for first in range(0, len(chunk), step))


def one_by_one(chunks: Chunks) -> Iterator[np.ndarray]:
    """Each episode in the chunks as an array of its records."""
    return map(as_array, itertools.chain.from_iterable(chunks))


def batches(chunks: Chunks, size: int, drop_remainder: bool) -> Iterator[np.ndarray]:
    """`[K, size, ...]` groups of whole batches, and then any shorter one."""
    held: list[np.ndarray] = []
    count = 0
    for chunk in chunks:
        held.append(chunk)
        count += len(chunk)
        if count >= size:
            items = np.concatenate(held)
            whole = items[: count - count % size].reshape(-1, size, *items.shape[1:])
            yield from pieces([whole])
            held, count = [items[count - count % size :]], count % size
    if count and not drop_remainder:
        yield np.concatenate(held)[None]


def _memory(chunk: np.ndarray) -> int:
    """An estimate from a few items, each a record or an episode's list of them."""
    sample = chunk.flat[:: max(1, chunk.size // 16)]
    records = [record for item in sample for record in (item if isinstance(item, list) else [item])]
    return (sum(map(len, records)) + 48 * len(records)) * chunk.size // max(1, len(sample))
