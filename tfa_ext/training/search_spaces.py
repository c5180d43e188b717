"""The settings that a sweep tries."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from tfa_ext.utils.counts import check_count

MAX_TRIALS = 10_000
_DEFAULT_TRIALS = 8


@dataclasses.dataclass(frozen=True)
class Range:
    """From `low` to `high`, both included: evenly, or evenly in the logarithm."""

    low: float
    high: float
    log: bool = False
    integer: bool = False

    def __post_init__(self) -> None:
        whole = not self.integer or self.low % 1 == self.high % 1 == 0
        if not (whole and (0 if self.log else -math.inf) < self.low < self.high < math.inf):
            kind = ("positive " if self.log else "") + (
                "whole numbers" if self.integer else "numbers"
            )
            raise ValueError(f"range: expected two rising {kind}, got {self.low} and {self.high}")

    def at(self, share: float) -> float:
        """The value that `share` of the draws lie below."""
        low, high = self.low, self.high + self.integer
        value = low * (high / low) ** share if self.log else low + share * (high - low)
        # Few digits, so that a setting can be typed again from the table.
        return min(
            max(math.floor(value) if self.integer else float(f"{value:.4g}"), low), self.high
        )


Space = Mapping[str, Range | Sequence[Any]]


def draw_settings(space: Space, trials: int | None, seed: int) -> list[dict[str, Any]]:
    """A grid, if the space is all choices and no fewer trials are asked for; or else a sample.

    A larger sample begins with the smaller one, so a sweep can be extended.
    """
    # Here, because it takes half a second that other commands need not pay.
    from scipy.stats import qmc  # type: ignore[import-untyped]

    names = sorted(space)
    choices = {name: values for name in names if not isinstance(values := space[name], Range)}
    for name, values in choices.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise ValueError(f"{name}: expected a Range or a list of choices, got {values!r}")
        if len(set(map(repr, values))) < len(values):  # Their runs would share a folder.
            raise ValueError(f"{name}: expected each choice once, got {values!r}")
    size = math.prod(map(len, choices.values())) if len(choices) == len(names) else math.inf
    count = (_DEFAULT_TRIALS if size == math.inf else int(size)) if trials is None else trials
    check_count("trials", count, most=MAX_TRIALS)
    if count >= size:
        return [dict(zip(names, row, strict=True)) for row in itertools.product(*choices.values())]
    drawn: dict[str, dict[str, Any]] = {}
    for point in qmc.Halton(len(names), seed=seed).random(32 * count):
        settings = {
            name: _at(space[name], x) for name, x in zip(names, point.tolist(), strict=True)
        }
        drawn.setdefault(repr(settings), settings)
    return list(drawn.values())[:count]


def _at(values: Range | Sequence[Any], share: float) -> Any:
    if isinstance(values, Range):
        return int(values.at(share)) if values.integer else values.at(share)
    return values[int(share * len(values))]
