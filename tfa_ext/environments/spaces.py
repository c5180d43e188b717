"""Gymnasium spaces as TF-Agents specs, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from gymnasium import spaces
from tf_agents.specs.array_spec import ArraySpec, BoundedArraySpec

from tfa_ext.utils import simplex


class Simplex(spaces.Box):
    """`size` shares that sum to 1."""

    def __init__(self, size: int, dtype: Any = np.float32, seed: int | None = None) -> None:
        super().__init__(0, 1, (size,), dtype, seed)

    def sample(self, *args: Any, **kwargs: Any) -> np.ndarray:
        """Uniform over the shares."""
        return self.np_random.dirichlet(np.ones(self.shape)).astype(self.dtype)

    def contains(self, x: Any) -> bool:
        """Whether `x` is such shares."""
        return super().contains(x) and bool(np.isclose(np.sum(x), 1, atol=1e-4))


_KINDS = {
    kind.__name__: kind
    for kind in (Simplex, spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
}


def space_to_spec(space: spaces.Space, name: str = "space") -> Any:
    """A nest of array specs with the space's shapes, dtypes and bounds."""
    if isinstance(space, spaces.Dict):
        return {key: space_to_spec(child, f"{name}/{key}") for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(space_to_spec(child, f"{name}/{i}") for i, child in enumerate(space))
    bounds: tuple[Any, Any]
    if space.dtype == bool:  # Stock has no bounded spec of this dtype.
        return ArraySpec(space.shape, bool)
    if isinstance(space, spaces.Box):
        bounds = space.low, space.high
    elif isinstance(space, spaces.Discrete):
        bounds = space.start, space.start + (space.n - 1)
    elif isinstance(space, spaces.MultiDiscrete):
        bounds = space.start, space.start + (space.nvec - 1)
    elif isinstance(space, spaces.MultiBinary):
        bounds = 0, 1
    else:
        raise ValueError(
            f"{name}: expected a Box, Discrete, MultiDiscrete, MultiBinary, Dict or Tuple space, "
            f"got {type(space).__name__}"
        )
    # Stock's samplers and networks want a scalar bound wherever one will do.
    low, high = (
        b.flat[0] if b.size and (b == b.flat[0]).all() else b for b in map(np.array, bounds)
    )
    spec = BoundedArraySpec(space.shape, space.dtype, low, high)
    kind = next(kind for kind in _KINDS if isinstance(space, _KINDS[kind]))
    # Only where the numbers alone would come back as another kind of space.
    return spec if _kind_of(spec) == kind else spec.replace(name=kind)


def spec_to_space(spec: Any, name: str = "spec") -> spaces.Space:
    """The inverse of `space_to_spec`. Any other nest of numeric specs gets the closest space."""
    if isinstance(spec, Mapping) or hasattr(spec, "_asdict"):
        items = spec if isinstance(spec, Mapping) else spec._asdict()
        return spaces.Dict([(k, spec_to_space(child, f"{name}/{k}")) for k, child in items.items()])
    if isinstance(spec, (list, tuple)):
        return spaces.Tuple(spec_to_space(child, f"{name}/{i}") for i, child in enumerate(spec))
    dtype, shape = np.dtype(tf.as_dtype(spec.dtype).as_numpy_dtype), tf.TensorShape(spec.shape)
    if dtype.kind not in "biuf" or not shape.is_fully_defined():
        raise ValueError(
            f"{name}: expected real numbers of a fixed shape, got {dtype.name} {shape}"
        )
    limits: Any = (-np.inf, np.inf) if dtype.kind == "f" else (0, 1)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype).min, np.iinfo(dtype).max
    low, high = (
        np.full(tuple(shape), getattr(spec, side, limit), dtype)
        for side, limit in zip(("minimum", "maximum"), limits, strict=True)
    )
    if dtype.kind == "f":  # `BoundedArraySpec` turns infinity into the largest float.
        low[low == np.finfo(dtype).min], high[high == np.finfo(dtype).max] = -np.inf, np.inf
    if simplex.is_simplex(spec) and shape.rank == 1:
        return Simplex(shape[0], dtype.type)
    kind = spec.name if spec.name in _KINDS else _kind_of(spec)
    if kind == "Discrete":
        options: dict[str, Any] = {} if dtype == np.int64 else {"dtype": dtype}
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low), **options)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(high - low + 1, dtype.type, start=low)
    if kind == "MultiBinary":
        return spaces.MultiBinary(low.size if low.ndim == 1 else low.shape)
    return spaces.Box(low, high, dtype=dtype.type)


def _kind_of(spec: Any) -> str:
    dtype = tf.as_dtype(spec.dtype)
    if not dtype.is_integer or not hasattr(spec, "minimum"):
        return "Box"
    if len(spec.shape) and dtype == tf.int8 and np.all((spec.minimum == 0) & (spec.maximum == 1)):
        return "MultiBinary"
    if dtype != tf.int64 and (len(spec.shape) or dtype != tf.int32):
        return "Box"
    return "MultiDiscrete" if len(spec.shape) else "Discrete"
