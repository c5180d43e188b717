"""Stock's `Params` as nested dicts of values, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from tf_agents.distributions.utils import Params
from tf_agents.utils import nest_utils


def parameters_to_dict(value: Params, tensors_only: bool = False) -> dict[str, Any]:
    """The parameters under `name` or `name:path` keys, with a dict for each inner `Params`.

    `tensors_only` keeps tensors, numeric arrays, and specs that stand in for tensors.
    """
    return {
        key: parameters_to_dict(item, tensors_only) if isinstance(item, Params) else item
        for name, entries in _entries(value).items()
        for key, item in entries.items()
        if not tensors_only or _is_data(value, name, item)
    }


def merge_to_parameters_from_dict(value: Params, params_dict: Mapping[str, Any] | None) -> Params:
    """A copy of `value` with the entries of `params_dict` in place of its own.

    Raises:
        ValueError: For a key that `value` does not have.
        KeyError: If a nested parameter is given in part, other than by `tensors_only`.
    """
    given, by_name = dict(params_dict or {}), _entries(value)
    known = [key for entries in by_name.values() for key in entries]
    if unknown := sorted(set(given).difference(known)):
        raise ValueError(f"params_dict: expected keys among {known}, got {unknown}")
    merged = {}
    for name, entries in by_name.items():
        present = {key for key in entries if key in given}
        data = {key for key, item in entries.items() if _is_data(value, name, item)}
        if present not in (set(), data, set(entries)):
            raise KeyError(f"{name}: expected all of {list(entries)}, got only {sorted(present)}")
        items = [
            _merge(key, old, given[key]) if key in given else old for key, old in entries.items()
        ]
        merged[name] = tf.nest.pack_sequence_as(value.params[name], items)
    return Params(value.type_, merged)


def _merge(key: str, old: Any, new: Any) -> Any:
    if not isinstance(old, Params) or new is None or isinstance(new, Params):
        return new
    if not isinstance(new, Mapping):
        raise TypeError(f"{key}: expected a dict of parameters, got {type(new).__name__}")
    return merge_to_parameters_from_dict(old, new)


def _entries(value: Params) -> dict[str, dict[str, Any]]:
    """For each parameter, its leaves by key."""
    if not isinstance(value, Params):
        raise TypeError(f"expected the Params of get_parameters, got {type(value).__name__}")
    by_name: dict[str, dict[str, Any]] = {}
    seen = set()
    for name, nest in value.params.items():
        by_name[name] = {}
        for path, item in nest_utils.flatten_with_joined_paths(nest):
            key = f"{name}:{path}" if tf.nest.is_nested(nest) else name
            if key in seen:
                raise ValueError(f"two parameters would share the key {key!r}")
            seen.add(key)
            by_name[name][key] = item
    return by_name


def _is_data(owner: Params, name: str, item: Any) -> bool:
    if isinstance(item, (np.ndarray, np.generic)):
        return item.dtype.kind not in "OSU"
    if not isinstance(item, tf.TypeSpec):
        return isinstance(item, Params) or tf.is_tensor(item)
    # A spec stands in for a tensor only where the class takes one.
    try:
        return name in owner.type_.parameter_properties()
    except (AttributeError, NotImplementedError):
        return True
