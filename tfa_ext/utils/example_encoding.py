"""Nests of arrays as `tf.train.Example`s, in the wire format of stock's module of this name."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfa_ext.utils import autograph
from tfa_ext.utils.records.serializing import Serializer, layouts_for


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
    serializer = Serializer(spec, compress_image, image_quality)
    return lambda value: serializer.one(serializer.flatten(value))


def get_batch_serializer(
    spec: Any, compress_image: bool = False, image_quality: int | None = None
) -> Callable[[Any], list[bytes]]:
    """A function from a nest of `[N, ...]` values to the N examples' bytes.

    A leaf of varying length takes a `RaggedTensor` or a list of arrays.
    """
    serializer = Serializer(spec, compress_image, image_quality)
    return lambda values: serializer.many(serializer.columns(serializer.flatten(values)))


def get_example_decoder(
    example_spec: Any, batched: bool = False, compress_image: bool = False
) -> Callable[[Any], Any]:
    """A function from one example's bytes, or a vector of them, to a nest of tensors.

    In a batch, a leaf of varying length is a `RaggedTensor`.
    """
    layouts = layouts_for(example_spec, compress_image, None)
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
