"""How each dtype lies in a `tf.train.Example`: one class per layout, for writing and reading.

The protobuf framing is written here because it is constant for most leaves, so a batch can be laid
out by NumPy, and because protobuf's own order of map keys differs between processes.
"""

import functools
import io
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from tfa_ext.utils.records.values import Leaf

_BYTES_LIST, _FLOAT_LIST, _INT64_LIST = 1, 2, 3  # Fields of tf.train.Feature.

# A row's payloads: a uint8 matrix if they are equally long, else a list.
Payloads = np.ndarray | list[bytes]


@functools.lru_cache(maxsize=1 << 14)
def field_header(number: int, size: int) -> bytes:
    """What precedes the `size` bytes of a length-delimited protobuf field."""
    header = [number << 3 | 2]
    while size > 0x7F:
        header.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*header, size])


class Layout:
    """A leaf's feature: `header(len(payload)) + payload` is one entry of the example's map."""

    kind = _BYTES_LIST
    wire_dtype = tf.string
    payload_is_one_field = True  # Else it is the whole list message.

    def __init__(self, leaf: Leaf) -> None:
        self.leaf = leaf
        self.header = functools.lru_cache(maxsize=1 << 12)(self._header)

    def payload(self, value: Any) -> bytes:
        """The bytes of one checked value."""
        raise NotImplementedError

    def payloads(self, rows: Any) -> Payloads:
        """The bytes of each checked row."""
        return [self.payload(row) for row in rows]

    def feature(self) -> Any:
        """What `tf.io.parse_example` should look for."""
        if self.leaf.varies:
            return tf.io.RaggedFeature(self.wire_dtype, row_splits_dtype=tf.int64)
        return tf.io.FixedLenFeature(self.leaf.shape, self.wire_dtype)

    def decode(self, parsed: Any) -> Any:
        """A batch of values, from what `feature` found."""
        return self._ragged(parsed.values, parsed.row_lengths()) if self.leaf.varies else parsed

    def _ragged(self, values: tf.Tensor, sizes: tf.Tensor) -> tf.RaggedTensor:
        rows = tf.reshape(values, [-1, *self.leaf.inner_shape])
        return tf.RaggedTensor.from_row_lengths(rows, sizes // self.leaf.inner_size)

    def _header(self, size: int) -> bytes:
        has_field = self.payload_is_one_field and (size or self.kind == _BYTES_LIST)
        header = field_header(1, size) if has_field else b""
        header = field_header(self.kind, len(header) + size) + header
        key = self.leaf.path.encode()
        header = field_header(1, len(key)) + key + field_header(2, len(header) + size) + header
        return field_header(1, len(header) + size) + header


class _Memory(Layout):
    """The array's own bytes. TensorFlow ships for little-endian machines only."""

    def payload(self, value: Any) -> bytes:
        return value.tobytes()

    def payloads(self, rows: Any) -> Payloads:
        if isinstance(rows, list):
            return super().payloads(rows)
        return np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)


class Floats(_Memory):
    """float32: a packed `float_list`."""

    kind, wire_dtype = _FLOAT_LIST, tf.float32


