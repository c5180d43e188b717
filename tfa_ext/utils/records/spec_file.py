"""Stock's `.spec` sidecar: one TFRecord that holds the spec as a `StructuredValue`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import struct_pb2
from tf_agents.specs import tensor_spec

from tfa_ext.utils import nests
from tfa_ext.utils.records import files, framing

SUFFIX = ".spec"

# A field that StructuredValue does not have, so stock skips it. It says that the records cannot be
# put in order without the manifest, in case someone copies only the two files that stock knows.
_NEEDS_MANIFEST = b"\xfa\x7f\x07tfa_ext"


def encode_spec_to_file(
    output_path: Any, tensor_data_spec: Any, *, overwrite: bool = False
) -> None:
    """Saves a spec. An existing file is refused, unless it holds this same spec."""
    path, content = files.as_path(output_path), encode(tensor_data_spec)
    if not overwrite and tf.io.gfile.exists(path):
        try:
            same = encode(parse_encoded_spec_from_file(path)) == content
        except files.DamagedDataError:
            same = False
        if not same:
            raise FileExistsError(f"{path} exists; pass overwrite=True to replace it")
        return
    files.write_atomically(path, content)


def parse_encoded_spec_from_file(input_path: Any) -> Any:
    """The saved spec as tensor specs. TF-Agents' named tuples get their real classes."""
    return parse(files.as_path(input_path))[0]


def encode(spec: Any, needs_manifest: bool = False) -> bytes:
    """The content of a `.spec` file."""
    record = tensor_spec.to_proto(spec).SerializeToString(deterministic=True)
    return framing.frame([record + _NEEDS_MANIFEST * needs_manifest])


def parse(path: str) -> tuple[Any, bool]:
    """The spec, and whether its records need their manifest."""
    if not tf.io.gfile.exists(path):
        raise FileNotFoundError(f"{path}: no such spec file")
    block = next(framing.read(path, 1 << 20), framing.Damage("it is empty"))
    if isinstance(block, framing.Damage):
        raise files.DamagedDataError(f"{path}: not a spec file: {block.cause}")
    try:
        spec = _with_real_classes(
            tensor_spec.from_proto(struct_pb2.StructuredValue.FromString(block[0]))
        )
        nests.leaves_by_path(spec)
    except Exception as error:  # Protobuf and TensorFlow raise unrelated types for bad input.
        raise files.DamagedDataError(f"{path}: not a spec file: {error}") from error
    return spec, block[0].endswith(_NEEDS_MANIFEST)


def _with_real_classes(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _with_real_classes(child) for key, child in node.items()}
    if not isinstance(node, (list, tuple)):
        return node
    children = [_with_real_classes(child) for child in node]
    if fields := getattr(node, "_fields", None):
        return (nests.named_tuple_class(type(node).__name__, fields) or type(node))(*children)
    return type(node)(children)
