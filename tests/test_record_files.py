"""Writing, loading and regrouping datasets."""

import gc
import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, Tracking, python, small_agent
from tf_agents.drivers.dynamic_step_driver import DynamicStepDriver
from tf_agents.drivers.py_driver import PyDriver
from tf_agents.policies.random_py_policy import RandomPyPolicy
from tf_agents.specs import ArraySpec, BoundedTensorSpec
from tf_agents.trajectories import Trajectory, Transition
from tf_agents.utils import example_encoding_dataset as stock

from tfa_ext import agents, environments, utils
from tfa_ext.utils import RecordWriter, TFRecordObserver, load_tfrecord_dataset

NUMBER = tf.TensorSpec([], tf.int64)
STEP = {"step_type": tf.TensorSpec([], tf.int32), "n": NUMBER}


def write(path, numbers, **options):
    with RecordWriter(path, NUMBER, **options) as writer:
        writer.write(np.asarray(numbers, np.int64))
    return path


def read(source, key=None, **options):
    dataset = load_tfrecord_dataset(source, add_batch_dim=False, **options)
    return [(item[key] if key else item).tolist() for item in dataset.as_numpy_iterator()]


def write_episodes(path, envs=3, length=4, rows=10, **options):
    """Step t of environment e is numbered 100 e + t; its episodes start where t + e divides."""
    time, env = np.divmod(np.arange(rows * envs), envs)
    with RecordWriter(path, STEP, num_envs=envs, **options) as writer:
        writer.write({"step_type": np.int32((time + env) % length != 0), "n": 100 * env + time})
    return path


@settings(max_examples=25)
@given(
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(0, 40),
    st.none() | st.integers(1, 200),
    st.sampled_from([None, "GZIP"]),
)
def test_windows_are_all_the_runs_of_one_environment(
    tmp_path_factory, envs, length, count, shard_bytes, compression
):
    folder = tmp_path_factory.mktemp("windows")
    write(
        folder / "a.tfrecord",
        range(count),
        num_envs=envs,
        shard_bytes=shard_bytes,
        compression=compression,
    )
    expected = [[i + envs * k for k in range(length)] for i in range(count - envs * (length - 1))]
    assert read(folder, num_steps=length) == expected
    if shard_bytes and not compression:
        assert all(p.stat().st_size <= max(shard_bytes, 32) for p in folder.glob("*.tfrecord"))


def test_pairs_never_join_two_files_and_steps_come_in_stocks_order(tmp_path):
    paths = [str(write(tmp_path / "a", range(6))), str(write(tmp_path / "b", [10, 11, 12]))]
    pairs = sorted(read(paths, as_experience=True))
    assert pairs == [[0, 1], [1, 2], [2, 3], [3, 4], [4, 5], [10, 11], [11, 12]]
    for options in ({}, {"num_parallel_reads": 1}, {"add_batch_dim": False}):
        ours, theirs = (m.load_tfrecord_dataset(paths, **options) for m in (utils, stock))
        assert ours.element_spec == theirs.element_spec
        np.testing.assert_array_equal(list(ours), list(theirs))


def test_a_dataset_of_many_blocks_streams_whole(tmp_path):
    path = write(tmp_path / "a", range(150_000), num_envs=7)
    windows = np.concatenate(list(load_tfrecord_dataset(path, num_steps=3, batch_size=1000)))
    np.testing.assert_array_equal(windows, np.arange(150_000 - 14)[:, None] + [0, 7, 14])
    mixed = load_tfrecord_dataset(path, batch_size=4096, shuffle=True, shuffle_bytes=3 << 20)
    np.testing.assert_array_equal(np.sort(np.concatenate(list(mixed))), np.arange(150_000))


def test_records_longer_than_a_block(tmp_path):
    texts = [b"a", b"b" * 3_000_000, b"", b"c" * 1_500_000]
    with RecordWriter(tmp_path / "a", tf.TensorSpec([], tf.string)) as writer:
        writer.write(texts)
    assert next(iter(load_tfrecord_dataset(tmp_path, batch_size=9))).numpy().tolist() == texts


