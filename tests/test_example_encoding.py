import io

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import python
from tf_agents.specs import ArraySpec
from tf_agents.utils import example_encoding as stock
from tf_agents.utils import nest_utils

from tfa_ext import utils

NUMBERS = [tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.complex64, tf.complex128]
NUMBERS += [tf.as_dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
STOCK_DTYPES = [
    "float16",
    "float32",
    "float64",
    "uint8",
    "int8",
    "uint16",
    "int16",
    "int32",
    "int64",
]
stock_writes = pytest.mark.skipif(np.__version__ >= "2", reason="stock cannot write on NumPy 2")

shapes = st.lists(st.integers(0, 3), max_size=2) | st.lists(st.integers(1, 2), max_size=1).map(
    lambda s: [None, *s]
)
specs = st.recursive(
    st.builds(tf.TensorSpec, shapes, st.sampled_from([*NUMBERS, tf.bool, tf.string, tf.int64])),
    lambda inner: (
        st.tuples(inner, inner)
        | st.dictionaries(st.text("aé b", max_size=2), inner, min_size=1, max_size=3)
    ),
    max_leaves=5,
)


def random_value(spec, rng):
    """Any bit pattern: NaN payloads, signed zeros and extreme integers."""
    shape = [rng.integers(0, 70) if size is None else size for size in spec.shape]
    dtype, count = np.dtype(tf.as_dtype(spec.dtype).as_numpy_dtype), int(np.prod(shape))
    if dtype.kind == "O":
        texts = [rng.bytes(rng.choice([0, 3, 200])) + b"\0" * rng.integers(2) for _ in range(count)]
        return np.array(texts, object).reshape(shape)
    if dtype.kind == "b" or (dtype == np.int64 and rng.random() < 0.5):
        return rng.integers(0, 2, shape).astype(dtype)
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape)


def assert_identical(expected, found):
    tf.nest.assert_same_structure(expected, found)
    for old, new in zip(tf.nest.flatten(expected), tf.nest.flatten(found), strict=True):
        new = np.asarray(
            new.numpy() if hasattr(new, "numpy") else new, object if old.dtype == object else None
        )
        assert (old.dtype, old.shape) == (new.dtype, new.shape)
        assert (
            old.tolist() == new.tolist() if old.dtype == object else old.tobytes() == new.tobytes()
        )


@given(specs, st.integers(0, 999), st.integers(3, 6))
def test_random_nests_round_trip_bit_for_bit(spec, seed, count):
    rng = np.random.default_rng(seed)
    rows = [tf.nest.map_structure(lambda leaf: random_value(leaf, rng), spec) for _ in range(count)]
    records = list(map(utils.get_example_serializer(spec), rows))
    columns = tf.nest.map_structure(
        lambda leaf, *values: list(values) if None in leaf.shape.as_list() else np.stack(values),
        spec,
        *rows,
    )
    assert utils.get_batch_serializer(spec)(columns) == records
    # Protobuf itself finds the same features, and no shorter way to write them.
    example = utils.get_example_encoder(spec)(rows[0])
    assert set(example.features.feature) == {
        p for p, _ in nest_utils.flatten_with_joined_paths(spec)
    }
    assert len(example.SerializeToString()) == len(records[0])
    assert_identical(rows[0], utils.get_example_decoder(spec)(records[0]))
    batch = utils.get_example_decoder(spec, batched=True)(records)
    assert_identical(rows[-1], tf.nest.map_structure(lambda leaf: leaf[count - 1], batch))


def stock_case():
    spec = {name: ArraySpec((2, 3), name) for name in STOCK_DTYPES} | {
        "in": (ArraySpec((), "int32"),)
    }
    rng = np.random.default_rng(0)
    return spec, tf.nest.map_structure(
        lambda s: rng.integers(0, 120, s.shape).astype(s.dtype), spec
    )


def test_stock_reads_ours():
    spec, value = stock_case()
    assert_identical(
        value, stock.get_example_decoder(spec)(utils.get_example_serializer(spec)(value))
    )


@stock_writes
def test_stock_writes_the_same_example():
    spec, value = stock_case()
    assert stock.get_example_encoder(spec)(value) == utils.get_example_encoder(spec)(value)
    assert_identical(
        value, utils.get_example_decoder(spec)(stock.get_example_serializer(spec)(value))
    )


def test_shapes_are_static_in_graphs():
    spec = {
        "a": tf.TensorSpec([2], tf.uint64),
        "b": tf.TensorSpec([None, 3]),
        "c": tf.TensorSpec([4, 4, 3], tf.uint8),
    }
    value = tf.nest.map_structure(lambda leaf: random_value(leaf, np.random.default_rng(0)), spec)
    records = tf.data.Dataset.from_tensors(utils.get_example_serializer(spec, True)(value)).repeat(
        4
    )
    assert records.map(utils.get_example_decoder(spec, False, True)).element_spec == spec
    batches = records.batch(2, drop_remainder=True).map(utils.get_example_decoder(spec, True, True))
    assert batches.element_spec["a"].shape == [2, 2]
    assert batches.element_spec["c"].shape[1:] == [4, 4, 3]
    assert next(iter(batches))["b"].shape == [2, None, 3]