class Raw(_Memory):
    """Every dtype without a layout of its own: one `bytes_list` value."""

    def feature(self) -> Any:
        return tf.io.FixedLenFeature([], tf.string)

    def decode(self, parsed: Any) -> Any:
        dtype = self.leaf.dtype
        # decode_raw lacks these; it reads a type of the same size, which is then relabelled.
        carrier = {tf.uint32: tf.int32, tf.uint64: tf.int64, tf.bfloat16: tf.int16}.get(
            dtype, dtype
        )
        joined = tf.strings.reduce_join(parsed) if self.leaf.varies else parsed
        values = tf.io.decode_raw(joined, carrier)
        if carrier != dtype:
            values = tf.bitcast(values, dtype)
        if self.leaf.varies:
            return self._ragged(values, tf.cast(tf.strings.length(parsed), tf.int64) // dtype.size)
        return tf.reshape(values, [tf.shape(parsed)[0], *self.leaf.shape])


class Int64s(Layout):
    """int64: a packed `int64_list`, whose varints differ in length."""

    kind, wire_dtype = _INT64_LIST, tf.int64

    def payload(self, value: Any) -> bytes:
        numbers = value.ravel().tolist()
        try:
            if (payload := bytes(numbers)).isascii():  # 0 to 127 are their own varints.
                return payload
        except ValueError:
            pass
        message = tf.train.Int64List(value=numbers).SerializeToString()
        start = 2  # Past the field's tag and the varint of its length.
        while message[start - 1] & 0x80:
            start += 1
        return message[start:]

    def payloads(self, rows: Any) -> Payloads:
        if isinstance(rows, list) or not rows.size:
            return super().payloads(rows)
        rows = rows.reshape(len(rows), -1)
        if not (rows >> 7).any():
            return rows.astype(np.uint8, order="C")
        # One message for the batch, cut after the last byte of each row's last varint.
        packed = self.payload(rows)
        width = rows.shape[1]
        ends = (
            np.flatnonzero(np.frombuffer(packed, np.uint8) < 0x80)[width - 1 :: width] + 1
        ).tolist()
        return list(map(packed.__getitem__, map(slice, [0, *ends], ends)))


class Strings(Layout):
    """string: one `bytes_list` value per element. Text is stored as UTF-8."""

    payload_is_one_field = False

    def payload(self, value: Any) -> bytes:
        return b"".join(self._fields(value))

    def payloads(self, rows: Any) -> Payloads:
        return super().payloads(rows) if self.leaf.shape else self._fields(rows)

    def _fields(self, array: np.ndarray) -> list[bytes]:
        items = [
            item.encode() if isinstance(item, str) else item for item in array.ravel().tolist()
        ]
        for kind in set(map(type, items)):
            if not issubclass(kind, bytes):
                raise ValueError(f"{self.leaf.place}: expected bytes or str, got {kind.__name__}")
        return [field_header(1, len(item)) + item for item in items]


class Images(Layout):
    """uint8 of rank 3, on request: one PNG, or one JPEG if a quality is named and it fits."""

    def __init__(self, leaf: Leaf, quality: int | None) -> None:
        super().__init__(leaf)
        height, width, channels = leaf.inner_shape
        # PNG has up to four channels. More are laid side by side, as one grey image.
        self._image_shape = leaf.shape if 1 < channels <= 4 else (height, width * channels)
        self._options: dict[str, Any] = {"format": "png", "compress_level": 1}
        if quality is not None and channels in (1, 3):
            self._options = {"format": "jpeg", "quality": quality}

    def payload(self, value: Any) -> bytes:
        file = io.BytesIO()
        Image.fromarray(value.reshape(self._image_shape)).save(file, **self._options)
        return file.getvalue()

    def feature(self) -> Any:
        return tf.io.FixedLenFeature([], tf.string)

    def decode(self, parsed: Any) -> Any:
        stored_shape = (*self._image_shape, 1)[:3]

        def decode_one(data: tf.Tensor) -> tf.Tensor:
            image = tf.io.decode_jpeg(data)  # This op reads PNG too, which is why stock can.
            return tf.reshape(tf.ensure_shape(image, stored_shape), self.leaf.shape)

        return tf.map_fn(
            decode_one, parsed, fn_output_signature=tf.TensorSpec(self.leaf.shape, tf.uint8)
        )


def is_image(leaf: Leaf) -> bool:
    """Whether `compress_image` applies to the leaf."""
    return leaf.dtype == tf.uint8 and len(leaf.shape) == 3 and all(leaf.shape)


def layout_for(leaf: Leaf, compress_image: bool, image_quality: int | None) -> Layout:
    """The one place that maps a leaf to the wire."""
    if compress_image and is_image(leaf):
        return Images(leaf, image_quality)
    return {tf.float32: Floats, tf.int64: Int64s, tf.string: Strings}.get(leaf.dtype, Raw)(leaf)
