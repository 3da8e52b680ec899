"""Arithmetic, logic and casts against NumPy, on the values where they differ between libraries."""

import math

import numpy as np
import pytest
import torch

import ops_core
from ops_core.dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT8, INT32, INT64, UINT32
from tests.checks import assert_close, assert_refused, run

NAN, INF = math.nan, math.inf


def corner_values(dtype):
    random = np.random.default_rng(0)
    if dtype.kind == "f":
        info = np.finfo(dtype)
        sizes = [0, info.smallest_subnormal, 0.1, 0.5, 1, 1.5, 2, 3, 7, 1e4, 1e30, info.max, INF]
        return np.array([*sizes, *np.negative(sizes), NAN, *random.normal(0, 9, 40)], dtype)
    info = np.iinfo(dtype)
    drawn = random.integers(info.min, info.max, 30, dtype)
    ends = np.array([info.min, info.min + 1, info.max - 1, info.max], dtype)
    return np.concatenate([np.arange(-9, 10).astype(dtype), ends, drawn])


def assert_same(actual, expected):
    """Signs of zero count."""
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def truncated(x, y):
    return (
        np.trunc(x / y) if x.dtype.kind == "f" else x // y + ((x % y != 0) & ((x < 0) != (y < 0)))
    )


def quotient(x, y):
    return x / y if x.dtype.kind == "f" else truncated(x, y)


BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "reversesubtract": lambda x, y: y - x,
    "multiply": np.multiply,
    "squaredsubtract": lambda x, y: np.square(x - y),
    "equals": np.equal,
    "not_equals": np.not_equal,
    "not": np.not_equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "boolean_and": lambda x, y: np.logical_and(x, y).astype(x.dtype),
    "boolean_or": lambda x, y: np.logical_or(x, y).astype(x.dtype),
    "boolean_xor": lambda x, y: np.logical_xor(x, y).astype(x.dtype),
    "assign": lambda x, y: np.broadcast_arrays(x, y)[1],
}
DIVISIONS = {
    "divide": quotient,
    "truncatediv": truncated,
    "floormod": np.mod,
    "mod": np.mod,
    "fmod": np.fmod,
}
ON_INTEGERS = {
    "bitwise_and": np.bitwise_and,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "shift_bits": np.left_shift,
    "rshift_bits": np.right_shift,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
UNARY = {
    "abs": np.abs,
    "neg": np.negative,
    "square": np.square,
    "cube": lambda x: x * x * x,
    "floor": np.floor,
    "Floor": np.floor,
    "ceil": np.ceil,
    "rint": lambda x: np.rint(x) if x.dtype.kind == "f" else x,
    "isnan": np.isnan,
    "isinf": np.isinf,
    "isfinite": np.isfinite,
    "bool_not": np.logical_not,
    "boolean_not": np.logical_not,
    "identity": np.copy,
    "stop_gradient": np.copy,
    "hardtanh": lambda x: np.clip(x, -1, 1),
}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def dtypes(*chosen):
    return pytest.mark.parametrize("dtype", chosen, ids=str)


def all_pairs(dtype, zero_divisor=True):
    values = corner_values(dtype)
    return values[:, None], values if zero_divisor else values[values != 0]


@dtypes(FLOAT32, INT8)
@pytest.mark.parametrize("name", BINARY)
def test_binary_ops(name, dtype):
    x, y = all_pairs(dtype)
    assert_same(run(name, x, y), BINARY[name](x, y))


@dtypes(FLOAT32, INT8)
@pytest.mark.parametrize("name", UNARY)
def test_unary_ops(name, dtype):
    x = corner_values(dtype)
    assert_same(run(name, x), UNARY[name](x))


@dtypes(FLOAT32, FLOAT64, INT8, INT32, UINT32, INT64)
@pytest.mark.parametrize("name", DIVISIONS)
def test_divisions(name, dtype):
    x, y = all_pairs(dtype, zero_divisor=dtype.kind == "f")
    assert_same(run(name, x, y), DIVISIONS[name](x, y))


@dtypes(FLOAT32, FLOAT64, INT8, UINT32, INT64)
def test_floordiv(dtype):
    x, y = all_pairs(dtype, zero_divisor=dtype.kind == "f")
    result, expected = run("floordiv", x, y), x // y
    if dtype.kind == "f":
        # NumPy has NaN for an infinite dividend, and may be an ulp off for huge quotients.
        huge = abs(x / y) > 2.0 ** (np.finfo(dtype).nmant - 2)
        np.testing.assert_allclose(result[huge], (x / y)[huge], rtol=1e-6)
        result, expected = result[~huge], expected[~huge]
    assert_same(result, expected)


@dtypes(FLOAT32, FLOAT64, INT8)
def test_remainder_is_that_of_c(dtype):
    x, y = all_pairs(dtype, zero_divisor=False)
    x = x[np.isfinite(x[:, 0])]
    assert_same(run("remainder", x, y), np.vectorize(math.remainder)(x, y).astype(dtype))


@dtypes(INT8, UINT32, INT64)
@pytest.mark.parametrize("name", ON_INTEGERS)
def test_integer_ops(name, dtype):
    x, y = all_pairs(dtype)
    assert_same(run(name, x, y), ON_INTEGERS[name](x, y))


@pytest.mark.parametrize("name", [*DIVISIONS, "floordiv", "remainder", "reversedivide"])
def test_integer_division_by_zero_is_refused(name):
    assert_refused("divisor is 0", name, np.int32([4, 0]), np.int32([2, 0]))


def test_other_quotients():
    lowest = np.int32([-(2**31)])
    assert_same(run("divide", lowest, np.int32(-1)), lowest)
    assert_same(run("realdiv", np.int32([7, 1]), np.int32([2, 0])), np.float32([3.5, INF]))
    assert_same(run("divide_no_nan", np.int32([7, 1]), np.int32([2, 0])), np.int32([3, 0]))
    assert_same(run("divide_no_nan", [NAN, INF], 0), np.zeros(2))


@dtypes(INT8, INT64)
def test_integer_powers_wrap(dtype):
    x, y = all_pairs(dtype)
    assert_same(run("Pow", x, y[y >= 0]), x ** y[y >= 0])
    assert run("Pow", np.array([[-1], [1], [2]], dtype), [-2, -3]).tolist() == [
        [1, -1],
        [1, 1],
        [0, 0],
    ]
    assert_refused("negative power", "Pow", np.zeros(2, dtype), -1)
    assert_refused("negative power", "pow", np.zeros(2, dtype), exponent=-1)
    assert_refused("whole number", "pow", x, exponent=0.5)


@pytest.mark.parametrize("exponent", [-1, 0, 0.5, 1, 2, 3, -2.5])
def test_fixed_powers_agree_with_the_general_one(exponent):
    x = corner_values(FLOAT64)
    expected = run("Pow", x, exponent)
    np.testing.assert_allclose(run("pow", x, exponent=exponent), expected, rtol=1e-15)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "uint64"])
