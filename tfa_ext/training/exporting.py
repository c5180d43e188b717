"""Writes a greedy policy as models that run without this package."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from tf_agents.trajectories.time_step import StepType, TimeStep

from tfa_ext.agents.policies import greedy_action
from tfa_ext.training import locations
from tfa_ext.training.stored_runs import StoredRun
from tfa_ext.utils import nests

SIGNATURE = "serving_default"
FORMATS = {"saved_model": "saved_model.pb", "tflite": "policy.tflite"}


def export_run(
    logdir: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    formats: Sequence[str] | None = None,
    save: str | int = "last",
) -> dict[str, Any]:
    """What `tfa-ext export` does: `export_policy`, for a save point's greedy policy."""
    run = StoredRun(logdir)
    point = run.save_point(save)
    agent = run.new_agent(precision="float32")  # TFLite has no bfloat16 products.
    point.restore(agent)
    formats = formats or (["saved_model"] if run.is_bandit else list(FORMATS))
    return {"steps": point.steps, **export_policy(run.greedy_policy(agent), out, formats=formats)}


def export_policy(
    policy: Any, out: str | os.PathLike[str], *, formats: Sequence[str] = tuple(FORMATS)
) -> dict[str, Any]:
    """Exports any policy's greedy action. Returns the paths, and the inputs and outputs."""
    folder = locations.local_folder(out)
    if not formats or not set(formats) <= set(FORMATS):
        raise ValueError(f"formats: expected {' or '.join(FORMATS)}, got {formats!r}")
    if tf.nest.flatten(policy.policy_state_spec):
        raise ValueError("a recurrent policy needs its state too; save it with PolicySaver")
    inputs = _named("observation", policy.time_step_spec.observation)
    outputs = _named("action", policy.action_spec)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as model,
        tempfile.TemporaryDirectory("", ".", folder) as new,
    ):
        module = _module(policy, inputs, list(outputs))
        if "saved_model" in formats:
            tf.saved_model.save(module, new, {SIGNATURE: module.act})
        if "tflite" in formats:
            # Saved apart, since the converter would read a folder such as `run [1]` as a pattern.
            tf.saved_model.save(module, model, {SIGNATURE: module.act})
            Path(new, FORMATS["tflite"]).write_bytes(_tflite(model))
        # The file that makes a folder a SavedModel goes last.
        made = sorted(Path(new).iterdir(), key=lambda path: path.name == FORMATS["saved_model"])
        if taken := [folder / path.name for path in made if (folder / path.name).exists()]:
            raise FileExistsError(f"{taken[-1]} exists already; choose another folder (--out)")
        for path in made:
            path.rename(folder / path.name)
    paths = {"saved_model": folder, "tflite": folder / FORMATS["tflite"]}
    return {
        **{name: str(paths[name]) for name in formats},
        "signature": SIGNATURE,
        "inputs": {name: nests.describe(spec) for name, spec in inputs.items()},
        "outputs": {name: nests.describe(spec) for name, spec in outputs.items()},
    }


def _named(root: str, spec: Any) -> dict[str, tf.TensorSpec]:
    """Each leaf with a batch dimension, under a name that every runtime accepts."""
    named = {}
    for path, leaf in nests.leaves_by_path({root: spec}).items():
        name = re.sub(r"[^a-z0-9]", "_", path.lower())
        while name in named:
            name += "_"
        named[name] = tf.TensorSpec([None, *leaf.shape], leaf.dtype, name)
    return named


def _module(policy: Any, inputs: dict[str, tf.TensorSpec], outputs: list[str]) -> tf.Module:
    spec = policy.time_step_spec

    def act(*leaves: tf.Tensor) -> dict[str, tf.Tensor]:
        rows = tf.shape(leaves[0])[:1]
        observation = tf.nest.pack_sequence_as(spec.observation, leaves)
        step = TimeStep(tf.fill(rows, StepType.MID), tf.zeros(rows), tf.ones(rows), observation)
        actions = tf.nest.map_structure(
            greedy_action, policy.distribution(step).action, policy.action_spec
        )
        return dict(zip(outputs, tf.nest.flatten(actions), strict=True))

    # Only the traced function and its variables are kept, so no class of ours is named.
    module = tf.Module()
    module.act = tf.function(act, list(inputs.values()), autograph=False).get_concrete_function()
    module.weights = list(module.act.variables)
    return module


def _tflite(saved_model: str) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(saved_model)
    try:
        return converter.convert()
    except Exception as error:  # The converter's error class is private.
        ops = sorted(set(re.findall(r"'tf\.(\w+)' op", str(error))))
        if not ops:
            raise
        raise ValueError(
            f"TFLite has no built-in {', '.join(ops)} for this policy's dtypes; "
            "export it with --format saved_model"
        ) from error
