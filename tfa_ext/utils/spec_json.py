"""Nests of specs as JSON text. Reading one imports nothing and runs no code."""

import collections
import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.specs import array_spec, tensor_spec

from tfa_ext.utils import nests

VERSION = 1

_MAPPINGS = {"dict": dict, "ordered_dict": collections.OrderedDict}
_SEQUENCES = {"list": list, "tuple": tuple}
_LEAVES = {
    "array": (array_spec.ArraySpec, array_spec.BoundedArraySpec),
    "tensor": (tf.TensorSpec, tensor_spec.BoundedTensorSpec),
}


def spec_to_json(spec: Any) -> str:
    """Any nest of `ArraySpec` or `TensorSpec` as strict JSON."""
    return json.dumps({"version": VERSION, "spec": _encode(spec, ())}, allow_nan=False)


def spec_from_json(text: str | bytes) -> Any:
    """The nest that `spec_to_json` was given. TF-Agents' named tuples get their real classes."""
    try:
        document = json.loads(text)
        if document["version"] != VERSION:
            raise ValueError(f"expected version {VERSION}, got {document['version']!r}")
        return _decode(document["spec"], 0)
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"missing or unknown key {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"not a spec written by spec_to_json: {cause}") from error


def _encode(node: Any, path: tuple[str, ...]) -> Any:
    nests.check_depth(len(path))
    place = "/".join(path) or "spec"
    if node is None:
        return None
    if isinstance(node, (array_spec.ArraySpec, tf.TensorSpec)):
        return _encode_leaf(node)
    if isinstance(node, Mapping):
        for key in node:
            if not isinstance(key, (str, int)):
                raise TypeError(f"{place}: expected str or int keys, got {key!r}")
        kind = "ordered_dict" if isinstance(node, collections.OrderedDict) else "dict"
        items = [[key, _encode(child, (*path, str(key)))] for key, child in node.items()]
        return {"kind": kind, "items": items}
    if isinstance(node, (list, tuple)):
        fields = getattr(node, "_fields", None)
        keys = fields or range(len(node))
        items = [_encode(child, (*path, str(key))) for key, child in zip(keys, node, strict=True)]
        if fields is None:
            return {"kind": "list" if isinstance(node, list) else "tuple", "items": items}
        name = node.__class__.__name__
        return {"kind": "namedtuple", "name": name, "fields": fields, "items": items}
    raise TypeError(f"{place}: expected an ArraySpec or TensorSpec, got {type(node).__name__}")


def _encode_leaf(spec: Any) -> dict[str, Any]:
    shape = tf.TensorShape(spec.shape)
    leaf = {
        "kind": "tensor" if isinstance(spec, tf.TensorSpec) else "array",
        "shape": None if shape.rank is None else shape.as_list(),
        "dtype": tf.as_dtype(spec.dtype).name,
        "name": spec.name,
    }
    if isinstance(spec, array_spec.ArraySpec) and spec.dtype.kind in "SU":
        leaf["numpy_dtype"] = spec.dtype.str
    if hasattr(spec, "minimum"):
        for side in ("minimum", "maximum"):
            bound = np.asarray(getattr(spec, side))
            # JSON has no infinity.
            values = [v if math.isfinite(v) else str(v) for v in bound.ravel().tolist()]
            leaf[side] = {"shape": bound.shape, "values": values}
    return leaf


def _decode(node: Any, depth: int) -> Any:
    nests.check_depth(depth)
    if node is None:
        return None
    kind = node["kind"]
    if kind in _LEAVES:
        return _decode_leaf(node)
    if kind in _MAPPINGS:
        return _MAPPINGS[kind]((key, _decode(child, depth + 1)) for key, child in node["items"])
    children = [_decode(child, depth + 1) for child in node["items"]]
    if kind == "namedtuple":
        identity = node["name"], tuple(node["fields"])
        return (nests.named_tuple_class(*identity) or collections.namedtuple(*identity))(*children)
    return _SEQUENCES[kind](children)


def _decode_leaf(leaf: dict[str, Any]) -> Any:
    plain, bounded = _LEAVES[leaf["kind"]]
    dtype = tf.as_dtype(leaf["dtype"])
    numpy_dtype = np.dtype(leaf.get("numpy_dtype", dtype.as_numpy_dtype))
    if leaf["kind"] == "array":
        dtype = numpy_dtype
    if "minimum" not in leaf:
        return plain(leaf["shape"], dtype, name=leaf["name"])
    bounds = []
    for bound in (leaf["minimum"], leaf["maximum"]):
        values = [float(v) if isinstance(v, str) else v for v in bound["values"]]
        bounds.append(np.array(values, numpy_dtype).reshape(bound["shape"]))
    return bounded(leaf["shape"], dtype, *bounds, name=leaf["name"])