def test_integer_powers_are_right_for_any_exponent(dtype):
    random, info = np.random.default_rng(1), np.iinfo(dtype)
    x = random.integers(info.min, info.max, 3000, dtype, endpoint=True)
    y = random.integers(0, info.max, 3000, dtype, endpoint=True)
    y >>= random.integers(0, info.bits, 3000, dtype)
    assert_same(run("Pow", x, y), x**y)


def test_the_gradient_of_a_power_at_its_corners():
    x_grad, y_grad = run("Pow_bp", [0, 0, 0, -2], [0, 1, 2, 3], [1, 1, 1, 1])
    assert (x_grad.tolist(), y_grad.tolist()) == ([0, 1, 0, 12], [0, 0, 0, 0])


@pytest.mark.parametrize("name", ["maximum", "minimum", "mergemax"])
def test_extremes_keep_nan_and_give_a_tie_to_the_first(name):
    assert np.isnan(run(name, [NAN, 1], [1, NAN])).all()
    assert np.array(ops_core.grad(name, [[2], [2]], [[5]])).tolist() == [[5], [0]]


@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("add", torch.add),
        ("subtract", torch.sub),
        ("reversesubtract", torch.rsub),
        ("multiply", torch.mul),
        ("divide", torch.div),
        ("realdiv", torch.div),
        ("reversedivide", lambda x, y: y / x),
        ("squaredsubtract", lambda x, y: (x - y) ** 2),
        ("maximum", torch.maximum),
        ("minimum", torch.minimum),
        ("mod", torch.remainder),
        ("floormod", torch.remainder),
        ("Pow", torch.pow),
    ],
)
def test_backward_ops_sum_over_broadcast_axes(name, oracle):
    random = np.random.default_rng(0)
    x, y, grad = (random.uniform(0.5, 3, shape) for shape in [(3, 1, 19), (5, 1), (3, 5, 19)])
    _, expected = torch.autograd.functional.vjp(
        oracle, (torch.tensor(x), torch.tensor(y)), torch.tensor(grad)
    )
    for result, wanted in zip(run(f"{name}_bp", x, y, grad), expected, strict=True):
        assert_close(result, wanted)
    assert_refused("upstream gradient has shape", f"{name}_bp", x, y, x)


