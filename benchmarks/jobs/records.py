"""Writing and reading records, on TensorFlow 2.15: stock cannot write on NumPy 2."""

import itertools
import os
from typing import Any

from tfa_ext import utils  # isort: skip

import numpy as np
import tensorflow as tf
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.environments.tf_environment import TFEnvironment
from tf_agents.policies.tf_policy import TFPolicy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, Trajectory, time_step
from tf_agents.utils import example_encoding, example_encoding_dataset

from jobs import Job

BATCH = 256
_names = itertools.count()


def observations(data: str, rows: int) -> Any:
    """Stock knows no strings or booleans, so it gets `dict` and `text` in a form of their own."""
    rng = np.random.default_rng(0)
    if data == "vector":
        return rng.normal(size=(rows, 17)).astype(np.float32)
    if data == "image":
        frame = rng.integers(0, 255, (rows, 12, 12, 4), np.uint8)
        return frame.repeat(7, 1).repeat(7, 2)
    if data == "leaves":
        return {f"s{n}": rng.normal(size=(rows, 2)).astype(np.float32) for n in range(200)}
    if data == "stock_text":
        return rng.integers(32, 127, (rows, 10_000), np.uint8)
    if data == "text":
        lengths = rng.integers(5000, 15_001, rows)
        return np.array([rng.integers(32, 127, n, np.uint8).tobytes() for n in lengths], object)
    known = {
        "joints": rng.normal(size=(rows, 7)).astype(np.float32),
        "task": {"id": rng.integers(0, 10**6, rows), "tokens": rng.integers(0, 30_000, (rows, 8))},
    }
    if data == "stock_dict":
        return known
    names = np.array([b"pick up block %d" % n for n in rng.integers(0, 999, rows)], object)
    return known | {"contact": rng.random((rows, 4)) < 0.5, "goal": names}


def steps(data: str, rows: int) -> tuple[Any, Trajectory]:
    """The spec, and `rows` steps."""
    mid, ones = np.ones(rows, np.int32), np.ones(rows, np.float32)
    values = Trajectory(
        mid, observations(data, rows), np.ones((rows, 6), np.float32), (), mid, ones, ones
    )
    return tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), values), values


def one_by_one(values: Any) -> list[Any]:
    """Each row as a nest of its own."""
    return [tf.nest.map_structure(lambda x, i=i: x[i], values) for i in range(len(values.reward))]


def new_path() -> str:
    """An unused name."""
    return f"{os.getpid()}-{next(_names)}.tfrecord"


def write(ours: bool, data: str) -> Job:
    """Whole arrays to a file. Stock is handed its rows already taken apart."""
    count = 1000 if _is_large(data) else 100_000 if ours else 5000
    spec, values = steps(data, count)
    rows = [] if ours else one_by_one(values)
    serialize = None if ours else example_encoding.get_example_serializer(spec)

    def job() -> int:
        path = new_path()
        if ours:
            with utils.RecordWriter(path, spec) as writer:
                writer.write(values)
        else:
            with tf.io.TFRecordWriter(path) as writer:
                for row in rows:
                    writer.write(serialize(row))
        os.remove(path)
        return count

    return job


def load(ours: bool, data: str) -> Job:
    """A file to batches of 256."""
    count = 10_000 if _is_large(data) or not ours else 500_000
    path = new_path()
    spec, values = steps(data, count)
    with utils.RecordWriter(path, spec) as writer:
        writer.write(values)
    if ours:
        dataset = utils.load_tfrecord_dataset(path, batch_size=BATCH)
    else:
        dataset = example_encoding_dataset.load_tfrecord_dataset([path], add_batch_dim=False).batch(
            BATCH
        )
        dataset = dataset.with_options(utils.load_tfrecord_dataset(path).options())  # No autotuner.
    return lambda: sum(batch.reward.shape[0] for batch in dataset)


def decode(ours: bool, data: str) -> Job:
    """1,024 records to tensors, under `tf.function`."""
    spec, values = steps(data, 1024)
    records = tf.constant(utils.get_batch_serializer(spec)(values))
    decoder = tf.function(
        (utils if ours else example_encoding).get_example_decoder(spec, batched=True)
    )
    return lambda: decoder(records).reward.shape[0]


def single(ours: bool, data: str) -> Job:
    """One example at a time, to bytes."""
    spec, values = steps(data, 200)
    rows, serialize = (
        one_by_one(values),
        (utils if ours else example_encoding).get_example_serializer(spec),
    )
    return lambda: len(list(map(serialize, rows)))


class _Still(TFEnvironment):
    """Costs nothing, so that the observer is what gets timed."""

    def __init__(self, spec: Any, values: Any) -> None:
        action = tensor_spec.BoundedTensorSpec([6], tf.float32, -1, 1)
        super().__init__(time_step.time_step_spec(spec.observation), action, len(values.reward))
        step = time_step.TimeStep(
            values.step_type, values.reward, values.discount, values.observation
        )
        self._always = tf.nest.map_structure(tf.constant, step)

    def _current_time_step(self, *_: Any) -> Any:
        return self._always

    _reset = _step = _current_time_step


class _Idle(TFPolicy):
    def _action(self, time_step: Any, policy_state: Any, seed: Any = None) -> PolicyStep:
        return PolicyStep(tf.zeros([*time_step.reward.shape, 6]))


def observe(ours: bool, data: str, batch: int = BATCH) -> Job:
    """The observer in a compiled driver. Stock's takes a batch of 1 only."""
    spec, values = steps(data, batch if ours else 1)
    env = _Still(spec, values)
    policy = _Idle(env.time_step_spec(), env.action_spec(), clip=False)
    observer = (utils if ours else example_encoding_dataset).TFRecordObserver(new_path(), spec)
    count = env.batch_size * (4 if _is_large(data) and env.batch_size > 1 else 100)
    run = tf.function(DynamicStepDriver(env, policy, [observer], num_steps=count).run)
    return lambda: run() and count


def _is_large(data: str) -> bool:
    return data not in ("vector", "dict", "stock_dict")
