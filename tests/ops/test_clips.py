"""The norm clips, and through them every layout of the slice loop."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS
from ops_core.families import slices
from ops_core.kernels.slices.tiling import fills_lanes
from ops_core.kernels.target import LANES
from tests.checks import assert_close, assert_refused, run, seeded

LAYOUTS = [
    ((70_001,), (0,)),
    ((131, 33), (1,)),
    ((3, 20_011), (1,)),
    ((1_001, 5), (1,)),
    ((101, 4, 3), (1,)),
    ((30_001, 3), (0,)),
    ((2_101, 70), (0,)),
    ((3, 9_001), (0,)),
    ((9_000, 7, 3), (0, 2)),
    ((4, 7, 300), (0, 2)),
    ((41, 9, 95), (0, 2)),
    ((23, 3, 21, 70), (0, 2)),
    ((3, 100, 5, 101, 2), (1, 3)),
    ((41, 14, 4, 3), (0, 2)),
    ((2, 1_501, 2), (0, 2)),
    ((40, 1), (1,)),
]


def oracle(x, grad, limit, axes):
    x, grad = x.astype(FLOAT64), grad.astype(FLOAT64)
    norm = np.sqrt((x * x).sum(axes, keepdims=True))
    bounded = np.maximum(norm, limit)
    along = (x * grad).sum(axes, keepdims=True) / bounded**2 * (norm > limit)
    return x * (limit / bounded), (grad - x * along) * (limit / bounded)


def check(shape, axes, dtype, seed=0, scale=1.0):
    random = np.random.default_rng(seed)
    x = (random.normal(size=shape) * scale).astype(dtype)
    grad = random.normal(size=shape).astype(dtype)
    spanned = tuple(axes) or tuple(range(len(shape)))
    limit = 0.9 * scale * math.prod(shape[axis] for axis in spanned) ** 0.5
    y, x_grad = oracle(x, grad, limit, spanned)
    assert_close(run("clipbynorm", x, clip_value=limit, dimensions=axes), y)
    actual = run("clipbynorm_bp", x, grad, clip_value=limit, dimensions=axes)
    # Beside `grad`, since a slice of one element has a gradient of 0 by cancellation.
    assert_close(np.append(actual, grad).astype(dtype), np.append(x_grad, grad.astype(FLOAT64)))


@pytest.mark.parametrize(("shape", "axes"), LAYOUTS)
@pytest.mark.parametrize("scale", [1, 1e30, 1e-30])
def test_every_layout_at_every_scale(shape, axes, scale):
    check(shape, axes, FLOAT32, scale=scale)


@pytest.mark.parametrize(("shape", "axes"), [((70_001,), (0,)), ((37, 1_003), (1,))])
def test_streamed_results(shape, axes, monkeypatch):
    monkeypatch.setattr(slices, "PAST_THE_CACHES", 0)
    check(shape, axes, FLOAT32, scale=2)


@seeded
@given(st.data())
def test_drawn_shapes_and_axes(data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 7, 16, 35]), max_size=4))
    axes = [axis - len(shape) for axis in range(len(shape)) if data.draw(st.booleans())]
    check(
        shape, axes, data.draw(st.sampled_from([FLOAT32, FLOAT64])), data.draw(st.integers(0, 99))
    )


@pytest.mark.parametrize(
    ("dtype", "unit"), [(FLOAT16, 200), (BFLOAT16, 2.0**70), (FLOAT32, 1e20), (FLOAT64, 1e200)]
)
def test_squares_may_overflow(dtype, unit):
    x = np.array([3 * unit, 4 * unit], dtype)
    assert_close(run("clipbynorm", x, clip_value=5), [3, 4])


@pytest.mark.parametrize(("dtype", "unit"), [(FLOAT32, 1e-30), (FLOAT64, 1e-200)])
def test_squares_may_underflow(dtype, unit):
    x, grad = np.array([6 * unit, 8 * unit], dtype), np.array([1, 0], dtype)
    assert_close(run("clipbynorm", x, clip_value=5 * unit), [3 * unit, 4 * unit])
    assert_close(run("clipbynorm_bp", x, grad, clip_value=5 * unit), [0.32, -0.24])


def test_the_factor_may_underflow():
    x = np.array([3e30, 4e30], FLOAT32)
    assert_close(run("clipbynorm", x, clip_value=5e-30), [3e-30, 4e-30])
    assert_close(run("clip_by_global_norm", x, clip_value=5e-30)[0], [3e-30, 4e-30])


def test_products_with_the_gradient_may_overflow():
    x, grad = np.array([3e15, 4e15], FLOAT32), np.array([1e30, 0], FLOAT32)
    assert_close(run("clipbynorm_bp", x, grad, clip_value=1), [0.128e15, -0.096e15])


def test_an_unclipped_slice_passes_its_gradient_on():
    assert run("clipbynorm_bp", [0, 0], [5, -7], clip_value=2).tolist() == [5, -7]
    assert run("clipbynorm_bp", [3, 4], [np.inf, 1], clip_value=5).tolist() == [np.inf, 1]


def test_extreme_clip_values():
    assert run("clipbynorm", [3, np.inf], clip_value=np.inf).tolist() == [3, np.inf]
    assert run("clipbynorm", [3, 4], clip_value=0).tolist() == [0, 0]
    assert run("clipbynorm", [0, 0], clip_value=0).tolist() == [0, 0]
    for value in (-1, np.nan):
        assert_refused("clip_value", "clipbynorm", [3, 4], clip_value=value)


def test_nan_spreads_over_its_own_slice():
    y = run("clipbynorm", [[np.nan, 1], [3, 4]], clip_value=1, dimensions=[1])
    assert_close(y, [[np.nan, np.nan], [0.6, 0.8]])


@pytest.mark.parametrize("dtype", FLOATS)
def test_empty_tensors(dtype):
    x = np.zeros((2, 0), dtype)
    assert run("clipbynorm_bp", x, x, clip_value=1, dimensions=[1]).shape == (2, 0)


def test_refusals():
    assert_refused("out of range", "clipbynorm", [3, 4], clip_value=1, dimensions=[1])
    assert_refused(r"\[1\].*\[2\]", "clipbynorm_bp", [3, 4], [1], clip_value=1)


@pytest.mark.parametrize("axes", [(), (0,), (1,)])
def test_long_slices_do_not_drift_or_need_memory(axes):
    x = np.full((2_000, 2_001), 0.1, FLOAT32)
    call = bind(find("clipbynorm"), [x], {"clip_value": 1, "dimensions": axes})
    length = math.prod(x.shape[axis] for axis in axes or (0, 1))
    np.testing.assert_allclose(call.run()[0], length**-0.5, rtol=2e-6)
    assert call.ready_plan().working_bytes < 1.05 * x.nbytes


def test_global_norm_spans_all_tensors():
    tensors = [np.random.default_rng(0).normal(size=shape) for shape in [(40, 9), (), (0,), (7,)]]
    norm = np.sqrt(sum((x * x).sum() for x in tensors))
    for limit in (1, 1000):
        expected = [*(x * min(1, limit / norm) for x in tensors), norm]
        outputs = run("clip_by_global_norm", *tensors, clip_value=limit)
        for output, wanted in zip(outputs, expected, strict=True):
            assert_close(output, wanted)


@pytest.mark.parametrize(
    ("shape", "fills"),
    [((34, 46, 22, 58), True), ((900, 7, 3), True), ((41, 14, 4, 3), LANES < 16)],
)
def test_only_mixed_short_axes_are_copied_apart(shape, fills):
    assert fills_lanes(shape, (0, 2)) == fills
