"""Segments, selections and tallies, against plain NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ops_core
from ops_core.catalogue import find
from ops_core.control import Control
from ops_core.dtypes import FLOAT16, FLOAT32, FLOAT64, INT8, INT64, UINT64
from ops_core.errors import InvalidCallError
from ops_core.trace import full
from ops_core.trace.autodiff import gradients
from ops_core.trace.recording import Trace
from tests.checks import assert_close, assert_refused, run, seeded

NAN, INF = np.nan, np.inf
# The oracle, and what an id without rows gives if ids are sorted and if they are not: for the
# extremes, as a multiple of the highest value.
KINDS = {
    "sum": (np.sum, 0, 0),
    "prod": (np.prod, 1, 1),
    "mean": (np.mean, 0, 0),
    "max": (np.max, 0, -1),
    "min": (np.min, 0, 1),
    "sqrt_n": (lambda x, axis: x.sum(axis) / np.sqrt(len(x)), None, 0),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("row", [(), (3,), (2, 519)])
@pytest.mark.parametrize("dtype", [FLOAT64, FLOAT32])
def test_segments(kind, row, dtype):
    oracle, sorted_empty, unsorted_empty = KINDS[kind]
    random = np.random.default_rng(0)
    x, ids = random.normal(size=(70, *row)).astype(dtype), random.choice([0, 2, 3, 6], 70)
    unsorted_empty = (
        unsorted_empty * np.finfo(dtype).max if kind in ("max", "min") else unsorted_empty
    )

    def expected(empty):
        return [
            oracle(x[ids == k].astype(FLOAT64), 0) if k in ids else np.full(row, empty)
            for k in range(7)
        ]

    unsorted = run(f"unsorted_segment_{kind}", x, ids, num_segments=7)
    np.testing.assert_allclose(
        unsorted, expected(unsorted_empty), 1e-11 if dtype == FLOAT64 else 1e-6
    )
    if sorted_empty is not None:
        order = ids.argsort()
        assert_close(run(f"segment_{kind}", x[order], ids[order]), expected(sorted_empty))


@seeded
@given(
    dtype=st.sampled_from([FLOAT32, FLOAT64, INT8, UINT64]),
    length=st.sampled_from([1, 7, 16, 45, 300, 70000]),
    k=st.sampled_from([0, 1, 2, 8, 17, 70, 128, 129, 300]),
    kinds=st.sampled_from([2, 100]),
    largest=st.booleans(),
    by_value=st.booleans(),
)
def test_top_k(dtype, length, k, kinds, largest, by_value):
    numbers, k = np.random.default_rng(k).integers(kinds, size=(length, 3)), min(k, length)
    numbers[:, 1].sort()
    order = (-numbers if largest else numbers).argsort(0, kind="stable")[:k]
    order = order if by_value else np.sort(order, 0)
    x = (numbers - (0 if dtype == UINT64 else 50)).astype(dtype)
    values, indices = run("top_k", x, k=k, axis=0, largest=largest, sorted=by_value)
    np.testing.assert_array_equal(indices, order)
    np.testing.assert_array_equal(values, np.take_along_axis(x, order, 0))


def test_top_k_takes_nan_as_highest_and_reaches_the_lowest_integer():
    x = [1, NAN, INF, -INF]
    assert run("top_k", x, k=4)[1].tolist() == [1, 2, 0, 3]
    assert run("top_k", x, k=4, largest=False)[1].tolist() == [3, 0, 2, 1]
    assert run("top_k", np.full(3, -(2**63), INT64), k=3)[1].tolist() == [0, 1, 2]


def test_in_top_k_agrees_with_top_k():
    random = np.random.default_rng(0)
    x, targets = random.integers(9, size=(50, 21)).astype(FLOAT64), random.integers(21, size=50)
    expected = (run("top_k", x, k=8)[1] == targets[:, None]).any(1)
    assert_close(run("in_top_k", x, targets, k=8), expected)


@pytest.mark.parametrize(("size", "kinds"), [(0, 1), (1, 1), (90, 7), (70000, 50), (70000, 10**9)])
def test_unique(size, kinds):
    x = np.random.default_rng(0).integers(kinds, size=size).astype(FLOAT64)
    _, firsts, counts = np.unique(x, return_index=True, return_counts=True)
    values, indices, occurrences = run("unique_with_counts", x)
    np.testing.assert_array_equal(values, x[np.sort(firsts)])
    np.testing.assert_array_equal(values[indices], x)
    np.testing.assert_array_equal(occurrences, counts[firsts.argsort()])


def test_repeated_calls_follow_the_values_that_shape_their_results():
    random = np.random.default_rng(0)
    for kinds in (5, 5, 9, 5, 9, 5):
        x = random.permutation(np.arange(300) % kinds)
        values, indices = ops_core.execute("unique", [x])
        assert (len(values), values[indices].tolist()) == (kinds, x.tolist())
        assert ops_core.execute("bincount", [x])[0].tolist() == np.bincount(x).tolist()
    x[7] = -1
    with pytest.raises(InvalidCallError, match="Index -1"):
        ops_core.execute("bincount", [x])


def test_unique_joins_nans_and_zeros():
    assert run("unique", np.array([NAN, 0.0, -NAN, -0.0], FLOAT16))[1].tolist() == [0, 1, 0, 1]


def test_tallies():
    random = np.random.default_rng(0)
    labels, predictions = random.integers(9, size=(2, 70001))
    weights = random.normal(size=labels.shape)
    assert_close(run("bincount", labels), np.bincount(labels))
    assert_close(run("bincount", labels, weights), np.bincount(labels, weights))
    pairs = np.histogram2d(labels, predictions, 9, weights=weights)[0]
    assert_close(run("confusion_matrix", labels, predictions, weights), pairs)


@pytest.mark.parametrize(
    ("op", "inputs", "args", "expected"),
    [
        ("segment_sum", [np.zeros((0, 2)), np.zeros(0, int)], {}, np.zeros((0, 2))),
        ("segment_sum", [np.array([2**24, *[1] * 8], FLOAT32), [0] * 9], {}, [2**24 + 8]),
        ("segment_sum", [[2**53, *[1] * 8], [0] * 9], {}, [2**53 + 8]),
        ("segment_mean", [np.full(4, 60000, FLOAT16), [0] * 4], {}, [60000]),
        ("segment_max", [[1, NAN, 2, -INF], [0, 0, 0, 1]], {}, [NAN, -INF]),
        ("unsorted_segment_sum", [[2**53, *[1] * 8], [0] * 9, 1], {}, [2**53 + 8]),
        ("bincount", [[0] * 9, [2**53, *[1] * 8]], {}, [2**53 + 8]),
        (
            "unsorted_segment_min",
            [[1, NAN, -2, INF, -3, -4], [0, 0, 0, 1, 2, 2], 3],
            {},
            [NAN, INF, -4],
        ),
        ("unsorted_segment_max", [np.array([-2, -1], FLOAT16), [1, 1], 2], {}, [-65504, -1]),
        ("segment_max", [np.array([-3, -2], INT8), [0, 2]], {}, [-3, 0, -2]),
        ("segment_min", [np.array([3, 2], FLOAT32), [0, 2]], {}, [3, 0, 2]),
        ("unsorted_segment_max", [[-INF], [0], 1], {}, [-INF]),
        ("unsorted_segment_min", [np.ones(1, INT8), [1]], {"num_segments": 2}, [127, 1]),
        ("unsorted_segment_sum", [[[1, 2], [3, 4]], [[0, 1], [1, 1]], 2], {}, [1, 9]),
        ("in_top_k", [[[NAN, 1], [NAN, 1]], [0, 1]], {"k": 1}, [False, False]),
        ("bincount", [np.zeros(0, int)], {}, []),
        ("bincount", [[1, 2**62, 1]], {"max_length": 3}, [0, 2, 0]),
        ("bincount", [[1], 4, 9], {}, [0, 1, 0, 0]),
        ("confusion_matrix", [np.zeros(0, int)] * 2, {}, np.zeros((0, 0))),
    ],
)
def test_edges(op, inputs, args, expected):
    result = run(op, *inputs, **args)
    np.testing.assert_array_equal(result, np.asarray(expected, result.dtype), strict=True)


@pytest.mark.parametrize(
    ("kind", "expected"), [("sum", [6, 6]), ("min", [0, 6]), ("prod", [18, 42]), ("mean", [3, 3])]
)
def test_gradients_take_integers(kind, expected):
    x_grad, _ = run(f"unsorted_segment_{kind}_bp", np.array([7, 3]), [0, 0], np.array([6]))
    assert (x_grad.tolist(), x_grad.dtype) == (expected, FLOAT32 if kind == "mean" else INT64)


@pytest.mark.parametrize("row", [(), (3,), (2, 519)])
@pytest.mark.parametrize(("dtype", "power"), [(FLOAT32, 100), (FLOAT64, 1000)])
def test_only_the_result_of_a_product_or_mean_can_leave_the_range(row, dtype, power):
    huge, tiny = [2.0**power] * 12, [2.0**-power] * 12
    segments = [[*huge, 0], [*huge, -3, *tiny], [*tiny, *huge], huge, [*tiny, INF], [0, INF]]
    segments.append([1.5] * 2000 + [1 / 1.5] * 2000)
    ids = np.repeat(range(len(segments)), list(map(len, segments)))
    x = np.multiply.outer(np.concatenate(segments), np.ones(row)).astype(dtype)
    expected = np.multiply.outer([0, -3, 1, INF, INF, NAN, 1], np.ones(row))
    np.testing.assert_allclose(run("segment_prod", x, ids), expected, 1e-4)
    np.testing.assert_allclose(run("unsorted_segment_prod", x, ids, 7), expected, 1e-4)
    quotients = run("scatter_div", np.ones_like(x[:7]), ids, x)
    np.testing.assert_allclose(
        quotients[:3], np.multiply.outer([INF, -1 / 3, 1], np.ones(row)), 1e-6
    )
    highest = np.full((3, *row), np.finfo(dtype).max / 2, dtype)
    np.testing.assert_allclose(
        run("unsorted_segment_mean", highest, [0] * 3, 1), highest[:1], 1e-15
    )


@pytest.mark.parametrize(("row", "count"), [((), 4), ((), 9000), ((40,), 900)])
@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ([2, 3], 6),
        ([2, 0], 0),
        ([*[2.0**100] * 11, 0], 0),
        ([*[2.0**-106] * 10, 1.0001, *[2.0**106] * 10], 1.0001),
    ],
)
def test_a_large_product_is_redone_if_float64_is_too_narrow(row, count, factors, expected):
    ids = np.arange(36_000 // math.prod(row) * 2) % count
    x = np.ones((len(ids) + len(factors), *row), FLOAT32)
    x.T[..., len(ids) :] = factors
    products = run("unsorted_segment_prod", x, np.r_[ids, [1] * len(factors)], num_segments=count)
    assert (products[1] == np.float32(expected)).all()
    assert (np.delete(products, 1, 0) == 1).all()


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ([2, 0, 3], 0),
        ([2.0**-800, 2.0**-800, 2.0**900, 2.0**701], 2),
        ([2.0**-800, 1.0001 * 2.0**-270, 2.0**1000, 2.0**70], 1.0001),
        ([2.0**800, 2.0**800, 2.0**-900, 2.0**-701], 0.5),
    ],
)
def test_a_large_product_of_float64_keeps_its_range(factors, expected):
    ids = np.r_[np.arange(72_000) % 4, [1] * len(factors)]
    x = np.r_[np.ones(72_000), factors]
    assert run("unsorted_segment_prod", x, ids, 4).tolist() == [1, expected, 1, 1]


@pytest.mark.parametrize("kind", ["sum", "max"])
@pytest.mark.parametrize("row", [(), (3,), (19,)])
def test_many_sorted_segments(kind, row):
    random = np.random.default_rng(1)
    ids = np.sort(random.integers(20_000, size=40_000))
    x = random.normal(size=(len(ids), *row)).astype(FLOAT32)
    present, firsts = np.unique(ids, return_index=True)
    expected = np.zeros((ids[-1] + 1, *row))
    expected[present] = (np.add if kind == "sum" else np.maximum).reduceat(
        x.astype(FLOAT64), firsts
    )
    assert_close(run(f"segment_{kind}", x, ids), expected)


def derivatives(name, order, base, x, ids):
    """For the base and x. Each order but the first is taken along ones."""

    def taken(base, x, ids):
        results = [
            find(name)(base, ids, x)
            if "scatter" in name
            else find(name)(x, ids, num_segments=base.shape[0])
        ]
        for _ in range(order):
            ones = full(results[-1].shape, 1, x.dtype)
            results = gradients(results[-1:], [ones], [base, x])
        return results

    with Trace(arrays := [base, x, np.array(ids)]) as trace:
        plan = trace.plan(taken(*trace.inputs))
    return plan.run(Control(), arrays)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64])
@pytest.mark.parametrize(
    ("share", "factors"),
    [
        (0, [2, -5, 3, 7]),
        (0, [2, 0, 3]),
        (0, [0, 2, 0, 3]),
        (0, [0, 0, 0, 3]),
        (0, [INF, 2, 3]),
        (0, [1e-30, 2, 3]),
        (0, [5]),
        (0.4, [1, 2, 3]),
        (-0.4, [1, 2, 3, 1]),
    ],
)
def test_second_derivatives_of_products(dtype, share, factors):
    """The factors are scaled by a power of the largest float, so their product leaves the range."""
    x = (np.array(factors) * float(np.finfo(dtype).max) ** share).astype(dtype)
    places = range(len(x))
    expected = [
        sum(np.delete(x, [i, j]).astype(FLOAT64).prod() for i in places if i != j) for j in places
    ]
    rows = np.multiply.outer(np.r_[x, 2, 3].astype(dtype), np.ones(3, dtype))
    _, actual = derivatives("unsorted_segment_prod", 2, rows[:2], rows, [1] * len(x) + [0, 0])
    np.testing.assert_allclose(actual.T, [[*expected, 1, 1]] * 3, 1e-6)


@pytest.mark.parametrize("name", ["scatter_mul", "scatter_div"])
@pytest.mark.parametrize("order", [2, 3])
def test_higher_derivatives_of_scattered_products(name, order):
    random, ids = np.random.default_rng(2), [2, 0, 2, 2, 0]
    base, x = random.uniform(0.5, 2, (3, 2)), random.uniform(0.5, 2, (5, 2))
    above, below = (derivatives(name, order - 1, base, x + step, ids) for step in (1e-6, -1e-6))
    for actual, high, low in zip(derivatives(name, order, base, x, ids), above, below, strict=True):
        np.testing.assert_allclose(actual, (high - low) / 2e-6, 1e-6, 1e-6)
    x[0, 0] = 0
    with pytest.raises(InvalidCallError, match="Third derivatives"):
        derivatives(name, 3, base, x, ids)


@pytest.mark.parametrize("name", ["unsorted_segment_prod", "scatter_mul"])
def test_a_second_derivative_alone_refuses_an_index_out_of_range(name):
    with pytest.raises(InvalidCallError, match="7"):
        derivatives(name, 2, np.ones(2), np.ones(3), [0, 7, 1])


def test_gradients_at_ties_and_zeros():
    assert run("segment_max_bp", [7, 3, 7], [0, 0, 0], [6])[0].tolist() == [6, 0, 6]
    assert run("segment_prod_bp", [2, 0, 3], [0, 0, 0], [1])[0].tolist() == [0, 6, 0]


@pytest.mark.parametrize(
    ("pattern", "op", "inputs", "args"),
    [
        ("must not decrease", "segment_sum", [[1, 2, 3], [1, 0, 1]], {}),
        ("Index -1", "segment_sum", [[1, 2], [-1, 0]], {}),
        ("an id for each row", "segment_sum", [[1, 2], [0]], {}),
        ("an id for each row", "segment_sum", [1, 0], {}),
        ("Index 2 .* extent of 2", "unsorted_segment_mean", [[1], [2], 2], {}),
        ("Index 2 .* extent of 2", "segment_sum_bp", [[1], [2], [1, 1]], {}),
        ("num_segments is needed", "unsorted_segment_sum", [[1], [0]], {}),
        ("k is 3", "top_k", [[1, 2]], {"k": 3}),
        ("Index 2", "in_top_k", [[[1, 2]], [2]], {"k": 1}),
        ("Index -1", "bincount", [[1, -1]], {}),
        ("Index -1", "bincount", [[-1]], {}),
        ("Index 2", "confusion_matrix", [[0], [2]], {"num_classes": 2}),
    ],
)
def test_refusals(pattern, op, inputs, args):
    assert_refused(pattern, op, *inputs, **args)
