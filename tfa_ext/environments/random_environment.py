"""An environment of random values, for testing agents, drivers and pipelines."""

from typing import Any

from tf_agents.trajectories.time_step import TimeStep

from tfa_ext.environments.episodic import EpisodicEnvironment
from tfa_ext.utils import spec_sampling
from tfa_ext.utils.rng import Seed


class RandomTFEnvironment(EpisodicEnvironment):
    """Observations and rewards are drawn within their specs; each row ends by itself."""

    def __init__(
        self,
        time_step_spec: TimeStep,
        action_spec: Any,
        batch_size: int = 1,
        episode_end_probability: float = 0.1,
        *,
        seed: int | None = None,
    ) -> None:
        if not 0 <= episode_end_probability <= 1:
            raise ValueError(
                f"episode_end_probability: expected a number from 0 to 1, "
                f"got {episode_end_probability}"
            )
        self._episode_end_probability = episode_end_probability
        super().__init__(time_step_spec, action_spec, batch_size, seed=seed)

    def initial(self, seed: Seed) -> Any:
        return ()

    def transition(self, state: Any, action: Any, seed: Seed) -> tuple[Any, Any, Any]:
        reward = spec_sampling.sample(self.reward_spec(), [self.batch_size], seed)
        return (), reward, seed.chance([self.batch_size], self._episode_end_probability)

    def observe(self, state: Any, seed: Seed) -> Any:
        return spec_sampling.sample(self.observation_spec(), [self.batch_size], seed)
