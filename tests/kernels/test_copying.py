"""The copy kernels, against NumPy, on drawn views."""

import math

import numpy as np
import pytest

from ops_core.control import Control
from ops_core.dtypes import Spec
from ops_core.kernels.copying import copier
from ops_core.trace import assemble, concat
from ops_core.trace.recording import Trace

WIDTHS = ["uint8", "float16", "float32", "int64"]
EXTENTS = [1, 2, 2, 3, 3, 4, 5, 7, 9, 15, 16, 17, 33, 70, 131, 700]


def traced(function, *arrays):
    with Trace(arrays) as trace:
        plan = trace.plan([function(*trace.inputs)])
    return plan.run(Control(), arrays)[0]


def drawn(random, dtype):
    shape = random.choice(EXTENTS, random.integers(1, 6)).tolist()
    while math.prod(shape) > 150_000:
        shape.pop()
    return random.integers(1, 250, shape).astype(dtype)


def drawn_key(random, shape):
    steps = random.choice([1, 1, 1, 1, 1, -1, 2, -3], len(shape)).tolist()
    return tuple(slice(1 if random.random() < 0.15 else None, None, step) for step in steps)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_any_view_is_copied(dtype):
    random = np.random.default_rng(1)
    for _ in range(400):
        x = drawn(random, dtype)
        key = (*drawn_key(random, x.shape), None)
        order = random.permutation(x.ndim + 1).tolist()
        shape = (*x[key].shape[:-1], int(random.choice([1, 1, 1, 2, 3, 20])))
        expected = np.broadcast_to(x[key], shape).transpose(order)
        got = traced(lambda t, k=key, s=shape, o=order: t[k].broadcast_to(s).transpose(o), x)
        assert np.array_equal(got, expected), (x.shape, key, shape, order)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_a_piece_is_placed_in_any_view(dtype):
    random = np.random.default_rng(2)
    for _ in range(200):
        expected = np.full_like(drawn(random, dtype), 7)
        key, spec = drawn_key(random, expected.shape), Spec(expected.dtype, expected.shape)
        order = random.permutation(expected.ndim)
        expected[key] = random.integers(8, 250, expected[key].shape)
        piece, inverse = expected[key].transpose(order).copy(), np.argsort(order).tolist()
        got = traced(
            lambda t, s=spec, k=key, o=inverse: assemble(s, [(k, t.transpose(o))], 7), piece
        )
        assert np.array_equal(got, expected), (spec, key, order)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_short_axes_are_transposed_in_any_order(dtype):
    random = np.random.default_rng(4)
    for _ in range(200):
        shape = random.choice([2, 3, 4, 5, 6, 7, 9, 13, 21], random.integers(4, 6))
        x, order = random.integers(1, 250, shape).astype(dtype), random.permutation(len(shape))
        got = traced(lambda t, o=order: t.transpose(o.tolist()), x)
        assert np.array_equal(got, x.transpose(order)), (shape, order)


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("run", [2, 4, 8])
@pytest.mark.parametrize("skipped", [0, 1, 8])
def test_short_runs_are_transposed_whole(dtype, run, skipped):
    x = np.random.default_rng(6).integers(1, 250, 37 * 91 * run + skipped).astype(dtype)
    got = traced(lambda t: t[skipped:].reshape((37, 91, run)).transpose((1, 0, 2)), x)
    assert np.array_equal(got, x[skipped:].reshape(37, 91, run).transpose(1, 0, 2))


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("large_from", [0, copier.PAST_THE_CACHES])
def test_narrow_pieces_leave_their_neighbours_alone(dtype, large_from, monkeypatch):
    monkeypatch.setattr(copier, "PAST_THE_CACHES", large_from)
    random = np.random.default_rng(5)
    for _ in range(100):
        rows, widths = random.integers(1000, 9000), random.choice(EXTENTS[:-3], 3)
        a, b, c = (random.integers(1, 250, (rows, width)).astype(dtype) for width in widths)
        got = traced(lambda a, b, c: concat([a, b[:, ::-1], c, a], 1), a, b, c)
        assert np.array_equal(got, np.concatenate([a, b[:, ::-1], c, a], 1)), (rows, widths)


@pytest.mark.parametrize("dtype", WIDTHS)
def test_short_rows_are_woven_from_pieces_and_a_fill(dtype):
    random = np.random.default_rng(8)
    for _ in range(150):
        rows, widths = random.integers(700, 3000), random.choice([1, 1, 2, 2, 3, 4, 6], 4)
        pieces = [random.integers(1, 250, (rows, width)).astype(dtype) for width in widths]
        pieces, key = pieces[: random.integers(2, 5)], drawn_key(random, pieces[0].shape)[1]
        key = np.s_[:, key]
        got = traced(lambda *given, k=key: concat([given[0][k], *given[1:]], 1), *pieces)
        assert np.array_equal(got, np.concatenate([pieces[0][key], *pieces[1:]], 1)), (widths, key)
        before, after = (widths[2:] - 1).tolist()
        expected = np.pad(pieces[0], [(0, 0), (before, after)], constant_values=7)
        spec, key = Spec(expected.dtype, expected.shape), np.s_[:, before : -after or None]
        got = traced(lambda t, s=spec, k=key: assemble(s, [(k, t)], 7), pieces[0])
        assert np.array_equal(got, expected), widths


@pytest.mark.parametrize("axis", [0, 1])
def test_thousands_of_pieces_are_joined(axis):
    pieces = list(np.arange(3000 * 6, dtype="float32").reshape(3000, 2, 3))
    got = traced(lambda *tensors: concat(tensors, axis), *pieces)
    assert np.array_equal(got, np.concatenate(pieces, axis))


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_pieces_are_joined_in_their_own_layout(axis):
    x = np.arange(24, dtype="float32").reshape(2, 3, 4)

    def joined(t):
        turned = t.moveaxis(-1, 0)
        result = concat([turned, turned.dense()], axis)
        assert result.moveaxis(0, -1).view.is_dense
        return result

    assert np.array_equal(traced(joined, x), np.concatenate([np.moveaxis(x, -1, 0)] * 2, axis))


@pytest.mark.parametrize("dtype", WIDTHS)
def test_short_rows_are_streamed_together(dtype, monkeypatch):
    monkeypatch.setattr(copier, "PAST_THE_CACHES", 0)
    x = np.random.default_rng(7).integers(1, 250, (3, 301, 140)).astype(dtype)
    for width in (*range(4, 35), 127):
        got = traced(lambda t, w=width: t[:, :0:-1, :w], x)
        assert np.array_equal(got, x[:, :0:-1, :width]), width


@pytest.mark.parametrize("dtype", WIDTHS)
@pytest.mark.parametrize("step", [1, -1])
def test_streamed_rows_of_any_alignment(dtype, step, monkeypatch):
    monkeypatch.setattr(copier, "PAST_THE_CACHES", 0)
    x = np.random.default_rng(3).integers(1, 250, (40, 1001)).astype(dtype)
    spec, key = Spec(x.dtype, (44, 1003)), np.s_[3:-1, 1:-1]
    got = traced(lambda t: assemble(spec, [(key, t[:, ::step])], 0), x)
    assert np.array_equal(got, np.pad(x[:, ::step], [(3, 1), (1, 1)]))
