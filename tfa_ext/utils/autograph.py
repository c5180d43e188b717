"""Keeps AutoGraph away from our code, which has no use for it, but not from the user's.

Under a plain `tf.function` it would spend seconds rewriting every function that ours calls.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

F = TypeVar("F", bound=Callable[..., Any])


def as_is(function: F) -> F:
    """Like `do_not_convert`, except that Keras layers called from it are still converted."""
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def user_code(function: F) -> F:
    """`function`, converted if the enclosing `tf.function` asked for that."""
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(function, autograph.control_status_ctx(), convert_by_default=False)
