"""Records a policy's action distribution beside each of its steps."""

from typing import Any

import tensorflow as tf
from tf_agents.distributions import utils as distribution_utils
from tf_agents.policies import tf_policy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories.policy_step import PolicyStep
from tf_agents.trajectories.time_step import StepType
from tf_agents.utils import nest_utils

from tfa_ext.utils import autograph, merge_to_parameters_from_dict, parameters_to_dict


class RecordingPolicy(tf_policy.TFPolicy):
    """Acts as `policy` does, with the distribution's parameters as its `info`.

    A driver then puts them in each trajectory's `policy_info`, and `rebuild` turns that back into
    the distribution, whatever has happened to the weights since.
    """

    def __init__(self, policy: tf_policy.TFPolicy) -> None:
        # Two batch sizes show which tensors have a row per step. The others are copied to each.
        small, large = (_probe(policy, rows) for rows in (2, 3))
        templates = [distribution_utils.get_parameters(d) for d in tf.nest.flatten(small)]
        first, second = (_recorded(distributions) for distributions in (small, large))
        per_step = tf.nest.map_structure(lambda a, b: a.shape != b.shape, first, second)
        info_spec = tf.nest.map_structure(
            lambda value, batched: tf.TensorSpec(value.shape[batched:], value.dtype),
            first,
            per_step,
        )
        super().__init__(
            policy.time_step_spec, policy.action_spec, policy.policy_state_spec, info_spec
        )
        self._policy, self._templates, self._per_step = policy, templates, per_step

    def rebuild(self, info: Any) -> Any:
        """The distributions that a step, or a batch of steps, was drawn from."""
        infos = nest_utils.flatten_up_to(self.action_spec, info)
        distributions = [
            distribution_utils.make_from_parameters(merge_to_parameters_from_dict(template, values))
            for template, values in zip(self._templates, infos, strict=True)
        ]
        return tf.nest.pack_sequence_as(self.action_spec, distributions)

    @autograph.as_is
    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        step = self._policy.action(time_step, policy_state, seed)
        return step._replace(info=self._distribution(time_step, policy_state).info)

    @autograph.as_is
    def _distribution(self, time_step: Any, policy_state: Any) -> PolicyStep:
        step = self._policy.distribution(time_step, policy_state)
        outer = tf.shape(time_step.step_type)

        def with_rows(value: tf.Tensor, per_step: bool) -> tf.Tensor:
            return (
                value
                if per_step
                else tf.broadcast_to(value, tf.concat([outer, tf.shape(value)], 0))
            )

        values = _recorded(step.action)
        pairs = zip(tf.nest.flatten(values), tf.nest.flatten(self._per_step), strict=True)
        return step._replace(info=tf.nest.pack_sequence_as(values, [with_rows(*p) for p in pairs]))


def _probe(policy: tf_policy.TFPolicy, rows: int) -> Any:
    time_step = tensor_spec.zero_spec_nest(policy.time_step_spec, [rows])
    # Only a LAST step may have an action mask of zeros.
    time_step = time_step._replace(step_type=tf.fill([rows], StepType.LAST))
    return policy.distribution(time_step, policy.get_initial_state(rows)).action


def _recorded(distributions: Any) -> Any:
    """What can change with the weights or the step. Arrays and shapes stay in the template."""

    def keep(entries: dict[str, Any]) -> dict[str, Any]:
        return {
            key: keep(item) if isinstance(item, dict) else tf.convert_to_tensor(item)
            for key, item in entries.items()
            # An integer `loc` is the choice of a deterministic policy.
            if isinstance(item, dict)
            or (tf.is_tensor(item) and (item.dtype.is_floating or key == "loc"))
        }

    return tf.nest.map_structure(
        lambda d: keep(parameters_to_dict(distribution_utils.get_parameters(d), tensors_only=True)),
        distributions,
    )
