"""Names the leaves of a spec, and takes values apart along it."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf
from tf_agents.specs import array_spec
from tf_agents.utils import nest_utils

from tfa_ext.utils import simplex

MAX_DEPTH = 64

_Walker = Callable[[Any, list[Any]], None]


def leaves_by_path(spec: Any) -> dict[str, Any]:
    """Each leaf under its `/`-joined path, in `tf.nest.flatten` order."""
    leaves: dict[str, Any] = {}
    owners: dict[str, tuple[Any, ...]] = {}
    for keys, leaf in nest_utils.flatten_with_tuple_paths(spec):
        path = "/".join(map(str, keys))
        check_depth(len(keys))
        if not isinstance(leaf, (array_spec.ArraySpec, tf.TensorSpec)):
            raise TypeError(
                f"{path or 'spec'}: expected an ArraySpec or TensorSpec, got {type(leaf).__name__}"
            )
        if path in leaves:
            raise ValueError(f"the leaves at {owners[path]} and {keys} are both named {path!r}")
        leaves[path], owners[path] = leaf, keys
    return leaves


def rename_spec_with_nest_paths(spec: Any) -> Any:
    """The same specs, bounds included, each named by its path. A simplex keeps its mark."""
    renamed = []
    for path, leaf in leaves_by_path(spec).items():
        bounds = (leaf.minimum, leaf.maximum) if hasattr(leaf, "minimum") else ()
        name = f"{path}.{simplex.NAME}" if simplex.is_simplex(leaf) else path
        renamed.append(type(leaf)(leaf.shape, leaf.dtype, *bounds, name=name))
    return tf.nest.pack_sequence_as(spec, renamed)


def with_outer_shape(spec: Any, outer: list[int]) -> Any:
    """Plain tensor specs with `outer` in front of each shape."""
    return tf.nest.map_structure(
        lambda leaf: tf.TensorSpec([*outer, *leaf.shape], leaf.dtype), spec
    )


def leading_shape(values: Any, rank: int | None = None) -> list[Any]:
    """The first `rank` dimensions, or all: numbers where they are known, and else tensors."""
    sizes = enumerate(values.shape[:rank])
    return [tf.shape(values)[axis] if size is None else size for axis, size in sizes]


def describe(leaf: Any) -> str:
    """`float32 (7,)`."""
    shape = tf.TensorShape(leaf.shape)
    return f"{tf.as_dtype(leaf.dtype).name} {'?' if shape.rank is None else tuple(shape.as_list())}"


def check_same_leaves(expected: Any, found: Any, place: str) -> None:
    """Raises ValueError, naming the leaf, unless two specs have the same shapes and dtypes."""
    old, new = ({p: describe(s) for p, s in leaves_by_path(x).items()} for x in (expected, found))
    for path in old | new:
        if old.get(path) != new.get(path):
            raise ValueError(
                f"{place}: {path or 'value'}: expected {old.get(path, 'nothing')}, "
                f"got {new.get(path, 'nothing')}"
            )


def flattener(spec: Any, root: str = "") -> Callable[[Any], list[Any]]:
    """A function that lists a value's leaves in the spec's order, and checks its keys on the way.

    Unlike `tf.nest.flatten` it stops at the spec's leaves, so a leaf's value may be a list.
    """
    walk = _walker(spec, root)
    if walk is None:
        return lambda value: [value]

    def flatten(value: Any) -> list[Any]:
        leaves: list[Any] = []
        walk(value, leaves)
        return leaves

    return flatten


@functools.cache
def named_tuple_class(name: str, fields: tuple[str, ...]) -> Any:
    """TF-Agents' class with this name and these fields, if there is one. Imports nothing."""
    for module_name in sorted(sys.modules):
        if module_name.startswith("tf_agents."):
            found = vars(sys.modules[module_name]).get(name)
            if isinstance(found, type) and getattr(found, "_fields", None) == fields:
                return found
    return None


def check_depth(depth: int) -> None:
    """Refuses absurd nesting before Python's recursion limit does."""
    if depth > MAX_DEPTH:
        raise ValueError(f"a spec may be nested {MAX_DEPTH} levels deep at most")


def _walker(spec: Any, path: str) -> _Walker | None:
    """`None` for a leaf. Closures, because this runs once per example."""
    prefix, place = (f"{path}/", path) if path else ("", "value")
    if isinstance(spec, Mapping):
        by_key = [(key, _walker(spec[key], f"{prefix}{key}")) for key in sorted(spec)]
        keys = set(spec)

        def walk_mapping(value: Any, leaves: list[Any]) -> None:
            if type(value) is not dict and not isinstance(value, Mapping):
                raise ValueError(f"{place}: expected a dict, got {type(value).__name__}")
            if value.keys() != keys:
                raise _key_error(place, keys, set(value))
            for key, walk in by_key:
                leaves.append(value[key]) if walk is None else walk(value[key], leaves)

        return walk_mapping
    if not isinstance(spec, (list, tuple)):
        if tf.nest.is_nested(spec):
            raise TypeError(f"{place}: expected a dict, list or tuple, got {type(spec).__name__}")
        return None
    fields = getattr(spec, "_fields", None)
    names = fields or range(len(spec))
    walks = [_walker(child, f"{prefix}{name}") for name, child in zip(names, spec, strict=True)]

    def walk_sequence(value: Any, leaves: list[Any]) -> None:
        if not isinstance(value, (tuple, list)) or len(value) != len(walks):
            size = f" of {len(value)}" if isinstance(value, (tuple, list)) else ""
            raise ValueError(
                f"{place}: expected a tuple of {len(walks)}, got {type(value).__name__}{size}"
            )
        if fields and getattr(value, "_fields", fields) != fields:
            raise ValueError(f"{place}: expected the fields {fields}, got {value._fields}")  # type: ignore[union-attr]
        for child, walk in zip(value, walks):  # noqa: B905  Checked above; `strict` is slow.
            leaves.append(child) if walk is None else walk(child, leaves)

    return walk_sequence


def _key_error(place: str, expected: set[Any], found: set[Any]) -> ValueError:
    faults = [
        f"{kind} {', '.join(sorted(map(repr, keys)))}"
        for kind, keys in (("missing key", expected - found), ("unexpected key", found - expected))
        if keys
    ]
    return ValueError(f"{place}: {'; '.join(faults)}")
