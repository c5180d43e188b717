"""Nests of arrays as `tf.train.Example`s, in the wire format of stock's module of this name."""

import itertools
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfa_ext.utils import autograph, nests
from tfa_ext.utils.records import wire
from tfa_ext.utils.records.values import Leaf

# From this many bytes per row on, a leaf is joined in directly: the copy into a matrix costs more.
_WIDE_PAYLOAD = 2048


def get_example_encoder(
    spec: Any, compress_image: bool = False, image_quality: int | None = None
) -> Callable[[Any], Any]:
    """A function from a nest of values to a `tf.train.Example`.

    `compress_image` stores uint8 leaves of rank 3 as PNG, or as JPEG given an `image_quality`.
    """
    serialize, parse = (
        get_example_serializer(spec, compress_image, image_quality),
        tf.train.Example.FromString,
    )
    return lambda value: parse(serialize(value))


def get_example_serializer(
    spec: Any, compress_image: bool = False, image_quality: int | None = None
) -> Callable[[Any], bytes]:
    """As `get_example_encoder`, but to bytes, which are the same in every process."""
    layouts, flatten = _layouts(spec, compress_image, image_quality), nests.flattener(spec)
    steps = [(layout.leaf.one, layout.payload, layout.header) for layout in layouts]

    def serialize(value: Any) -> bytes:
        pieces: list[bytes] = []
        for item, (check, payload, header) in zip(flatten(value), steps):  # noqa: B905
            data = payload(check(item))
            pieces += header(len(data)), data
        features = b"".join(pieces)
        return wire.field_header(1, len(features)) + features

    return serialize


def get_batch_serializer(
    spec: Any, compress_image: bool = False, image_quality: int | None = None
) -> Callable[[Any], list[bytes]]:
    """A function from a nest of `[N, ...]` values to the N examples' bytes.

    A leaf of varying length takes a `RaggedTensor` or a list of arrays.
    """
    layouts, flatten = _layouts(spec, compress_image, image_quality), nests.flattener(spec)

    def serialize(values: Any) -> list[bytes]:
        columns = [layout.leaf.many(v) for layout, v in zip(layouts, flatten(values), strict=True)]
        count = len(columns[0])
        for layout, column in zip(layouts, columns, strict=True):
            if len(column) != count:
                raise ValueError(
                    f"{layout.leaf.place}: expected {count} rows, as in {layouts[0].leaf.place}, "
                    f"got {len(column)}"
                )
        return _assemble(layouts, columns, count) if count else []

    return serialize


def get_example_decoder(
    example_spec: Any, batched: bool = False, compress_image: bool = False
) -> Callable[[Any], Any]:
    """A function from one example's bytes, or a vector of them, to a nest of tensors.

    In a batch, a leaf of varying length is a `RaggedTensor`.
    """
    layouts = _layouts(example_spec, compress_image, None)
    features = {x.leaf.path: x.feature() for x in layouts if x.leaf.inner_size}

    def decode_leaves(serialized: tf.Tensor) -> list[Any]:
        records = serialized if batched else serialized[None]
        parsed = tf.io.parse_example(records, features) if features else {}
        leaves = []
        for layout in layouts:
            leaf = layout.leaf
            if leaf.inner_size:
                batch = layout.decode(parsed[leaf.path])
            else:
                batch = tf.zeros([tf.shape(records)[0], *leaf.shape], leaf.dtype)
            if not batched:
                batch = batch.values if leaf.varies else tf.squeeze(batch, 0)
            leaves.append(batch)
        return leaves

    signature = tf.TensorSpec([None] * batched, tf.string)
    compiled = tf.function(decode_leaves, input_signature=[signature], autograph=False)

    @autograph.as_is
    def decode(serialized: Any) -> Any:
        serialized = tf.convert_to_tensor(serialized, tf.string)
        if not signature.shape.is_compatible_with(serialized.shape):
            raise ValueError(
                f"batched={batched}: expected records of shape {signature.shape}, "
                f"got {serialized.shape}"
            )
        # Inside a graph the ops are added in place, which keeps a static batch size.
        leaves = (compiled if tf.executing_eagerly() else decode_leaves)(serialized)
        return tf.nest.pack_sequence_as(example_spec, leaves)

    return decode


def _layouts(spec: Any, compress_image: bool, quality: int | None) -> list[wire.Layout]:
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