def test_a_file_a_folder_and_a_glob_with_awkward_names(tmp_path):
    folder = tmp_path / "données [1] x"
    path = write(folder / "é 1.tfrecord", range(9), shard_bytes=100)
    (folder / "notes.json").write_text("not even JSON")
    for source in (
        path,
        str(path),
        folder,
        tmp_path / "donn*" / "*",
        sorted(folder.glob("*.tfrecord")),
    ):
        assert read(source, as_experience=True) == [[i, i + 1] for i in range(8)]
    with pytest.raises(FileNotFoundError, match="nothing"):
        read(tmp_path / "nothing")


def test_batches_and_seeded_shuffling(tmp_path):
    path = write(tmp_path / "a", range(10))
    assert read(path, batch_size=4) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    whole = load_tfrecord_dataset(path, batch_size=4, num_steps=2, drop_remainder=True)
    assert (whole.element_spec.shape, len(list(whole))) == ([4, 2], 2)
    twice = [
        int(x)
        for x in load_tfrecord_dataset(path, add_batch_dim=False, shuffle=True, seed=1).repeat(2)
    ]
    assert twice[:10] == read(path, shuffle=True, seed=1) != twice[10:]
    assert sorted(twice[:10]) == sorted(twice[10:]) == list(range(10)) != twice[:10]


def test_a_custom_decoder_and_a_partial_spec(tmp_path):
    path = write_episodes(tmp_path / "a", envs=2, rows=2)
    decoder = utils.get_example_decoder(STEP)
    assert read(path, "n", decoder=decoder, as_experience=True, batch_size=2) == [
        [[0, 1], [100, 101]]
    ]
    assert read(path, "n", spec={"n": NUMBER}, episodes=True) == [[0, 1], [100, 101]]


def test_episodes_regroup_across_environments_and_shards(tmp_path):
    write_episodes(tmp_path / "a", envs=2, rows=6, shard_bytes=150)
    found = sorted(read(tmp_path, "n", episodes=True, shuffle=True))
    assert found == [[0, 1, 2, 3], [4, 5], [100, 101, 102], [103, 104, 105]]


def test_written_episodes_stay_apart_and_stock_reads_them(tmp_path):
    with RecordWriter(tmp_path / "a", NUMBER) as writer:
        writer.write_episode([1, 2, 3])
        writer.write_episode([7, 8])
    assert read(tmp_path, episodes=True) == [[1, 2, 3], [7, 8]]
    assert read(tmp_path, as_experience=True) == [[1, 2], [2, 3], [7, 8]]
    assert [int(x[0]) for x in stock.load_tfrecord_dataset([str(tmp_path / "a")])] == [
        1,
        2,
        3,
        7,
        8,
    ]


def test_splits_keep_episodes_whole(tmp_path):
    write_episodes(tmp_path / "a")
    everything = sorted(read(tmp_path, "n", episodes=True))

    def listed(dataset):
        return sorted(item["n"].tolist() for item in dataset.as_numpy_iterator())

    train, test = map(listed, utils.train_test_split(tmp_path, 0.3, episodes=True))
    assert (sorted(train + test), len(test)) == (everything, round(0.3 * len(everything)))
    pairs = listed(utils.train_test_split(tmp_path, 0.3, as_experience=True)[0])
    assert pairs == [episode[i : i + 2] for episode in train for i in range(len(episode) - 1)]
    folds = [tuple(map(listed, fold)) for fold in utils.k_folds(tmp_path, 3, episodes=True)]
    assert all(sorted(train + test) == everything for train, test in folds)
    assert sorted(episode for _, test in folds for episode in test) == everything
    with pytest.raises(ValueError, match="at least 50 episodes"):
        utils.k_folds(tmp_path, 50)


@pytest.mark.parametrize("envs", [1, 3])
def test_the_observer_in_a_compiled_driver_feeds_an_agent(tmp_path, envs):
    env = environments.load(Tracking, batch_size=envs, seed=0)
    agent = small_agent(env.observation_spec(), env.action_spec())
    with (
        TFRecordObserver(tmp_path / "a", agent.collect_data_spec) as steps,
        TFRecordObserver(tmp_path / "b", agent.data_context.transition_spec) as transitions,
    ):
        driver = DynamicStepDriver(env, agent.policy, [steps], [transitions], num_steps=25 * envs)
        tf.function(driver.run)()
    (pairs,) = load_tfrecord_dataset(tmp_path / "a", as_experience=True, batch_size=999)
    (truth,) = load_tfrecord_dataset(tmp_path / "b", batch_size=999)
    assert (type(pairs), type(truth)) == (Trajectory, Transition)
    np.testing.assert_array_equal(pairs.observation[:, 1], truth.next_time_step.observation[:-envs])
    assert np.isfinite(agent.train(pairs).loss)
    assert len(list(load_tfrecord_dataset(tmp_path / "b", episodes=True))) == 3 * envs
    theirs = stock.load_tfrecord_dataset([str(tmp_path / "a")], as_trajectories=True)
    np.testing.assert_array_equal(
        tf.concat([x.action for x in theirs], 0), truth.action_step.action
    )


