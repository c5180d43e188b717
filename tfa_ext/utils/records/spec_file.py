"""Stock's `.spec` sidecar: one TFRecord that holds the spec as a `StructuredValue`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf import struct_pb2
from tf_agents.specs import tensor_spec
from tf_agents.utils import nest_utils

from tfa_ext.utils import nests
from tfa_ext.utils.records import files, framing

SUFFIX = ".spec"

# A field that StructuredValue does not have, so stock skips it. Its last four bytes are the number
# of environments, in case someone copies only the two files that stock knows.
_NUM_ENVS_FIELD = b"\xfa\x7f\x0btfa_ext"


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


def encode(spec: Any, num_envs: int = 1) -> bytes:
    """The content of a `.spec` file."""
    for keys, _ in nest_utils.flatten_with_tuple_paths(spec):
        node = spec
        for key in keys:
            if isinstance(node, Mapping) and not isinstance(key, str):
                raise TypeError(f"a .spec file needs str keys, got {key!r} in {keys}")
            node = getattr(node, key) if hasattr(node, "_fields") else node[key]
    record = tensor_spec.to_proto(spec).SerializeToString(deterministic=True)
    if num_envs > 1:
        record += _NUM_ENVS_FIELD + num_envs.to_bytes(4, "little")
    return framing.frame([record])


def parse(path: str) -> tuple[Any, int]:
    """The spec, and the number of environments that its records take turns between."""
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
    marked = block[0][:-4].endswith(_NUM_ENVS_FIELD)
    return spec, int.from_bytes(block[0][-4:], "little") if marked else 1


def _with_real_classes(node: Any) -> Any:
    if isinstance(node, Mapping):
        return {key: _with_real_classes(child) for key, child in node.items()}
    if not isinstance(node, (list, tuple)):
        return node
    children = [_with_real_classes(child) for child in node]
    if fields := getattr(node, "_fields", None):
        return (nests.named_tuple_class(type(node).__name__, fields) or type(node))(*children)
    return type(node)(children)
