"""Gradients of scattered products that fit their dtype, although the product does not."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

import ops_core
from ops_core.dtypes import FLOAT16, FLOAT32, FLOAT64
from tests.checks import run

INF = np.inf


def assert_exact(actual, expected):
    """Each element to its own scale."""
    np.testing.assert_allclose(actual, expected, 4 * float(ml_dtypes.finfo(actual.dtype).eps))


@pytest.mark.parametrize(("dtype", "far"), [(FLOAT16, 300), (FLOAT32, 1e30), (FLOAT64, 1e300)])
@pytest.mark.parametrize("name", ["segment_prod_bp", "unsorted_segment_prod_bp"])
def test_segments(name, dtype, far):
    near = 1 / far
    for factors, grad in [
        ([2, 3, 5], 1),
        ([far, -far, 3], near),
        ([far, far, 1], 0),
        ([near, near, -3], far),
        ([far, far, 0], near),
        ([far, 2, 3], far / far**0.9),
        ([2, 3, 5], 1),
    ]:
        x, grad = np.array([*factors, 7], dtype), np.array([grad, 2], dtype)
        exact = [Fraction(float(factor)) for factor in x[:3]]
        others = [
            math.prod(exact[:k] + exact[k + 1 :]) * Fraction(float(grad[0])) for k in range(3)
        ]
        highest = Fraction(float(np.finfo(dtype).max))
        expected = [float(x) if abs(x) <= highest else INF for x in others]
        assert_exact(run(name, x, np.array([0, 0, 0, 1]), grad)[0], [*expected, 2])


def test_an_infinite_factor_has_the_product_of_the_others():
    assert run("segment_prod_bp", [2, INF, 3], [0, 0, 0], [1])[0].tolist() == [INF, 6, INF]
    grads = run("segment_prod_bp", [0, INF, 3, INF, np.nan], [0, 0, 0, 1, 1], [1, 1])[0]
    np.testing.assert_array_equal(grads, [INF, 0, np.nan, np.nan, INF])


@pytest.mark.parametrize(
    ("name", "base", "grad", "expected"),
    [
        ("scatter_mul", 1e-10, 2, 2e20),
        ("scatter_div", 1e30, 1e30, -1e-30),
        ("scatter_div", 0, 1, 0),
    ],
)
def test_rows_in_several_bands(name, base, grad, expected):
    x, indices = np.full((900, 37), base, FLOAT32), np.r_[:900, -900:0][::-1].copy()
    updates, args = np.full((1800, 37), 1e30, FLOAT32), {"negative_indices": True}
    grads = ops_core.grad(name, [x, indices, updates], [np.full_like(x, grad)], args=args)
    assert_exact(grads[2], np.full(updates.shape, expected))


def test_a_quotient_that_vanishes_or_overflows():
    for size in (1e-30, 1e30):
        inputs = [np.ones(1, FLOAT32), np.zeros(3, int), np.array([size, size, 1], FLOAT32)]
        grads = ops_core.grad("scatter_div", inputs, [np.array([size], FLOAT32)])
        assert_exact(grads[2][2:], [-1 / size])


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_elements_agree_with_float64(axis):
    random = np.random.default_rng(axis)
    narrow = [random.uniform(x, 2 * x, (3, 4, 5)).astype(FLOAT32) for x in (1e-37, 1e-5, 1e30)]
    indices = np.argsort(narrow[1], axis) // 2
    results = [
        ops_core.grad(
            "scatter_elements", [old, indices, new], [up], args={"axis": axis, "reduction": "mul"}
        )[2]
        for old, new, up in (narrow, [array.astype(FLOAT64) for array in narrow])
    ]
    assert_exact(*results)