@pytest.mark.parametrize(
    ("dtype", "value", "expected"),
    [
        ("float32", 1.0, 1),
        ("float32", [1, 2.5], [1, 2.5]),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("int32", np.array([7], ">i4"), [7]),
        ("float64", np.arange(6.0).reshape(2, 3).T, [[0, 3], [1, 4], [2, 5]]),
        ("string", ["é", b"\0"], ["é".encode(), b"\0"]),
        ("int64", tf.constant([-1, 300], tf.int64), [-1, 300]),
    ],
)
def test_values_as_users_pass_them(dtype, value, expected):
    spec = tf.TensorSpec(np.shape(expected), dtype)
    decoded = utils.get_example_decoder(spec)(utils.get_example_serializer(spec)(value))
    assert np.asarray(decoded).tolist() == expected


F32 = ArraySpec((), np.float32)


@pytest.mark.parametrize(
    ("spec", "value", "message"),
    [
        ({"a": F32, "b": F32}, {"z": 1.0, "b": 2.0}, "missing key 'a'; unexpected key 'z'"),
        (
            {"o": {"j": ArraySpec((7,), "f4")}},
            {"o": {"j": np.zeros(6)}},
            r"o/j: expected float32 \(7,\), got float64 \(6,\)",
        ),
        ({"a": F32}, {"a": np.float64(1)}, "a: expected float32.*float64"),
        ({"a": F32}, {"a": 1e40}, "a: .*overflow"),
        ({"a": F32}, {"a": None}, "a: expected float32"),
        ({"a": ArraySpec((), "u1")}, {"a": 300}, "a: .*out of range"),
        ({"a": ArraySpec((), "i4")}, {"a": 1.5}, "a: .*float64"),
        ({"a": tf.TensorSpec([], tf.string)}, {"a": 1}, "a: expected bytes or str, got int"),
        ({"a": (F32, F32)}, {"a": (1.0,)}, "a: expected a tuple of 2"),
        ({"a": F32, "b": ()}, {"a": 1.0, "b": 1.0}, "b: expected a tuple of 0"),
        ({"a/b": F32, "a": {"b": F32}}, None, r"\('a', 'b'\) and \('a/b',\)"),
        ({"a": tf.TensorSpec([2, None])}, None, "a: only the first dimension"),
        ({"a": tf.TensorSpec([], tf.variant)}, None, "a: cannot store"),
    ],
)
def test_errors_name_the_leaf(spec, value, message):
    with pytest.raises(ValueError, match=message):
        utils.get_example_serializer(spec)(value)


def test_batches_of_unequal_length_are_refused_and_empty_ones_work():
    serialize = utils.get_batch_serializer({"a": F32, "b": F32})
    with pytest.raises(ValueError, match="b: expected 2 rows, as in a, got 1"):
        serialize({"a": [1, 2], "b": [1]})
    assert serialize({"a": [], "b": []}) == []


def test_a_record_of_another_size_is_not_reshaped_to_fit():
    record = utils.get_example_serializer(ArraySpec((4,), "i4"))([1, 2, 3, 4])
    with pytest.raises(tf.errors.InvalidArgumentError):
        utils.get_example_decoder(ArraySpec((2,), "i4"), batched=True)([record])


@pytest.mark.parametrize("shape", [(8, 9, 1), (8, 9, 2), (8, 9, 3), (8, 9, 4), (2, 64, 64)])
def test_images_are_lossless_by_default(shape):
    spec = ArraySpec(shape, np.uint8)
    mask = np.random.default_rng(0).integers(0, 2, shape, np.uint8)
    for quality in [None] if shape[2] in (1, 3) else [None, 50]:
        record = utils.get_example_serializer(spec, True, quality)(mask)
        assert_identical(mask, utils.get_example_decoder(spec, compress_image=True)(record))
    if shape[2] <= 4:
        assert_identical(mask, stock.get_example_decoder(spec, compress_image=True)(record))
    with pytest.raises(ValueError, match="expected uint8"):
        utils.get_example_serializer(spec, True)(mask.transpose(1, 0, 2))


def test_jpeg_on_request_is_stocks():
    spec = ArraySpec((16, 16, 3), np.uint8)
    image = np.random.default_rng(0).integers(0, 255, spec.shape, np.uint8)
    example = utils.get_example_encoder(spec, True, 80)(image)
    assert example == stock.get_example_encoder(spec, True, 80)(image)
    assert Image.open(io.BytesIO(example.features.feature[""].bytes_list.value[0])).format == "JPEG"
    decoded = [
        m.get_example_decoder(spec, compress_image=True)(example.SerializeToString())
        for m in (utils, stock)
    ]
    np.testing.assert_array_equal(*decoded)


def test_another_process_writes_the_same_bytes():
    code = (
        "from tfa_ext import utils; import tensorflow as tf; keys = 'abcdefgh'; "
        "spec = dict.fromkeys(keys, tf.TensorSpec([])); "
        "data = utils.get_example_serializer(spec)(dict.fromkeys(keys, 1))"
    )
    here = {}
    exec(code, here)
    assert python("-c", code + "; print(data.hex())").stdout.strip() == here["data"].hex()
