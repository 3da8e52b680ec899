"""The windowed readers must agree with a whole-body decoder, on good bodies and damaged ones."""

import json

import msgpack
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ndops import windows, wire
from ndops.errors import DecodeError
from ndops.formats import JSON, MSGPACK
from ops_core import dtypes
from ops_core.errors import NdopsError

seeded = settings(derandomize=True, deadline=None, max_examples=100)

texts = st.text('ab"\\[]{},: é\n', max_size=3)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | texts
scalars |= st.floats(allow_nan=False, allow_infinity=False)


def documents(leaves):
    return st.lists(
        st.recursive(
            leaves, lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=25
        ),
        min_size=1,
        max_size=4,
    )


@st.composite
def damaged(draw, bodies):
    body = bytearray(draw(bodies))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(body)))
        patch = st.binary(max_size=2) | st.sampled_from([b",", b"]", b"[", b"}", b'"', b":"])
        body[start : start + draw(st.integers(0, 2))] = draw(patch)
    return bytes(body)


@pytest.fixture(scope="module")
def tiny_windows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "JSON_WINDOW", 72)
        patch.setattr(windows, "MSGPACK_WINDOW", 16)
        yield


def read(reader, body):
    return reader(memoryview(body), lambda values, containers: None).read()


@seeded
@given(document=documents(scalars), indent=st.sampled_from([None, 0, 1]))
def test_json_in_windows_equals_json(tiny_windows, document, indent):
    assert read(windows.JsonReader, json.dumps(document, indent=indent).encode()) == document


@seeded
@given(document=documents(scalars | st.binary(max_size=40)))
def test_msgpack_in_windows_equals_msgpack(tiny_windows, document):
    assert read(windows.MsgpackReader, msgpack.packb(document)) == document


@seeded
@given(body=damaged(documents(scalars).map(msgspec.json.encode)))
def test_damaged_json_is_refused_or_read_as_json_is(tiny_windows, body):
    try:
        document = read(windows.JsonReader, body)
    except DecodeError:
        return
    assert document == json.loads(body)


@seeded
@given(body=damaged(documents(scalars | st.binary(max_size=40)).map(msgpack.packb)))
def test_damaged_msgpack_is_refused_or_read_as_msgpack_is(tiny_windows, body):
    try:
        document = read(windows.MsgpackReader, body)
    except DecodeError:
        return
    expected = msgpack.unpackb(body, strict_map_key=False)
    assert msgpack.packb(document) == msgpack.packb(expected)


@pytest.mark.parametrize("form", [JSON, MSGPACK])
@pytest.mark.parametrize("dtype", dtypes.ALL)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3), (3, 20000)])
def test_tensors_come_back_unchanged(form, dtype, shape):
    array = np.asarray(np.random.default_rng(0).uniform(0, 100, shape)).astype(dtype)
    body = b"".join(form.encode([wire.write_tensor(array), wire.write_tensor(array.T, "t")]))
    first, second = map(wire.read_tensor, form.decode(body))
    np.testing.assert_array_equal(first, array, strict=True)
    np.testing.assert_array_equal(second, array.T, strict=True)


@pytest.mark.parametrize("depth", [49, 2000, 20_000, 200_000])
def test_deep_nesting_is_refused(depth):
    for form, body in [(JSON, b"[" * depth + b"]" * depth), (MSGPACK, b"\x91" * depth + b"\0")]:
        with pytest.raises(NdopsError, match=r"^The body is nested more than"):
            form.decode(body)


def test_the_promised_depth_is_read():
    for padding in (b"", b" " * 40_000):
        assert np.shape(JSON.decode(b"[" * 48 + padding + b"]" * 48)) == (1,) * 47 + (0,)
    assert np.shape(MSGPACK.decode(b"\x91" * 48 + b"\0")) == (1,) * 48


def test_large_binary_data_is_a_view_of_the_body():
    body = np.frombuffer(msgpack.packb({"data": bytes(100_000)}), np.uint8)
    assert np.shares_memory(np.frombuffer(MSGPACK.decode(body.data)["data"], np.uint8), body)


@pytest.mark.parametrize("dtype", [">i4", ">f4"])
def test_json_takes_arrays_in_either_byte_order(dtype):
    assert json.loads(b"".join(JSON.encode({"data": np.array([1, 2], dtype)}))) == {"data": [1, 2]}