def test_the_observer_in_a_python_driver_and_unbatched(tmp_path):
    env = environments.load("CartPole-v1", batch_size=2).pyenv
    policy = RandomPyPolicy(env.time_step_spec(), env.action_spec())
    with TFRecordObserver(tmp_path / "a", policy.collect_data_spec, py_mode=True) as observer:
        PyDriver(env, policy, [observer], max_steps=6).run(env.reset())
    assert len(list(load_tfrecord_dataset(tmp_path / "a", as_experience=True))) == 4
    with TFRecordObserver(tmp_path / "b", {"n": ArraySpec((), np.int64)}, py_mode=True) as observer:
        observer({"n": 4})
        observer.write(np.array([5]))
        with pytest.raises(ValueError, match="expected a batch of 1, as before, got 2"):
            observer({"n": [1, 2]})
    assert read(tmp_path / "b", "n") == [4, 5]


def test_the_observer_takes_ragged_and_string_leaves_in_a_graph(tmp_path):
    spec = {"r": tf.TensorSpec([None], tf.int32), "s": tf.TensorSpec([], tf.string)}
    with TFRecordObserver(tmp_path / "a", spec) as observer:
        for _ in range(2):
            tf.function(observer)(
                {"r": tf.ragged.constant([[1, 2], []]), "s": tf.constant(["a", "b\0"])}
            )
    (windows,) = load_tfrecord_dataset(tmp_path, num_steps=2, batch_size=2)
    assert windows["r"].to_list() == [[[1, 2], [1, 2]], [[], []]]
    assert windows["s"].numpy().tolist() == [[b"a", b"a"], [b"b\0", b"b\0"]]
    assert read(tmp_path, "r") == [[1, 2], []] * 2


def test_a_stock_script_that_never_closes_still_works(tmp_path):
    observer = TFRecordObserver(tmp_path / "a", NUMBER, compression="GZIP")
    observer(np.array([1]))
    observer.flush()
    observer(np.array([2]))
    assert read(tmp_path) == [1]
    del observer
    gc.collect()
    assert read(tmp_path) == [1, 2]


def test_nothing_is_overwritten_unasked(tmp_path):
    path = write(tmp_path / "a.tfrecord", range(9), shard_bytes=100)
    for attempt in (lambda: write(path, [0]), lambda: write(tmp_path / "a-00001.tfrecord", [0])):
        with pytest.raises(FileExistsError, match="exists"):
            attempt()
    with pytest.raises(FileExistsError):
        utils.encode_spec_to_file(tmp_path / "a-00000.tfrecord", NUMBER)
    with pytest.raises(TypeError):
        write(path, [0], overwrite=True, metadata={"not JSON": object()})
    assert read(tmp_path) == list(range(9))
    write(path, [5], overwrite=True)
    assert read(tmp_path) == [5]
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize("writer", ["ours", "stock"])
def test_the_data_says_how_its_images_are_stored(tmp_path, writer):
    spec, image = ArraySpec((8, 8, 3), np.uint8), np.full((8, 8, 3), 200, np.uint8)
    module = utils if writer == "ours" else stock
    observer = module.TFRecordObserver(str(tmp_path / "a"), spec, py_mode=True, compress_image=True)
    observer(image)
    observer.close()
    np.testing.assert_array_equal(read(tmp_path), [image])


def test_stock_files_plain_or_gzipped(tmp_path):
    serialize = utils.get_example_serializer(NUMBER)
    for name, compression in (("a", ""), ("b", "GZIP")):
        stock.encode_spec_to_file(str(tmp_path / f"{name}.spec"), NUMBER)
        with tf.io.TFRecordWriter(str(tmp_path / name), compression) as writer:
            for number in (1, 500, 2):
                writer.write(serialize(number))
        assert read(tmp_path / name) == [1, 500, 2]
    ours = str(write(tmp_path / "c", [3], compression="GZIP"))
    assert list(tf.data.TFRecordDataset(ours, "GZIP").as_numpy_iterator()) == [serialize(3)]


