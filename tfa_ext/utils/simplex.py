"""Marks a float leaf as shares that sum to 1. The mark is its name, which every format keeps."""

from typing import Any

import numpy as np
from tf_agents.specs import BoundedArraySpec

NAME = "Simplex"


def simplex_spec(size: int, dtype: Any = np.float32) -> BoundedArraySpec:
    """The spec of `size` shares."""
    return BoundedArraySpec((size,), dtype, 0, 1, name=NAME)


def is_simplex(spec: Any) -> bool:
    """Whether the leaf's last dimension holds shares."""
    return (spec.name or "").rpartition(".")[2] == NAME
