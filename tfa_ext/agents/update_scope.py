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
    """The reports filed, the results computed and the actions drawn so far."""

    graph: Any = dataclasses.field(default_factory=tf.compat.v1.get_default_graph)
    draws: int = 0
    reports: list[Report] = dataclasses.field(default_factory=list)
    terms: dict[str, tf.Tensor] = dataclasses.field(default_factory=dict)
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
    """The open scope, unless this is an inner graph, whose tensors could not leave it."""
    scope = _current.get()
    return scope if scope and scope.graph is tf.compat.v1.get_default_graph() else None


def once(key: Any, compute: Callable[[], T]) -> T:
    """`compute()`, or its earlier result in this update for the same nest of objects."""
    scope, leaves = _current.get(), tf.nest.flatten(key)
    identity = tuple(map(id, leaves))
    if scope is not None and identity in scope.results:
        return scope.results[identity][1]
    result = compute()
    if scope is not None and current():
        scope.results[identity] = (leaves, result)  # Holding the leaves keeps their ids unique.
    return result


def terms() -> dict[str, tf.Tensor]:
    """Where a loss leaves its named parts for the update's `LossInfo`."""
    scope = _current.get()
    return {} if scope is None else scope.terms


def count_draw() -> int:
    """How many times this update has drawn actions before."""
    scope = _current.get()
    if scope is None:
        return 0
    scope.draws += 1
    return scope.draws - 1
