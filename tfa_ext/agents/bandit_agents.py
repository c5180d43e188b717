"""Stock's bandit agents, set up from specs, and the policies that log and evaluate them."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.bandits.agents import (
    lin_ucb_agent,
    linear_thompson_sampling_agent,
    neural_epsilon_greedy_agent,
)
from tf_agents.bandits.networks import global_and_arm_feature_network
from tf_agents.networks import q_network
from tf_agents.policies import tf_policy
from tf_agents.policies import utils as policy_utils
from tf_agents.specs import tensor_spec
from tf_agents.trajectories.policy_step import PolicyStep

from tfa_ext.agents import masks
from tfa_ext.agents.networks import check_widths
from tfa_ext.agents.policies import new_counter
from tfa_ext.utils import autograph, rng

BANDIT_AGENTS = ("linucb", "lints", "neural")

_LINEAR = {
    "linucb": lin_ucb_agent.LinearUCBAgent,
    "lints": linear_thompson_sampling_agent.LinearThompsonSamplingAgent,
}


def make_bandit_agent(
    time_step_spec: Any,
    action_spec: Any,
    name: str = "linucb",
    *,
    hidden: Sequence[int] = (64, 64),
    learning_rate: float = 3e-3,
    epsilon: float = 0.05,
) -> Any:
    """One of `BANDIT_AGENTS`. The keywords are for `neural`, which is epsilon-greedy."""
    if name not in BANDIT_AGENTS:
        raise ValueError(
            f"agent: expected one of {', '.join(BANDIT_AGENTS)} for a bandit, got {name!r}"
        )
    check_widths(hidden)
    context = time_step_spec.observation
    per_arm = isinstance(context, Mapping) and "per_arm" in context
    options = {
        "accepts_per_arm_features": per_arm,
        "emit_policy_info": (policy_utils.InfoFields.PREDICTED_REWARDS_MEAN,),
        "enable_summaries": False,
    }
    if name in _LINEAR:
        # The default solver iterates for every arm on every step. float64 keeps long runs accurate,
        # but stock cannot combine it with per-arm features.
        exact = {"use_eigendecomp": True, "dtype": tf.float32 if per_arm else tf.float64}
        return _LINEAR[name](time_step_spec, action_spec, add_bias=True, **exact, **options)
    if per_arm:
        towers = global_and_arm_feature_network.create_feed_forward_common_tower_network
        network = towers(context, tuple(hidden[:1]), tuple(hidden[:1]), tuple(hidden[1:]))
    else:
        network = q_network.QNetwork(context, action_spec, fc_layer_params=tuple(hidden))
    return neural_epsilon_greedy_agent.NeuralEpsilonGreedyAgent(
        time_step_spec,
        action_spec,
        network,
        tf.keras.optimizers.legacy.Adam(learning_rate),
        epsilon,
        train_step_counter=new_counter("train_step"),
        **options,
    )


class EpsilonGreedyPolicy(tf_policy.TFPolicy):
    """Takes `policy`'s best arm, or with probability `epsilon` any arm on offer, that one included.

    Its info holds the true `log_probability` of the arm taken. Stock's class logs only the share of
    the branch that chose it.

    Args:
        time_step_spec: An `action_mask` in a dict observation says which arms are on offer.
        action_spec: One integer from 0.
        policy: Its best arm is that of its highest `predicted_rewards_mean`, if it emits those, and
            otherwise the mode of its distribution. `None` makes every choice uniform.
        epsilon: From 0 to 1.
        seed: Fixes the choices.
    """

    def __init__(
        self,
        time_step_spec: Any,
        action_spec: Any,
        policy: Any = None,
        epsilon: float = 0.1,
        *,
        seed: int = 0,
    ) -> None:
        if not 0 <= epsilon <= 1:
            raise ValueError(f"epsilon: expected a number from 0 to 1, got {epsilon}")
        is_scalar = hasattr(action_spec, "minimum") and action_spec.shape == ()
        if not (is_scalar and tensor_spec.is_discrete(action_spec) and action_spec.minimum == 0):
            raise ValueError(f"action: expected one integer from 0, got {action_spec}")
        info_spec = policy_utils.PolicyInfo(log_probability=tf.TensorSpec([]))
        super().__init__(time_step_spec, action_spec, info_spec=info_spec, clip=False)
        self._policy = getattr(policy, "wrapped_policy", policy)
        self._epsilon, self._seed, self._calls = epsilon, seed, new_counter("calls")

    @autograph.as_is
    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        probabilities = self._probabilities(time_step)
        noise = rng.seed_at(self._seed, self._calls.assign_add(1)).uniform(tf.shape(probabilities))
        # A race of exponential clocks, which an arm of probability 0 cannot win.
        speeds = probabilities / -tf.math.log(noise)
        arm = tf.argmax(speeds, -1, self.action_spec.dtype)
        log_probability = tf.math.log(tf.gather(probabilities, arm, batch_dims=arm.shape.rank))
        return PolicyStep(
            arm, policy_state, policy_utils.PolicyInfo(log_probability=log_probability)
        )

    @autograph.as_is
    def _distribution(self, time_step: Any, policy_state: Any) -> PolicyStep:
        arms = tfp.distributions.Categorical(
            probs=self._probabilities(time_step), dtype=self.action_spec.dtype
        )
        return PolicyStep(
            arms, policy_state, policy_utils.PolicyInfo(tf.zeros_like(time_step.discount))
        )

    def _probabilities(self, time_step: Any) -> tf.Tensor:
        arms, context = int(self.action_spec.maximum) + 1, time_step.observation
        offered = tf.ones_like(time_step.discount)[..., None] * tf.ones(arms)
        if isinstance(context, Mapping) and masks.KEY in context:
            offered = tf.cast(tf.cast(context[masks.KEY], tf.bool), tf.float32)
        uniform = offered / tf.reduce_sum(offered, -1, keepdims=True)
        if self._policy is None:
            return uniform
        step = self._policy.distribution(time_step)
        predictions = getattr(step.info, "predicted_rewards_mean", ())
        if tf.is_tensor(predictions):
            best = policy_utils.masked_argmax(predictions, offered)
        else:
            best = step.action.mode()
        return self._epsilon * uniform + (1 - self._epsilon) * tf.one_hot(best, arms)
