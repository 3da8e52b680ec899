"""Reductions over axes and scans, against NumPy, SciPy and PyTorch in float64."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

import ops_core
from ops_core import control
from ops_core.catalogue import find
from ops_core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from ops_core.trace import gradients
from ops_core.trace.recording import Trace
from tests.checks import assert_close, assert_refused, run, seeded

NAN, INF = np.nan, np.inf


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def slices(x, axes):
    """With the axes last, as one."""
    moved = np.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(*moved.shape[: -len(axes)], -1)


def cosine(x, y):
    return (x * y).sum(-1) / np.linalg.norm(x, axis=-1) / np.linalg.norm(y, axis=-1)


ORACLES = {
    "reduce_sum": lambda x: x.sum(-1),
    "reduce_mean": lambda x: x.mean(-1),
    "reduce_prod": lambda x: x.prod(-1),
    "reduce_max": lambda x: x.max(-1),
    "reduce_min": lambda x: x.min(-1),
    "reduce_norm1": lambda x: abs(x).sum(-1),
    "reduce_norm2": lambda x: np.linalg.norm(x, axis=-1),
    "reduce_norm_max": lambda x: abs(x).max(-1),
    "reduce_sqnorm": lambda x: (x * x).sum(-1),
    "reduce_logsumexp": lambda x: logsumexp(x, -1),
    "reduce_variance": lambda x: x.var(-1),
    "reduce_stdev": lambda x: x.std(-1),
    "var": lambda x: x.var(-1, ddof=1),
    "std": lambda x: x.std(-1, ddof=1),
    "asum": lambda x: abs(x).sum(-1),
    "amean": lambda x: abs(x).mean(-1),
    "amax": lambda x: abs(x).max(-1),
    "amin": lambda x: abs(x).min(-1),
    "argmax": lambda x: x.argmax(-1),
    "argmin": lambda x: x.argmin(-1),
    "argamax": lambda x: abs(x).argmax(-1),
    "argamin": lambda x: abs(x).argmin(-1),
    "all": lambda x: x.all(-1),
    "any": lambda x: x.any(-1),
    "countNonZero": lambda x: (x != 0).sum(-1),
    "countZero": lambda x: (x == 0).sum(-1),
    "dot": lambda x, y: (x * y).sum(-1),
    "manhattan": lambda x, y: abs(x - y).sum(-1),
    "euclidean": lambda x, y: np.linalg.norm(x - y, axis=-1),
    "cosinesimilarity": cosine,
    "cosinedistance": lambda x, y: 1 - cosine(x, y),
}
# Between them: both lane directions, tails, several tiles, several chunks, mixed axes,
# short slices, tiles of several rows, interleaved slices, and short rows that are taken last.
LAYOUTS = [
    ((35, 21), [1]),
    ((21, 1100), [0]),
    ((70001,), [0]),
    ((3000, 40), [0]),
    ((90, 3, 301), [0, 2]),
    ((6, 3, 5, 2), [1, 3]),
    ((4, 9, 3), [1]),
    ((150, 5), [1]),
    ((2, 2101), [0]),
    ((2, 75, 2, 37), [2]),
    ((9, 70, 19), [0, 2]),
    ((41, 201, 2), [1]),
    ((2001, 3, 3), [0, 2]),
    ((2001, 3, 3), [1]),
    ((2, 70, 45, 3), [1, 3]),
]


@pytest.mark.parametrize("op", ORACLES)
def test_values(op):
    for shape, axes in LAYOUTS:
        seeds = range(len(find(op).inputs) - 1)
        inputs = [normal(*shape, seed=seed).round(2) for seed in seeds]
        inputs = [np.exp(x / 100) for x in inputs] if op == "reduce_prod" else inputs
        expected = ORACLES[op](*(slices(x, axes) for x in inputs))
        assert_close(run(op, *inputs, dimensions=axes), expected)


def traced(function, *arrays):
    with Trace(arrays) as trace:
        plan = trace.plan([function(*trace.inputs)])
    return plan.run(control.current.get(), list(arrays))[0]


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float32", "float64"])
def test_values_a_few_apart_are_picked_up_to_the_very_last(dtype):
    values = np.random.default_rng(0).integers(-99, 99, 2000).astype(dtype)
    for step in range(2, 19):
        x = values[: 47 * step + 1]
        assert np.array_equal(
            traced(lambda x, k=step: x[::k].astype(FLOAT64) * 2, x), x[::step] * 2.0
        )


@pytest.mark.parametrize("count", [6, 8, 16])
def test_few_factors_stay_in_range(count):
    for tiny, huge in ((2.0**-149, 2.0**127), (2.0**-126, 2.0**126)):
        x = np.float32([tiny] * (count // 2) + [huge] * (count // 2))
        assert run("reduce_prod", x) == np.float32((tiny * huge) ** (count // 2))
    assert run("reduce_prod", np.float32([2.0**127] * (count - 1) + [0])) == 0
    assert run("reduce_prod", np.float32([2.0**-149] * (count - 1) + [INF])) == INF


@pytest.mark.parametrize(("dtype", "ones"), [(FLOAT32, 0), (FLOAT32, 17), (FLOAT64, 0)])
def test_each_factor_has_the_product_of_the_others(dtype, ones):
    x = np.array(list(itertools.product([0, 1, -3, 2.0**-149, 2.0**127, INF, NAN], repeat=4)))
    x = np.c_[x, np.ones((len(x), ones))]
    with np.errstate(all="ignore"):
        others = np.stack([np.delete(x, k, 1).prod(1) for k in range(4 + ones)], 1).astype(dtype)
    actual = run("reduce_prod_bp", x.astype(dtype), np.ones(len(x), dtype), dimensions=[1])
    np.testing.assert_array_equal(actual, others)


@seeded
@given(st.data())
def test_any_view_is_reduced(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 5, 17, 33]), min_size=1, max_size=4))
    order = data.draw(st.permutations(range(len(shape))))
    key = tuple(slice(None, None, data.draw(st.sampled_from([1, -1, 2]))) for _ in shape)
    axes = tuple(data.draw(st.sets(st.sampled_from(order))))
    x = normal(*shape)
    total = traced(lambda x: x.transpose(order)[key].sum(axes), x)
    assert_close(total, x.transpose(order)[key].sum(axes))


@pytest.mark.parametrize(("dtype", "large"), [(FLOAT32, 2**24), (FLOAT64, 2**53), (FLOAT16, 2**11)])
def test_sums_do_not_drift(dtype, large):
    columns = np.tile(np.array([large] + [1] * 8, dtype)[:, None], 20)
    for x, axis in ((columns, 0), (columns.T.copy(), 1)):
        assert run("reduce_sum", x, dimensions=[axis]).tolist() == [large + 8] * 20
        assert run("cumsum", x, dimensions=[axis]).take(-1, axis).tolist() == [large + 8] * 20


@pytest.mark.parametrize(
    ("dtype", "unit"),
    [(FLOAT16, 200), (BFLOAT16, 2.0**70), (FLOAT32, 1e20), (FLOAT32, 1e-30)]
    + [(FLOAT64, unit) for unit in (1e200, 1e-200, 2.0**-1070, 2.0**400 / 3.5, 2.0**-400 / 3.5)],
)
def test_squares_neither_overflow_nor_underflow(dtype, unit):
    x = (np.array([3.0, 4.0]) * unit).astype(dtype)
    assert_close(run("reduce_norm2", x), 5 * unit)
    assert_close(run("reduce_norm2_bp", x, np.ones((), dtype)), [0.6, 0.8])
    assert_close(run("reduce_stdev", x), unit / 2)
    assert_close(run("cosinesimilarity", x, x[::-1]), 0.96)


@pytest.mark.parametrize("unit", [1.0, 2.0**600, 2.0**-600])
def test_float64_norms_do_not_drift(unit):
    columns = np.tile(np.array([2.0**27] + [1] * 4096)[:, None], 20) * unit
    for x, axis in ((columns, 0), (columns.T.copy(), 1)):
        assert run("reduce_norm2", x, dimensions=[axis]).tolist() == [(2**27 + 2**-16) * unit] * 20


def test_the_least_floats_have_a_mean():
    assert run("reduce_mean", np.full(99, 2.0**-1074)) == 2.0**-1074


def test_a_large_mean_costs_the_variance_nothing():
    assert run("reduce_variance", np.array([1, 2, 3, 6], FLOAT32) + 2**23) == 3.5
    assert run("reduce_variance", np.array([1.0, 2, 3, 6]) + 2**50) == 3.5


@pytest.mark.parametrize("op", ["reduce_max", "reduce_min", "amin", "reduce_norm2", "reduce_sum"])
def test_nan_wins_in_every_lane(op):
    x = np.where(np.eye(37), NAN, normal(37, 37))
    for axis in (0, 1):
        assert np.isnan(run(op, x, dimensions=[axis])).all()


@pytest.mark.parametrize("op", ["argmax", "argmin"])
def test_the_first_nan_or_equal_wins(op):
    x = np.where(np.tri(37, k=-1), 0.0, NAN)
    assert run(op, x, dimensions=[1]).tolist() == list(range(37))
    assert run(op, np.tile([0.0, -0.0], 40000)) == 0


EDGES = [
    ("reduce_sum", [[INF, 1]], {}, INF),
    ("reduce_sum", [np.zeros((2, 0))], {"dimensions": [1]}, [0, 0]),
    ("reduce_sum", [np.zeros((2, 0))], {"dimensions": [0]}, []),
    ("reduce_sum", [7], {}, 7),
    ("reduce_sum", [[[1, 2]], np.zeros(0, int)], {}, [[1, 2]]),
    ("reduce_sum", [[[1, 2]], [-1]], {"dimensions": [0], "keep_dims": True}, [[3]]),
    ("reduce_sum", [np.array([100, 100], np.int8)], {}, -56),
    ("reduce_sum", [np.ones(300, bool)], {}, 300),
    ("reduce_mean", [np.zeros(0)], {}, NAN),
    ("reduce_mean", [np.full(9, 3e38, FLOAT32)], {}, 3e38),
    ("reduce_mean", [np.full(99, 1.5e308)], {}, 1.5e308),
    ("reduce_mean", [[1e308, -1e308] * 50 + [303]], {}, 3),
    ("reduce_sum", [np.full(99, 1.5e308)], {}, INF),
    ("reduce_variance", [[1e154, -1e154] * 50], {}, 1e308),
    ("reduce_variance", [[1.3e155, *[0] * 199]], {}, 8.40775e307),
    ("reduce_stdev", [[1e308, -1e308] * 50], {}, 1e308),
    ("reduce_prod", [[1e200, -1e-200] * 50], {}, 1),
    ("reduce_prod", [np.array([2.0**100, 2.0**-100] * 500, FLOAT32)], {}, 1),
    ("reduce_prod", [[2.0**-1074, 2.0**1023, -(2.0**51)]], {}, -1),
    ("reduce_prod_bp", [[1e200, -1e200], 1], {}, [-1e200, 1e200]),
    ("cumprod", [[1e200, 1e200, 1e-300]], {}, [1e200, INF, 1e100]),
    ("cumsum_bp", [np.array([1, 2, 3]), np.array([1, 1, 1])], {}, [3, 2, 1]),
    ("reduce_prod", [np.zeros(0)], {}, 1),
    ("reduce_max", [np.zeros(0)], {}, -INF),
    ("reduce_max", [np.array([2**64 - 1, 3], np.uint64)], {}, 2**64 - 1),
    ("reduce_norm_max", [np.zeros(0)], {}, 0),
    ("reduce_norm2", [[-INF, 1]], {}, INF),
    (
        "reduce_logsumexp",
        [[[-INF, -INF], [INF, 1], [-INF, 2]]],
        {"dimensions": [1]},
        [-INF, INF, 2],
    ),
    ("reduce_variance", [np.zeros(0)], {}, NAN),
    ("var", [[3]], {}, 0),
    ("argmin", [np.array([2**31, 3, 2**32 - 1], np.uint32)], {}, 1),
    ("argamax", [np.array([127, -128], np.int8)], {}, 1),
    ("amin", [np.array([-128, -3], np.int8)], {}, 3),
    ("dot", [[[1, 2], [3, 4]], [1, 10]], {"dimensions": [0]}, [31, 42]),
    ("reduce_norm2_bp", [[0, 0], 5], {}, [0, 0]),
    ("reduce_stdev_bp", [[2, 2], 5], {}, [0, 0]),
    ("reduce_stdev_bp", [np.full(2, 2, FLOAT32), 5], {}, [0, 0]),
    ("reduce_max_bp", [[1, 3], INF], {}, [0, INF]),
    ("reduce_max_bp", [np.zeros((2, 0)), [1, 1]], {"dimensions": [1]}, np.zeros((2, 0))),
    ("reduce_prod_bp", [[0, 3, 0], 1], {}, [0, 0, 0]),
    ("reduce_prod_bp", [[INF, 2, 1], 1], {}, [2, INF, INF]),
    ("reduce_prod", [np.arange(3000, dtype=FLOAT32)], {}, 0),
    ("reduce_prod", [[*[1e200] * 99, 0]], {}, 0),
    ("reduce_prod", [[*[1e-200] * 99, -1, INF]], {}, -INF),
    ("reduce_prod", [[*[1e200] * 99, 0, INF]], {}, NAN),
    ("reduce_prod_bp", [[*[1e200] * 99, 0], 1], {}, [*[0] * 99, INF]),
    ("reduce_prod_bp", [[0, *[1e200] * 99, 0], 1], {}, [0] * 101),
    ("segment_prod", [[*[1e200] * 99, 0], [0] * 100], {}, [0]),
    ("cumprod", [[1e200, 1e200, 0]], {}, [1e200, INF, 0]),
    ("cumsum", [7], {"exclusive": True}, 0),
    ("cumsum", [[1, INF, *[1] * 20]], {}, [1, *[INF] * 21]),
    ("cumprod", [[0, *[1e200] * 20]], {}, [0] * 21),
]


@pytest.mark.parametrize(("op", "inputs", "args", "expected"), EDGES)
def test_edges(op, inputs, args, expected):
    assert_close(run(op, *inputs, **args), expected)


@pytest.mark.parametrize(
    ("pattern", "op", "inputs", "args"),
    [
        ("Axis 2 is out of range", "reduce_sum", [[[1]]], {"dimensions": [2]}),
        ("twice", "cumsum", [[[1]]], {"dimensions": [1, -1]}),
        ("empty along", "argmax", [np.zeros((2, 0))], {"dimensions": [1]}),
        ("int8", "argmax", [np.zeros(200)], {"dtype": "int8"}),
        ("integer dtype", "argmax", [[1]], {"dtype": "float32"}),
        (r"\[3\].*\[2\]", "reduce_sum_bp", [np.ones((2, 3)), np.ones(3)], {"dimensions": [1]}),
        ("must be equal", "dot", [[1, 2, 3], [1, 2]], {}),
    ],
)
def test_refusals(pattern, op, inputs, args):
    assert_refused(pattern, op, *inputs, **args)


def torch_scan(op, x, axis, exclusive, reverse):
    x = x.flip(axis) if reverse else x
    if exclusive:
        start = torch.full_like(x.narrow(axis, 0, 1), op == "cumprod")
        x = torch.cat([start, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
    y = getattr(torch, op)(x, axis)
    return y.flip(axis) if reverse else y


@pytest.mark.parametrize("op", ["cumsum", "cumprod"])
@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64])
def test_scans_and_their_gradients(op, exclusive, reverse, dtype):
    rows = [(shape, 1) for shape in ((3, 53), (9, 3), (37, 53), (32, 17))]
    rows += [(shape, 1) for shape in ((723, 3), (33, 300), (165, 5, 3))]
    for shape, axis in (*rows, ((2, 5, 1030), 1), ((2, 190, 3), 1), ((1, 7), 0), ((32,), 0)):
        x, grad = np.exp(normal(*shape) / 4).astype(dtype), normal(*shape, seed=1).astype(dtype)
        x.flat[5::23] = 0
        source = torch.tensor(x, dtype=torch.float64, requires_grad=True)
        expected = torch_scan(op, source, axis, exclusive, reverse)
        expected.backward(torch.tensor(grad))
        args = {"dimensions": [axis], "exclusive": exclusive, "reverse": reverse}
        assert_close(run(op, x, **args), expected.detach())
        assert_close(run(f"{op}_bp", x, grad, **args), source.grad)


def test_a_scan_takes_several_axes_in_row_major_order():
    x = normal(3, 4, 5)
    expected = slices(x, [0, 2]).cumsum(-1).reshape(4, 3, 5).transpose(1, 0, 2)
    assert_close(run("cumsum", x, dimensions=[2, 0]), expected)


@pytest.mark.parametrize(
    "name",
    ["reduce_prod", "reduce_norm2", "reduce_variance", "reduce_stdev", "reduce_max", "cumprod"],
)
def test_second_derivatives(name):
    x, direction = normal(3, 5), normal(3, 5, seed=1)
    x[0, 1] = x[1, 0] = x[1, 3] = 0

    def slope(x):
        y = ops_core.execute(name, [x], args={"dimensions": [1]})[0]
        return ops_core.grad(name, [x], [y + 1], args={"dimensions": [1]})[0]

    def curvature(x, direction):
        y = find(name)(x, dimensions=[1])
        return gradients(gradients([y], [y + 1], [x]), [direction], [x])[0]

    expected = (slope(x + 1e-6 * direction) - slope(x - 1e-6 * direction)) / 2e-6
    np.testing.assert_allclose(traced(curvature, x, direction), expected, 1e-6, 1e-6)


@pytest.mark.parametrize(("dtype", "step"), [("float32", 100), ("float64", 900)])
@pytest.mark.parametrize("rows", [1, 40])
def test_products_come_back_from_far_out_of_range(rows, dtype, step):
    powers = np.tile(np.repeat([-step, step, step, -step], 101), (rows, 1))
    x = np.ldexp(1.0, powers).astype(dtype)
    with np.errstate(over="ignore"):
        expected = np.ldexp(1.0, powers.cumsum(1)).astype(dtype)
    np.testing.assert_array_equal(run("cumprod", x, dimensions=[1]), expected)
    np.testing.assert_array_equal(run("cumprod", x.T.copy(), dimensions=[0]), expected.T)
    np.testing.assert_array_equal(run("reduce_prod", x, dimensions=[1]), np.ones(rows))


@pytest.mark.parametrize(("dtype", "far"), [("float32", 2.0**120), ("float64", 2.0**1000)])
@pytest.mark.parametrize("axis", [0, 1])
def test_zero_and_infinity_outlast_any_other_factors(axis, dtype, far):
    ends = [0, -0.0, INF, NAN, 1]
    pairs = np.array(list(itertools.product(ends, ends)))
    for middle in (far, 1 / far):
        x = np.c_[pairs[:, 0], np.full((25, 70), middle), pairs[:, 1]].astype(dtype)
        with np.errstate(invalid="ignore"):
            expected = pairs.prod(1).astype(dtype)
        expected[-1] = INF if middle > 1 else 0
        x = x if axis else x.T.copy()
        for product in (
            run("reduce_prod", x, dimensions=[axis]),
            run("cumprod", x, dimensions=[axis]).take(-1, axis),
        ):
            np.testing.assert_array_equal(product, expected)
            assert (
                np.signbit(product[expected == 0]).tolist()
                == np.signbit(expected[expected == 0]).tolist()
            )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("axis", [0, 1])
def test_ties_go_to_the_first_wherever_they_lie(axis, dtype):
    x = np.random.default_rng(0).choice([-INF, 1, NAN], (150, 203), p=[0.985, 0.01, 0.005])
    np.testing.assert_array_equal(run("argmax", x.astype(dtype), dimensions=[axis]), x.argmax(axis))
