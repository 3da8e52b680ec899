"""Comparisons that the tests of every op family share."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import ops_core
from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, is_float
from ops_core.errors import InvalidCallError
from ops_core.kernels import memory

TOLERANCES = {FLOAT16: 2e-3, BFLOAT16: 1.6e-2, FLOAT32: 2e-5, FLOAT64: 1e-11}

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)


def run(name, *inputs, **args):
    """An op's only output, or the list of them if there are several."""
    outputs = ops_core.execute(name, list(inputs), args=args)
    return outputs[0] if len(outputs) == 1 else outputs


def assert_refused(pattern, name, *inputs, **args):
    with pytest.raises(InvalidCallError, match=pattern):
        run(name, *inputs, **args)


def assert_memory_is_counted(name, *inputs, **args):
    """The plan's steps take no more than it says. A tape has a count of its own."""
    call = bind(find(name), list(inputs), args)
    call.run()
    with (
        mock.patch.object(memory, "POOLED_BYTES", 2**60),  # tracemalloc sees no pooled block
        mock.patch("ops_core.trace.taping.taped", lambda steps, *_: (steps, 0)),
    ):
        tracemalloc.start()
        try:
            call.run()
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    counted = call.last_plan.working_bytes
    assert 0.4 * counted < peak < 1.05 * counted, (peak, counted)


def assert_close(actual, expected, slack=1):
    """Equal shapes, and values within the rounding of `actual`'s dtype at the tensor's scale."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if not is_float(actual.dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    tolerance = TOLERANCES[actual.dtype] * slack
    with np.errstate(over="ignore"):
        wanted = expected.astype(actual.dtype).astype(FLOAT64)
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    np.testing.assert_allclose(actual.astype(FLOAT64), wanted, tolerance, tolerance * scale)


def assert_gradients_match_differences(name, inputs, args, seed=0):
    """Along a random direction in each float64 input, under a random upstream gradient."""
    random = np.random.default_rng(seed)
    outputs = ops_core.execute(name, inputs, args=args)
    upstream = [random.normal(size=y.shape) if is_float(y.dtype) else None for y in outputs]
    grads = ops_core.grad(name, inputs, upstream, args=args)

    def loss(place, value):
        moved = ops_core.execute(name, [*inputs[:place], value, *inputs[place + 1 :]], args=args)
        return sum((y * g).sum() for y, g in zip(moved, upstream, strict=True) if g is not None)

    checked = [k for k, g in enumerate(grads) if g is not None and inputs[k].dtype == FLOAT64]
    assert checked, "no float64 input has a gradient"
    for place in checked:
        x, grad = inputs[place], grads[place]
        assert (grad.shape, grad.dtype) == (x.shape, x.dtype)
        step = 1e-6 * random.uniform(-1, 1, x.shape)
        difference = (loss(place, x + step) - loss(place, x - step)) / 2
        assert (grad * step).sum() * 1e6 == pytest.approx(difference * 1e6, rel=1e-5, abs=1e-6)
