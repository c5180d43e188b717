import collections
import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import small_agent
from tf_agents.specs import array_spec, tensor_spec

from tfa_ext.utils import spec_from_json, spec_to_json


@st.composite
def leaves(draw):
    dtype = np.dtype(draw(st.sampled_from(["f2", "f4", "f8", "i1", "i4", "i8", "u1", "u8"])))
    shape, name = (
        draw(hnp.array_shapes(min_dims=0, max_side=2)),
        draw(st.none() | st.text(max_size=3)),
    )
    spec = array_spec.ArraySpec(shape, dtype, name)
    if draw(st.booleans()):
        bound_shape = draw(st.sampled_from([(), shape]))
        bounds = draw(hnp.arrays(dtype, (2, *bound_shape), elements={"allow_nan": False}))
        spec = array_spec.BoundedArraySpec(shape, dtype, *np.sort(bounds, 0), name)
    return tensor_spec.from_spec(spec) if draw(st.booleans()) else spec


nests = st.recursive(
    leaves(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3), inner, max_size=3)
        | st.dictionaries(st.integers(), inner, max_size=2).map(collections.OrderedDict)
    ),
    max_leaves=6,
)


@given(nests)
def test_round_trip(spec):
    text = spec_to_json(spec)
    json.loads(text, parse_constant=pytest.fail)
    back = spec_from_json(text)
    tf.nest.assert_same_structure(spec, back)
    for old, new in zip(tf.nest.flatten(spec), tf.nest.flatten(back), strict=True):
        assert (type(old), old.shape, old.dtype, old.name) == (
            type(new),
            new.shape,
            new.dtype,
            new.name,
        )
        for side in ("minimum", "maximum"):
            np.testing.assert_array_equal(getattr(old, side, 0), getattr(new, side, 0))


def test_named_tuples_of_tf_agents_come_back_as_themselves():
    context = small_agent().data_context
    for spec in (context.trajectory_spec, context.transition_spec):
        back = spec_from_json(spec_to_json(spec))
        assert type(back) is spec.__class__
        assert back == spec


def test_other_named_tuples_come_back_as_look_alikes():
    pair = collections.namedtuple("TimeStep", "a b")(tf.TensorSpec([None], tf.string), ())
    back = spec_from_json(spec_to_json(pair))
    assert (back, back._fields) == (pair, ("a", "b"))


@pytest.mark.parametrize(
    "text", ["", "[]", '{"version": 2, "spec": null}', "[" * 100_000], ids=range(4)
)
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a spec"):
        spec_from_json(text)
