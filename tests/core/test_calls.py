import ml_dtypes
import numpy as np
import pytest

import ops_core
from ops_core.catalogue import find
from ops_core.declare.identifiers import op_hash
from ops_core.dtypes import ALL, by_name, promote
from ops_core.errors import InvalidCallError, UnknownNameError

X = np.arange(-3, 9, dtype=np.float32).reshape(3, 4)


def test_hashes_are_nd4js():
    assert (op_hash("relu6"), op_hash("clipbynorm")) == (5491461207891206487, -4514435096782337961)


@pytest.mark.parametrize(
    ("name", "op"),
    [("dot", "dot"), ("pow", "pow"), ("Pow", "Pow"), ("RELU6", "relu6"), ("mmul", "matmul")],
)
def test_names_resolve_in_order_of_precedence(name, op):
    assert find(name).name == op


@pytest.mark.parametrize(("name", "offer"), [("POW", "Pow or pow"), ("rleu6", "'relu6'")])
def test_an_unknown_name_offers_the_nearest(name, offer):
    with pytest.raises(UnknownNameError, match=offer):
        find(name)


def test_promotion_is_pytorchs():
    torch = pytest.importorskip("torch")
    shared = [dtype for dtype in ALL if dtype.name not in ("uint16", "uint32", "uint64")]
    for a in shared:
        for b in shared:
            expected = torch.promote_types(getattr(torch, a.name), getattr(torch, b.name))
            assert promote(a, b) == by_name(str(expected).removeprefix("torch."))


def misaligned(x):
    shifted = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    shifted[...] = x
    return shifted


@pytest.mark.parametrize(
    "x",
    [np.asfortranarray(X), X.astype(">f4"), X[::-1].copy()[::-1], misaligned(X), np.ma.array(X)],
)
def test_any_layout_gives_the_same_result(x):
    np.testing.assert_array_equal(ops_core.execute("relu6", [x])[0], X.clip(0, 6), strict=True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ({"args": {"cutoff": 1}, "t_args": [1]}, "both by name and by position"),
        ({"t_args": [1, 2]}, r"no argument at tArgs\[1\]"),
        ({"i_args": [1]}, r"no argument at iArgs\[0\]"),
        ({"args": {"cutof": 1}}, "the nearest are 'cutoff'"),
        ({"args": {"cutoff": "low"}}, "cutoff of relu6 is 'low'"),
        ({"inputs": [X, X]}, "2 were given"),
        ({"inputs": []}, "x is missing"),
        ({"inputs": [X.astype(complex)]}, "not supported"),
        ({"out": np.zeros(3)}, r"float32 array of shape \[3, 4\]"),
    ],
)
def test_a_bad_call_names_its_cause(call, cause):
    with pytest.raises(InvalidCallError, match=cause):
        ops_core.execute("relu6", **{"inputs": [X], **call})


def test_arguments_that_compare_equal_keep_their_own_plans():
    signs = [np.signbit(ops_core.execute("relu", [X], t_args=[c])[0][0, 0]) for c in (0.0, -0.0)]
    assert signs == [False, True]


def test_out_may_overlap_an_input_in_any_way():
    memory = np.arange(-50.0, 50)
    expected = memory[:-1].clip(0, 6)
    ops_core.execute("relu6", [memory[:-1]], out=memory[1:])
    np.testing.assert_array_equal(memory[1:], expected)
    square = np.arange(16.0).reshape(4, 4)
    expected = square + square[0]
    ops_core.execute("add", [square, square[0]], out=[square])
    np.testing.assert_array_equal(square, expected)


def test_a_bare_input_takes_the_dtype_of_the_typed_ones():
    (y,) = ops_core.execute("add", [np.ones(2, ml_dtypes.bfloat16), 2])
    assert (y.dtype, y.tolist()) == (ml_dtypes.bfloat16, [3, 3])
    with pytest.raises(InvalidCallError, match=r"cannot hold 1\.5"):
        ops_core.execute("add", [np.int32([1]), 1.5])


def test_a_result_keeps_its_values_while_any_view_of_it_lives():
    def relu(value):
        return ops_core.execute("relu", [np.full(100_000, value, np.float32)])[0]

    relu(0), relu(0)
    kept = [relu(1), relu(2)[5:].reshape(-1, 5), memoryview(relu(3)), relu(4).view(np.uint8)]
    relu(9), relu(9)
    assert [np.frombuffer(x, np.float32).mean() for x in kept] == [1, 2, 3, 4]


def test_another_librarys_tensors_are_taken_as_the_client_takes_them():
    torch = pytest.importorskip("torch")
    x = torch.tensor([-1.0, 2.0], requires_grad=True)
    assert ops_core.execute("relu", [x])[0].tolist() == [0, 2]
    assert ops_core.execute("relu", [x.bfloat16()])[0].dtype == ml_dtypes.bfloat16


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("reduce_sum", [np.ma.array([1.0, 2.0], mask=[0, 1])], "would lose its mask"),
        ("add", [np.int32([1]), 0.5], r"In inputs\[1\], the dtype int32 cannot hold 0.5"),
        ("relu", [1, 2, 3], "values go in a list of their own"),
    ],
)
def test_a_mistaken_input_is_named(name, inputs, message):
    with pytest.raises(InvalidCallError, match=message):
        ops_core.execute(name, inputs)
