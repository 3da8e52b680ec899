import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ndops.errors import DecodeError
from service import skeleton

# Bytes that look like the start of a tensor's data, wherever they stand.
DECOYS = st.sampled_from(
    [b"\xa4data\xc5\x00\x02", b"\xa4data\xc6\x00\x00\x01\x00", b"\x00", b"x" * 300]
)
BINARY = st.lists(DECOYS, max_size=4).map(b"".join)
DOCUMENTS = st.recursive(
    st.integers(0, 300) | BINARY,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["data", "shape"]), inner),
)


@given(DOCUMENTS)
def test_it_gives_the_document_or_declines(document):
    assert skeleton.decoded(memoryview(msgpack.packb(document))) in (document, None)


def test_long_data_comes_as_views_in_order():
    document = {"inputs": [{"data": bytes([k]) * size} for k, size in enumerate([70_000, 300, 5])]}
    body = memoryview(msgpack.packb(document))
    found = skeleton.decoded(body)
    assert found == document
    assert found["inputs"][0]["data"].obj is found["inputs"][1]["data"].obj is body.obj


@pytest.mark.parametrize(
    "body",
    [
        msgpack.packb({"data": bytes(300)})[:-1],
        msgpack.packb({"data": bytes(300)}) + b"\x00",
        msgpack.packb([{"data": bytes(300)}, msgpack.ExtType(1, bytes(16))]),
        msgpack.packb([{"data": bytes(300)}, [0] * 40_000]),
        msgpack.packb([{"data": bytes(300)}] * 5000),
    ],
    ids=["cut short", "overlong", "an extension", "a long list", "many tensors"],
)
def test_it_declines(body):
    assert skeleton.decoded(memoryview(body)) is None


def test_deep_nesting_beside_long_data_is_refused():
    body = b"\x92" + msgpack.packb({"data": bytes(40_000)}) + b"\x91" * 2000 + b"\0"
    with pytest.raises(DecodeError, match="nested more than"):
        skeleton.decoded(memoryview(body))
