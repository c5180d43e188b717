"""Joins the leaves' features into serialised examples."""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfa_ext.utils import nests
from tfa_ext.utils.records import wire
from tfa_ext.utils.records.values import Leaf

# From this many bytes per row on, a leaf is joined in directly: the copy into a matrix costs more.
_WIDE_PAYLOAD = 2048
# Below this many rows, laying out a batch takes longer than joining each row.
_FEW_ROWS = 4


class Serializer:
    """Checks and serialises values that `flatten` has taken apart."""

    def __init__(self, spec: Any, compress_image: bool, image_quality: int | None) -> None:
        self._layouts = layouts_for(spec, compress_image, image_quality)
        self._steps = [(x.leaf.one, x.payload, x.header) for x in self._layouts]
        self.leaves = [layout.leaf for layout in self._layouts]
        self.flatten = nests.flattener(spec)

    def one(self, values: Sequence[Any]) -> bytes:
        """One example."""
        pieces: list[bytes] = []
        for value, (check, payload, header) in zip(values, self._steps):  # noqa: B905
            data = payload(check(value))
            pieces += header(len(data)), data
        features = b"".join(pieces)
        return wire.field_header(1, len(features)) + features

    def columns(self, values: Sequence[Any]) -> list[Any]:
        """`[N, ...]` values, checked."""
        columns = [leaf.many(value) for leaf, value in zip(self.leaves, values, strict=True)]
        for leaf, column in zip(self.leaves, columns, strict=True):
            if len(column) != len(columns[0]):
                raise ValueError(
                    f"{leaf.place}: expected {len(columns[0])} rows, as in {self.leaves[0].place}, "
                    f"got {len(column)}"
                )
        return columns

    def many(self, columns: list[Any]) -> list[bytes]:
        """An example for each row of checked columns."""
        count = len(columns[0])
        if count < _FEW_ROWS:  # `...` keeps a scalar an array, which is checked quickly.
            return [
                self.one([c[row] if isinstance(c, list) else c[row, ...] for c in columns])
                for row in range(count)
            ]
        return _assemble(self._layouts, columns, count)


def layouts_for(spec: Any, compress_image: bool, quality: int | None) -> list[wire.Layout]:
    """The layout of each leaf, in `tf.nest.flatten` order."""
    if quality is not None and not (isinstance(quality, numbers.Integral) and 0 <= quality <= 100):
        raise ValueError(f"image_quality: expected a whole number from 0 to 100, got {quality!r}")
    leaves = [Leaf(path, leaf) for path, leaf in nests.leaves_by_path(spec).items()]
    if not leaves:
        raise ValueError("spec: expected at least one leaf, got none")
    return [wire.layout_for(leaf, compress_image, quality) for leaf in leaves]


def _assemble(layouts: list[wire.Layout], columns: list[Any], count: int) -> list[bytes]:
    """Joins each row's pieces. A piece is constant bytes, a matrix, or a list with one per row."""
    pieces: list[Any] = []
    size: Any = 0
    for layout, column in zip(layouts, columns, strict=True):
        payloads = layout.payloads(column)
        if isinstance(payloads, list):
            lengths = list(map(len, payloads))
            headers = list(map(layout.header, lengths))
            size = size + np.array(lengths) + np.array(list(map(len, headers)))
            pieces += headers, payloads
        else:
            header = layout.header(payloads.shape[1])
            size = size + len(header) + payloads.shape[1]
            pieces += header, list(payloads) if payloads.shape[1] >= _WIDE_PAYLOAD else payloads
    if isinstance(size, int):
        pieces.insert(0, wire.field_header(1, size))
    else:
        pieces.insert(0, list(map(wire.field_header, itertools.repeat(1), size.tolist())))
    merged: list[list[bytes]] = []
    for per_row, group in itertools.groupby(pieces, lambda piece: isinstance(piece, list)):
        run = list(group)
        merged += run if per_row else [_side_by_side(run, count)]
    return merged[0] if len(merged) == 1 else list(map(b"".join, zip(*merged, strict=True)))


def _side_by_side(pieces: list[Any], count: int) -> list[bytes]:
    """Fills a template of the constant bytes with the matrices' rows."""
    template = b"".join(p if isinstance(p, bytes) else bytes(p.shape[1]) for p in pieces)
    matrix = np.frombuffer(bytearray(template) * count, np.uint8).reshape(count, -1)
    offset = 0
    for piece in pieces:
        if isinstance(piece, bytes):
            offset += len(piece)
        elif width := piece.shape[1]:
            # As one opaque item per row, which NumPy copies faster than a few bytes at a time.
            matrix[:, offset : offset + width].view(f"V{width}")[:] = piece.view(f"V{width}")
            offset += width
    return matrix.view(f"V{offset}").ravel().tolist()
