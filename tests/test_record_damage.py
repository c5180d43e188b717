"""Damage is never silent, and whatever is whole can be salvaged."""

import resource
import signal

import numpy as np
import pytest
import tensorflow as tf
from support import python

from tfa_ext import analysis, utils
from tfa_ext.utils.records import framing
from tfa_ext.utils.records.manifest import Manifest

NUMBER = tf.TensorSpec([], tf.int32)
RECORD = 16 + len(utils.get_example_serializer(NUMBER)(0))

WRITER = """
import os, resource, signal, sys
from tfa_ext import utils
import numpy as np, tensorflow as tf
writer = utils.RecordWriter(sys.argv[1], tf.TensorSpec([], tf.int32), {options})
writer.write(np.arange(5000, dtype=np.int32))
writer.flush()
writer.write(np.arange(5000, 90_000, dtype=np.int32))
"""


def write(path, count=10, **options):
    with utils.RecordWriter(path, NUMBER, **options) as writer:
        writer.write(np.arange(count, dtype=np.int32))
    return path


def read(source, **options):
    batches = utils.load_tfrecord_dataset(source, batch_size=100_000, **options)
    return [item for batch in batches.as_numpy_iterator() for item in batch.tolist()]


@pytest.mark.parametrize("ours", [True, False])
def test_a_cut_at_every_byte_of_the_last_record(tmp_path, ours):
    path = write(tmp_path / "cut.tfrecord")
    content = path.read_bytes()
    if not ours:
        (tmp_path / "cut.tfrecord.json").unlink()
    # A stock file has no count, so a cut between two records cannot show.
    for missing in range(1, RECORD + ours):
        path.write_bytes(content[:-missing])
        with pytest.raises(tf.errors.OpError, match=r"cut\.tfrecord"):
            read(path)
        report = utils.salvage(path, tmp_path / str(missing))
        assert report.damage
        assert read(tmp_path / str(missing)) == list(range(9))


def test_every_flipped_byte_is_found_and_costs_one_record(tmp_path):
    path = write(tmp_path / "flip.tfrecord")
    content = path.read_bytes()
    expected = next(framing.read(str(path), 1 << 20))
    for position in range(len(content)):
        path.write_bytes(
            content[:position] + bytes([content[position] ^ 4]) + content[position + 1 :]
        )
        for block_bytes in (7, 1 << 20):
            blocks = list(framing.read(str(path), block_bytes))
            assert sum(isinstance(block, framing.Damage) for block in blocks) == 1
            kept = [record for block in blocks if isinstance(block, list) for record in block]
            assert kept == expected[: position // RECORD] + expected[position // RECORD + 1 :]
    for check in (read, analysis.inspect_dataset):
        with pytest.raises(tf.errors.OpError, match=r"flip\.tfrecord: wrong checksum"):
            check(path)


def test_no_window_spans_a_salvaged_gap(tmp_path):
    path = write(tmp_path / "a", 12, num_envs=2)
    content = path.read_bytes()
    path.write_bytes(content[: 5 * RECORD] + bytes(RECORD) + content[6 * RECORD :])
    assert utils.salvage(path, tmp_path / "new").records == 11
    pairs = read(tmp_path / "new", as_experience=True)
    assert pairs == [[0, 2], [1, 3], [2, 4], [6, 8], [7, 9], [8, 10], [9, 11]]
    with pytest.raises(FileExistsError):
        utils.salvage(path, tmp_path)


@pytest.mark.parametrize("shard", [1, 3])
def test_a_missing_shard(tmp_path, shard):
    write(tmp_path / "old/a.tfrecord", 8, shard_bytes=2 * RECORD)
    for path in (tmp_path / "old").glob(f"a-0000{shard}*"):
        path.unlink()
    for source in (tmp_path / "old", tmp_path / "old/*.tfrecord"):
        with pytest.raises(
            utils.DamagedDataError, match=f"a-0000{shard}.tfrecord: the file is missing"
        ):
            read(source)
    utils.salvage(tmp_path / "old", tmp_path / "new")
    assert read(tmp_path / "new") == [n for n in range(8) if n // 2 != shard]


@pytest.mark.parametrize(
    ("options", "ending", "status"),
    [
        ("", "os.kill(os.getpid(), signal.SIGKILL)", -signal.SIGKILL),
        (
            "compression='GZIP', shard_bytes=10**6",
            "os.kill(os.getpid(), signal.SIGKILL)",
            -signal.SIGKILL,
        ),
        ("", "raise KeyError", 1),
    ],
)
def test_a_writer_that_dies(tmp_path, options, ending, status):
    assert (
        python("-c", WRITER.format(options=options) + ending, tmp_path / "old/a").returncode
        == status
    )
    with pytest.raises(utils.DamagedDataError, match="old/a: unfinished"):
        read(tmp_path / "old")
    kept = utils.salvage(tmp_path / "old", tmp_path / "new").records
    assert kept >= 5000
    assert read(tmp_path / "new") == list(range(kept))


def test_a_full_disk(tmp_path):
    writer = utils.RecordWriter(tmp_path / "old/a", NUMBER)
    writer.write(np.arange(5000, dtype=np.int32))
    writer.flush()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_001, limits[1]))
    try:
        with pytest.raises(OSError, match="old/a: left unfinished"):
            writer.write(np.arange(5000, 500_000, dtype=np.int32))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.close()
    with pytest.raises(utils.DamagedDataError, match="unfinished"):
        read(tmp_path / "old")
    assert utils.salvage(tmp_path / "old", tmp_path / "new").records == 5_000_001 // RECORD


def test_an_error_in_the_with_block_leaves_it_unfinished(tmp_path):
    with (
        pytest.raises(ValueError, match="expected int32"),
        utils.RecordWriter(tmp_path / "a", NUMBER) as writer,
    ):
        writer.write(np.zeros(2))
    with pytest.raises(utils.DamagedDataError, match="unfinished"):
        read(tmp_path)


def test_salvage_goes_on_past_a_dataset_with_no_spec(tmp_path):
    for name in "ab":
        with utils.RecordWriter(tmp_path / f"in/{name}.tfrecord", tf.TensorSpec([])) as writer:
            writer.write(np.zeros(3, "f"))
    (tmp_path / "in/a.tfrecord.spec").unlink()
    report = utils.salvage(tmp_path / "in", tmp_path / "out")
    assert report.records == 3
    assert "a.tfrecord: left out" in report.damage[0]


def test_a_writer_keeps_its_folder_when_the_process_leaves_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with utils.RecordWriter("data/a.tfrecord", tf.TensorSpec([])) as writer:
        monkeypatch.chdir("data")
        writer.write(np.ones(3, "f"))
    assert len(list(utils.load_tfrecord_dataset(tmp_path / "data"))) == 3


def test_a_garbled_manifest_does_not_mix_environments(tmp_path):
    write(tmp_path / "old/a", 5, num_envs=2)
    (tmp_path / "old/a.json").write_text("")
    utils.salvage(tmp_path / "old", tmp_path / "new")
    assert read(tmp_path / "new", as_experience=True) == [[0, 2], [1, 3], [2, 4]]


@pytest.mark.parametrize(
    "reader", [read, utils.train_test_split, lambda path: analysis.estimate_value(path, [0])]
)
def test_a_shard_that_collect_never_started(tmp_path, reader):
    (tmp_path / "a.tfrecord.json").write_bytes(Manifest().encode())
    with pytest.raises(utils.DamagedDataError, match="unfinished"):
        reader(tmp_path)
