"""The settings of the training loop."""

import dataclasses
import math

import numpy as np

from tfa_ext.utils.counts import check_count

MAX_ROWS = 1 << 18  # Of a batch, or of an environment.


@dataclasses.dataclass(frozen=True)
class TrainSettings:
    """A step is one environment transition; restarting an episode is not a step."""

    steps: int = 100_000
    seed: int = 0  # Of the replay buffer's sampling.
    batch_size: int = 256
    updates_per_step: float = 1.0
    warmup_steps: int = 256  # Collected before the first update.
    buffer_size: int = 1_000_000
    summary_interval: int = 500  # In updates.
    eval_interval: int | None = None  # In steps. None: a tenth of the run, from 1,000 to 10,000.
    eval_episodes: int = 20  # Of the final evaluation; the others take one per row.
    save_interval: int | None = None  # In steps. None: at each evaluation.
    keep: int = 10  # The newest save points, besides the best one.
    jit_compile: bool | None = None  # None: XLA where the agent knows it to be faster.

    def __post_init__(self) -> None:
        for name in ("steps", "buffer_size", "summary_interval", "eval_episodes", "keep"):
            check_count(name, getattr(self, name))
        check_count("batch_size", self.batch_size, most=MAX_ROWS)
        check_count("seed", self.seed, least=0)
        check_count("warmup_steps", self.warmup_steps, least=0)
        for name in ("eval_interval", "save_interval"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if not 0 < self.updates_per_step < math.inf:
            raise ValueError(
                f"updates_per_step: expected a positive number, got {self.updates_per_step}"
            )

    @property
    def steps_between_evaluations(self) -> int:
        """`eval_interval`, with its default worked out."""
        return self.eval_interval or min(max(self.steps // 10, 1_000), 10_000)

    @property
    def steps_between_saves(self) -> int:
        """`save_interval`, with its default worked out."""
        return self.save_interval or self.steps_between_evaluations


def derive_seeds(seed: int | list[int], count: int) -> list[int]:
    """Hashed, so that neighbouring seeds, and training and evaluation, share no episodes."""
    return (np.random.SeedSequence(seed).generate_state(count) >> 1).tolist()
