import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ops_core.control import Control
from ops_core.dtypes import FLOAT16, FLOAT32, Spec
from ops_core.kernels.lanes.expr import select
from ops_core.trace import apply, compute
from ops_core.trace.epilogues import Epilogue, absorbing
from ops_core.trace.recording import Trace
from ops_core.trace.shapes import composed, restrided
from tests.checks import seeded

RANDOM = np.random.default_rng(3)


def traced(function, *arrays):
    """The number of steps, and the outputs."""
    with Trace(arrays) as trace:
        plan = trace.plan(function(*trace.inputs))
    return len(plan.steps), plan.run(Control(), arrays)


def normal(*shape, dtype=FLOAT32):
    return RANDOM.normal(size=shape).astype(dtype)


def assert_fuses(steps, function, *arrays):
    count, outputs = traced(function, *arrays)
    for output, expected in zip(outputs, function(*arrays), strict=True):
        np.testing.assert_array_equal(output, expected, strict=True)
    assert count == steps


def test_a_chain_is_one_loop_and_keeps_each_rounding():
    arrays = [normal(5, 37, dtype=FLOAT16), normal(37, dtype=FLOAT16)]
    assert_fuses(1, lambda x, b: [(x * x + b) / 3 - x], *arrays)


def test_results_that_feed_each_other_share_a_loop():
    def step(g, m, v):
        m, v = m * 0.5 + g, v * 0.25 + g * g
        return [m / (v + 1), m, v]

    assert_fuses(1, step, normal(50), normal(50), normal(50))


def test_fusion_sees_through_views():
    assert_fuses(1, lambda x, b: [(x + b).reshape((6, 2, 4))[::-2, 1] * 2], normal(6, 8), normal(8))


def test_a_broadcast_value_is_computed_once():
    assert_fuses(2, lambda x, b: [x + b * b], normal(6, 8), normal(8))


@pytest.mark.parametrize("length", [3, 12, 99])
def test_short_rows_under_a_broadcast_keep_their_columns(length):
    arrays = [normal(1001, length), normal(2 * length + 1), normal(1)]
    assert_fuses(1, lambda x, b, c: [x * c + b[:0:-2]], *arrays)


def test_a_long_chain_is_cut_into_loops_of_bounded_size():
    def chain(x):
        for _ in range(200):
            x = x + 1
        return [x]

    count, (y,) = traced(chain, np.zeros(3, FLOAT32))
    assert 1 < count < 20
    assert y.tolist() == [200] * 3


def test_a_routine_absorbs_bias_residual_and_clamp():
    def function(x, bias, residual):
        def run(x, out, epilogue=Epilogue()):  # noqa: B008
            out[...] = np.clip(x + epilogue.bias + epilogue.residual, epilogue.low, epilogue.high)

        y = absorbing(compute(run, [x], Spec(x.dtype, x.shape), work=1), 8).transpose([1, 0])
        y = residual.transpose([1, 0]) + (y + bias[:, None])
        return [apply(lambda x, low: select(x < low, low, x), y, 0.5).transpose([1, 0])]

    x, bias, residual = normal(6, 8), normal(8), normal(6, 8)
    count, (y,) = traced(function, x, bias, residual)
    assert count == 1
    np.testing.assert_array_equal(y, np.maximum(x + bias + residual, 0.5))


@st.composite
def views_of(draw, array):
    array = array.transpose(draw(st.permutations(range(array.ndim))))
    steps = st.sampled_from([1, 1, 1, 2, -1])
    return array[
        tuple(slice(draw(st.sampled_from([None, 1])), None, draw(steps)) for _ in array.shape)
    ]


def layout(view):
    return view.shape, tuple(step // view.itemsize for step in view.strides)


@seeded
@given(st.data(), st.sampled_from([(24,), (2, 12), (6, 4), (2, 3, 4), (4, 3, 2)]))
def test_composed_and_reshaped_strides_name_the_same_elements(data, shape):
    inner = np.arange(48).reshape(2, 3, 8)[..., :4].transpose(data.draw(st.permutations(range(3))))
    outer = data.draw(views_of(np.arange(24).reshape(shape)))
    found = composed(*layout(outer), int(outer.flat[0]), *layout(inner))
    if found:
        elements = found[1] + np.tensordot(found[0], np.indices(outer.shape), 1)
        np.testing.assert_array_equal(elements, inner.reshape(-1)[outer])
    strides = restrided(*layout(inner), shape)
    assert (strides is not None) == np.shares_memory(inner.reshape(shape), inner)
    if strides:
        np.testing.assert_array_equal(
            np.tensordot(strides, np.indices(shape), 1), inner.reshape(shape)
        )


@pytest.mark.parametrize("shape", [(41, 5, 7, 9), (900, 3, 1, 2), (9, 120, 3, 3), (2, 50, 40, 3)])
def test_broadcasts_over_short_axes_keep_their_places(shape):
    _, channels, height, width = shape
    arrays = [normal(*shape), normal(channels, 1, 1), normal(height, 2 * width), normal(1)]
    assert_fuses(1, lambda x, a, b, c: [x * a + b[:, ::-2] + c], *arrays)
