"""Rows that end within a vector or a burst, and arrays that end where memory does."""

import ctypes
import mmap

import numpy as np
import pytest

import ops_core
from tests.checks import run


def before_unreadable_memory(values):
    pages = -(-values.nbytes // mmap.PAGESIZE)
    block = np.frombuffer(mmap.mmap(-1, (pages + 1) * mmap.PAGESIZE), np.uint8)
    end = pages * mmap.PAGESIZE
    guard = ctypes.c_void_p(block.ctypes.data + end)
    assert ctypes.CDLL(None).mprotect(guard, mmap.PAGESIZE, 0) == 0
    placed = block[end - values.nbytes : end].view(values.dtype)
    placed[:] = values
    return placed


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_every_length_stays_within_its_arrays(dtype):
    for length in range(1, 140):
        values = (np.arange(length) % 50).astype(dtype)
        x, out = before_unreadable_memory(values), before_unreadable_memory(values)
        ops_core.execute("add", [x, x], out=out)
        np.testing.assert_array_equal(out, values + values)


def test_any_byte_but_zero_is_true_in_a_burst():
    a, b = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 255]), (2, 1000))
    both = run("boolean_and", a.view(bool), b.view(bool))
    np.testing.assert_array_equal(both.view(np.uint8), (a != 0) & (b != 0))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(37, 131), (131, 2100), (5, 33)])
def test_a_long_formula_is_summed_along_and_across(shape, axis):
    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    expected = np.logaddexp.reduce(x.astype("float64"), axis)
    np.testing.assert_allclose(run("reduce_logsumexp", x, dimensions=[axis]), expected, 2e-6, 1e-6)
