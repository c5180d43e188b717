"""A loss with the variables that it trains, and helpers that the SAC agents share."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf


class Objective(NamedTuple):
    """A weighted loss, the variables that it trains, and their optimiser."""

    loss: Callable[[], tf.Tensor]
    variables: list[tf.Variable]
    optimizer: Any

    def evaluate(self, name: str) -> tuple[tf.Tensor, list[tuple[Any, Any]]]:
        """The loss, and the (gradient, variable) pairs of the variables that it depends on."""
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(self.variables)
            loss = self.loss()
        gradients = tape.gradient(loss, self.variables)
        pairs = [(g, v) for g, v in zip(gradients, self.variables, strict=True) if g is not None]
        if not pairs:
            raise ValueError(f"the {name} loss depends on no trainable {name} variable")
        return loss, pairs


def replica_share(mean_loss: tf.Tensor, owners: Sequence[Any] = ()) -> tf.Tensor:
    """Adds the networks' penalties and takes this replica's share, since gradients are summed."""
    loss = tf.add_n([mean_loss, *(tf.reduce_sum(p) for network in owners for p in network.losses)])
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return loss if replicas == 1 else loss / replicas


def unique(objects: Sequence[Any]) -> list[Any]:
    """Each object once, by identity."""
    return list({id(item): item for item in objects}.values())


def show_stock_arguments(cls: Any, stock: Any, keywords_of: Any) -> None:
    """Makes `help()` and editors show stock's arguments in place of `*args`."""
    signature = inspect.signature(stock.__init__)
    ours = inspect.signature(keywords_of.__init__).parameters.values()
    extra = [parameter for parameter in ours if parameter.kind is parameter.KEYWORD_ONLY]
    cls.__init__.__signature__ = signature.replace(
        parameters=[*signature.parameters.values(), *extra]
    )
