"""The TFRecord container: each record lies between its checked length and its checksum.

TensorFlow's own reader cannot say where a file is damaged, nor go on past that point, and its
writer takes one record per call.
"""

import functools
import gzip
import re
import struct
import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import google_crc32c
import numpy as np
import tensorflow as tf

HEADER, OVERHEAD = 12, 16
MAX_RECORD_BYTES = 2**31 - 1  # Protobuf's limit.

_MASK = np.uint32(0xA282EAD8)
_SHORT_RECORD = 512  # Up to here, a call for each record costs more than copying it.
_LENGTH = struct.Struct("<Q")
# No length reaches 2**32, so a header has four zero bytes after its first four.
_HEADER_CANDIDATE = re.compile(b"(?=....\0\0\0\0....)", re.DOTALL)


class Damage(NamedTuple):
    """Stands in a stream of records where some were lost."""

    cause: str


def frame(records: list[bytes]) -> bytes:
    """The records as they lie in a file."""
    pieces: list[Any] = [None] * (3 * len(records))
    pieces[0::3] = map(_header, map(len, records))
    pieces[1::3] = records
    pieces[2::3] = _checksums(records).view("V4").tolist()
    return b"".join(pieces)


def read(path: str, block_bytes: int) -> Iterator[list[bytes] | Damage]:
    """A plain or GZIP file's verified records, a block at a time, and `Damage` for each gap."""
    data, offset, lost, failure = b"", 0, False, None
    blocks = _blocks(path, block_bytes)
    for block in blocks:
        if isinstance(block, Damage):
            failure = block
            break
        parts = [data, block]
        if (
            not lost and len(data) >= HEADER
        ):  # Gather a long record without copying it over and over.
            missing = _LENGTH.unpack_from(data)[0] + OVERHEAD - len(data) - len(block)
            while missing > 0 and isinstance(more := next(blocks, None), bytes):
                parts.append(more)
                missing -= len(more)
        data, start = b"".join(parts), 0
        while len(data) - start >= HEADER:
            if lost or not _is_header(data, start):
                if not lost:
                    yield Damage(f"bad record header at byte {offset + start}")
                start, lost = _next_header(data, start)
                if lost:
                    break
            records, checksums, end = _split(data, start)
            if not records:
                break
            yield from _verified(records, checksums, offset + start)
            start = end
        data, offset = data[start:], offset + start
    if failure or (data and not lost):
        yield failure or Damage(f"cut inside the record at byte {offset}")


def _blocks(path: str, size: int) -> Iterator[bytes | Damage]:
    with tf.io.gfile.GFile(path, "rb") as file:
        start = file.read(HEADER)
        file.seek(0)
        if not start.startswith(b"\x1f\x8b") or _is_header(start, 0):
            yield from iter(functools.partial(file.read, size), b"")
            return
        # In small reads, because one that fails takes what it had decompressed with it.
        stream, block = gzip.GzipFile(fileobj=file, mode="rb"), bytearray()
        try:
            while piece := stream.read1(size):
                block += piece
                if len(block) >= size:
                    yield bytes(block)
                    block.clear()
            yield bytes(block)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            yield bytes(block)
            yield Damage(f"bad GZIP stream ({error})")


def _split(data: bytes, start: int) -> tuple[list[bytes], np.ndarray | None, int]:
    """The whole records from a good header on, any checksums left to check, and where they end."""
    (length,) = _LENGTH.unpack_from(data, start)
    count = (len(data) - start) // (length + OVERHEAD)
    if length and count > 1 and data.startswith(_header(length), start + length + OVERHEAD):
        layout = np.dtype(
            [("length", "<u8"), ("check", "<u4"), ("data", f"V{length}"), ("crc", "<u4")]
        )
        rows = np.frombuffer(data, layout, count, start)
        if (rows["length"] == length).all() and (rows["check"] == rows["check"][0]).all():
            unchecked = None if _all_intact(rows) else rows["crc"]
            return rows["data"].tolist(), unchecked, start + rows.nbytes
    records, checksums, size = [], [], len(data)
    while start + HEADER <= size:
        (length,) = _LENGTH.unpack_from(data, start)
        end = start + HEADER + length
        if end + 4 > size or not data.startswith(_header(length), start):
            break
        records.append(data[start + HEADER : end])
        checksums.append(data[end : end + 4])
        start = end + 4
    return records, np.frombuffer(b"".join(checksums), "<u4"), start


def _all_intact(rows: np.ndarray) -> bool:
    """Checks many short records of one length in one pass.

    A record followed by its plain CRC leaves a running CRC in a state that does not depend on its
    content. So intact rows have the CRC of as many blank ones.
    """
    length = rows.dtype["data"].itemsize
    if length > _SHORT_RECORD:
        return False
    plain, rotated = rows.view(np.uint8).copy().view(rows.dtype), rows["crc"] - _MASK
    plain["crc"] = (rotated << np.uint32(15)) | (rotated >> np.uint32(17))
    return google_crc32c.value(plain.tobytes()) == _blank_crc(length, len(rows))


@functools.lru_cache(maxsize=64)
def _blank_crc(length: int, count: int) -> int:
    crc = google_crc32c.value(bytes(length)).to_bytes(4, "little")
    return google_crc32c.value((_header(length) + bytes(length) + crc) * count)


def _verified(
    records: list[bytes], stored: np.ndarray | None, offset: int
) -> Iterator[list[bytes] | Damage]:
    first = 0
    for bad in [] if stored is None else np.flatnonzero(_checksums(records) != stored).tolist():
        good = records[first:bad]
        offset += sum(map(len, good)) + OVERHEAD * len(good)
        if good:
            yield good
        yield Damage(f"wrong checksum in the record at byte {offset}")
        offset, first = offset + len(records[bad]) + OVERHEAD, bad + 1
    if first < len(records):
        yield records[first:] if first else records


def _next_header(data: bytes, start: int) -> tuple[int, bool]:
    """Where to go on from, and whether the search must continue in the next block."""
    for match in _HEADER_CANDIDATE.finditer(data, start):
        if _is_header(data, match.start()):
            return match.start(), False
    return len(data) - HEADER + 1, True


def _is_header(data: bytes, start: int) -> bool:
    if len(data) - start < HEADER:
        return False
    (length,) = _LENGTH.unpack_from(data, start)
    return length <= MAX_RECORD_BYTES and data.startswith(_header(length), start)


@functools.lru_cache(maxsize=1 << 14)
def _header(length: int) -> bytes:
    packed = _LENGTH.pack(length)
    return packed + _checksums([packed]).tobytes()


def _checksums(records: list[bytes]) -> np.ndarray:
    """CRC-32C, masked as the format asks."""
    crc = np.fromiter(map(google_crc32c.value, records), np.uint32, len(records))
    return ((crc >> np.uint32(15)) | (crc << np.uint32(17))) + _MASK