def test_round_and_sign():
    x = np.float32([0.49999997, -0.5, 2.5, 8388609, -0.2, NAN])
    assert_same(run("round", x), np.float32([0, -1, 3, 8388609, -0.0, NAN]))
    assert_same(run("sign", x), np.float32([1, -1, 1, 1, -1, NAN]))


def test_clipping():
    bounds = {"clip_value_min": -1, "clip_value_max": INF}
    assert_same(run("clipbyvalue", [-INF, NAN, INF], **bounds), np.array([-1, NAN, INF]))
    for dtype in (np.uint8, np.uint64, np.int64):
        x = np.array([0, np.iinfo(dtype).max], dtype)
        assert_same(run("clipbyvalue", x, **bounds), x)
    assert_refused("must not exceed", "clipbyvalue", [1], clip_value_min=2, clip_value_max=1)


def test_merges():
    assert run("mergeavg", *[np.float32([3e38])] * 2).tolist() == [np.float32(3e38)]
    assert run("mergeadd", np.float16(2048), np.float16(1), np.float16(1)) == 2050
    assert run("mergeadd", *np.arange(100.0)) == 4950
    assert_refused("one shape", "mergeadd", [1, 2], [1])


def test_select():
    x, y = np.float32([[1, 2], [NAN, 4]]), np.float32([[5, INF], [7, 8]])
    assert run("select", [[True, False]], x, y).tolist() == [[1, 2], [7, 8]]
    assert run("select", [False, True], x, 0, broadcast=True).tolist() == [[0, 2], [0, 4]]
    assert run("select", False, x, y).tolist() == y.tolist()
    assert_refused("one shape", "select", True, x, y[0])


def test_bias_needs_a_channel_axis():
    assert_refused("vector as long", "biasadd", 1, [1])
    assert_refused("vector as long", "biasadd", [1, 2], [1, 2], channels_first=True)


@dtypes(BOOL, FLOAT16, BFLOAT16, FLOAT64)
def test_casts_round_once(dtype):
    x = corner_values(FLOAT32)
    result = run("cast", x, dtype=dtype.name)
    assert_same(result.astype(FLOAT64), x.astype(dtype).astype(FLOAT64))


def test_casts_to_integers_saturate():
    x = np.float32([NAN, -INF, -1.9, 3e9])
    assert run("cast", x, dtype="int32").tolist() == [0, -(2**31), -1, 2**31 - 1]
    assert run("cast", x.astype(FLOAT64), dtype="int32").tolist() == [0, -(2**31), -1, 2**31 - 1]
    assert run("cast", x, dtype="int8").tolist() == [0, -128, -1, 127]
    assert run("cast", x, dtype="uint16").tolist() == [0, 0, 0, 65535]
    assert run("cast", np.int32([300, -1]), dtype="uint8").tolist() == [44, 255]


def test_bitcast_keeps_every_bit():
    patterns = np.arange(2**16, dtype=np.uint16).reshape(-1, 4)
    halves = run("bitcast", patterns, dtype="float16")
    wide = run("bitcast", halves, dtype="float64")
    assert (wide.shape, wide.tobytes()) == ((2**14,), patterns.tobytes())
    assert run("bitcast", np.uint8([0, 2]), dtype="bool").tobytes() == b"\0\1"
    assert_refused("last extent must be 2", "bitcast", patterns, dtype="float32")
    assert_refused("last extent must be 2", "bitcast", np.float32(1), dtype="float64")


@pytest.mark.parametrize(
    ("x", "y", "axes"),
    [
        ([5, 1, 4], [4], [[1], [0, 1]]),
        ([0, 6], [1, 6], [[], [0]]),
        ([1, 6], [1, 6], [[], []]),
        ([], [1, 6], [[0, 1], [0]]),
    ],
)
def test_broadcast_gradient_axes(x, y, axes):
    results = run("broadcastgradientargs", np.int32(x), np.int32(y))
    assert [(each.dtype, each.tolist()) for each in results] == [(INT32, each) for each in axes]


@pytest.mark.parametrize("name", ["broadcastgradientargs", "broadcast_dynamic_shape"])
def test_bad_shape_vectors_are_refused(name):
    assert_refused("do not broadcast", name, [2], [3])
    assert_refused("below 0", name, [-1], [1])
    assert_refused("must be a vector", name, [[1]], [1])
