"""Gymnasium spaces as TF-Agents specs."""

from typing import Any

import numpy as np
from gymnasium import spaces
from tf_agents.specs.array_spec import BoundedArraySpec


def space_to_spec(space: spaces.Space, name: str = "space") -> Any:
    """A nest of `BoundedArraySpec` with the space's shapes, dtypes and bounds."""
    if isinstance(space, spaces.Dict):
        return {key: space_to_spec(child, f"{name}/{key}") for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(space_to_spec(child, f"{name}/{i}") for i, child in enumerate(space))
    bounds: tuple[Any, Any]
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
    return BoundedArraySpec(space.shape, space.dtype, low, high)
