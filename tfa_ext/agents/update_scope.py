"""What the parts of one update share.

The three losses stay separate methods that a subclass can override, yet within an update they
reuse each other's tensors and hand their diagnostics to one writer.
"""

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import tensorflow as tf

from tfa_ext.agents.summaries import Report

T = TypeVar("T")


@dataclasses.dataclass
class UpdateScope:
    """The reports filed and the results computed so far."""

    reports: list[Report] = dataclasses.field(default_factory=list)
    results: dict[tuple[int, ...], tuple[Any, Any]] = dataclasses.field(default_factory=dict)


# Replicas of a distribution strategy run in threads, so each sees its own.
_current: contextvars.ContextVar[UpdateScope | None] = contextvars.ContextVar("scope", default=None)


@contextlib.contextmanager
def enter() -> Iterator[UpdateScope]:
    """Opens the scope of one update."""
    scope = UpdateScope()
    token = _current.set(scope)
    try:
        yield scope
    finally:
        _current.reset(token)


def current() -> UpdateScope | None:
    """The open scope, if any."""
    return _current.get()


def once(key: Any, compute: Callable[[], T]) -> T:
    """`compute()`, or its earlier result in this update for the same nest of objects."""
    scope = current()
    if scope is None:
        return compute()
    leaves = tf.nest.flatten(key)
    identity = tuple(map(id, leaves))
    if identity not in scope.results:
        scope.results[identity] = (leaves, compute())  # Holding the leaves keeps their ids unique.
    return scope.results[identity][1]