@pytest.mark.skipif(np.__version__ >= "2", reason="stock cannot write on NumPy 2")
def test_trajectories_that_stock_recorded(tmp_path):
    env = environments.load("Pendulum-v1", seed=0)
    policy = agents.RandomPolicy(env.time_step_spec(), env.action_spec())
    observers = [
        m.TFRecordObserver(str(tmp_path / m.__name__), policy.trajectory_spec)
        for m in (stock, utils)
    ]
    DynamicStepDriver(env, policy, observers, num_steps=5).run()
    batches = []
    for observer in observers:
        observer.close()
        batches += load_tfrecord_dataset(observer.output_path, batch_size=5)
    tf.nest.map_structure(np.testing.assert_array_equal, *batches)


def test_spec_files(tmp_path):
    spec = small_agent().data_context.transition_spec
    utils.encode_spec_to_file(tmp_path / "a.spec", spec)
    back = utils.parse_encoded_spec_from_file(tmp_path / "a.spec")
    assert back == spec == stock.parse_encoded_spec_from_file(str(tmp_path / "a.spec"))
    assert back.time_step.is_first
    (tmp_path / "b.spec").touch()
    with pytest.raises(utils.DamagedDataError, match=r"b\.spec.*empty"):
        utils.parse_encoded_spec_from_file(tmp_path / "b.spec")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (tf.TensorSpec([2], tf.int64), r"n: expected int64 \(\)"),
        (BoundedTensorSpec([], tf.int64, 0, 1), "n: expected the minimum"),
    ],
)
def test_specs_that_differ_are_named(tmp_path, other, message):
    for name, leaf in (("a", NUMBER), ("b", other)):
        RecordWriter(tmp_path / name, {"n": leaf}).close()
    with pytest.raises(OSError, match=rf"b\.spec differs from .*a\.spec: {message}"):
        read(tmp_path)


def test_the_manifest_and_its_loss(tmp_path):
    write(tmp_path / "a", range(6), num_envs=2, metadata={"by": "hand"})
    manifest = json.loads((tmp_path / "a.json").read_text())
    assert manifest["files"] == [{"records": 6, "bytes": (tmp_path / "a").stat().st_size}]
    assert (manifest["version"], manifest["metadata"]) == (1, {"by": "hand"})
    (tmp_path / "a.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(utils.DamagedDataError, match=r"a\.json.*version 1, got 2"):
        read(tmp_path)
    (tmp_path / "a.json").unlink()
    with pytest.raises(FileNotFoundError, match="several environments"):
        read(tmp_path)


def test_a_dataset_of_format_1_still_loads():
    episodes = sorted(read(ROOT / "tests/data/dataset_v1", "n", episodes=True))
    assert episodes == [[0, 1, 2, 3], [4, 5], [100, 101, 102], [103, 104, 105]]


def test_the_example_script(tmp_path):
    done = python(ROOT / "examples/generate_dataset.py", tmp_path)
    assert done.stdout.startswith("16 episodes, mean return"), done.stderr
    assert float(done.stdout.split()[-1]) > -400  # Random actions earn -1200.


def test_overwriting_touches_only_its_own_dataset(tmp_path):
    dated = write(tmp_path / "run-20240101.tfrecord", [1])
    forgotten = TFRecordObserver(tmp_path / "run.tfrecord", NUMBER)
    forgotten(np.array([2]))
    path = write(tmp_path / "run.tfrecord", range(9), shard_bytes=100, overwrite=True)
    del forgotten
    gc.collect()
    assert (read(dated), read(path)) == ([1], list(range(9)))


def test_no_pair_spans_a_reset_in_mid_episode(tmp_path):
    env = environments.load("tf/CartPole", batch_size=4, seed=0)
    policy = agents.RandomPolicy(env.time_step_spec(), env.action_spec())
    with TFRecordObserver(tmp_path / "a", policy.trajectory_spec) as observer:
        for _ in range(3):
            DynamicStepDriver(env, policy, [observer], num_steps=12).run(env.reset())
    (pairs,) = load_tfrecord_dataset(tmp_path, as_experience=True, batch_size=99)
    assert pairs.step_type[:, 1].numpy().tolist() == [1] * (3 * 4 * 2)
