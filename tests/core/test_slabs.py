import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ops_core.control import Control, current
from ops_core.dtypes import FLOAT32, FLOAT64
from ops_core.families.softmax import softmax
from ops_core.kernels import memory, pool
from ops_core.kernels.slabs import Recording
from ops_core.trace import slabs
from ops_core.trace.recording import Trace
from tests.checks import seeded
from tests.core.test_fusion import normal


def planned(function, arrays):
    with Trace(arrays) as trace:
        return trace.plan(function(*trace.inputs))


def assert_gives(expected, plan, arrays):
    for donate in (False, False, True):  # in steps, from a tape, and in place
        for output, wanted in zip(plan.run(Control(), arrays, donate), expected, strict=True):
            np.testing.assert_array_equal(output, wanted, strict=True)


@pytest.mark.parametrize("shape", [(300001, 1, 2), (3, 50021, 3), (15300, 5, 11), (79, 65, 49)])
@pytest.mark.parametrize(("step", "dtype"), [(1, FLOAT32), (-1, FLOAT32), (1, FLOAT64)])
def test_short_rows_under_a_changing_broadcast_keep_their_places(shape, step, dtype):
    outer, middle, inner = shape
    shapes = [shape, (outer, middle, 1), (outer, 1, inner), (inner,)]
    arrays = [normal(*each, dtype=dtype) for each in shapes]

    def function(x, a, b, c):
        return [x * a[::step, ::step] + b[..., ::step] + c]

    assert_gives(function(*arrays), planned(function, arrays), arrays)


def weighted(x, y, b):
    return [(softmax(x + b) * y).sum(-1)]


def with_a_result_between(x, y, b):
    p = softmax(x + b)
    return [p, (p * y).sum(-1), (p * y).sum(0)]


def on_parts(x, y, b):
    return [(softmax(x[..., :-3] + b[3:]) * y[..., :2:-1]).sum(-1)]


def against_other_rows(x, y, b):
    p = softmax(x + b)
    return [(p[::-1] * y).sum(-1), p * (p * y).sum(0)]


def over_the_middle(x, y, b):
    return [(softmax(x + b, 1) * y).sum(1)]


CHAINS = [weighted, with_a_result_between, on_parts, against_other_rows, over_the_middle]


@pytest.mark.parametrize("function", CHAINS)
@pytest.mark.parametrize("shape", [(1201, 517), (151, 36, 101)])
def test_slabs_give_the_bits_of_whole_passes_in_less_memory(function, shape, monkeypatch):
    arrays = [normal(*shape), normal(*shape), normal(shape[-1])]
    plan = planned(function, arrays)
    monkeypatch.setattr(slabs, "_WORTH_SAVING_BYTES", 2**60)
    in_passes = planned(function, arrays)
    assert len(plan.steps) < len(in_passes.steps)
    if function is weighted:
        assert plan.working_bytes < 3 * slabs.SLAB_BYTES * pool.thread_count()
    assert_gives(in_passes.run(Control(), arrays), plan, arrays)


def test_a_shortcut_outlives_its_plan(monkeypatch):
    recordings = []

    def watched(*args):
        recordings.append(weakref.ref(recording := Recording(*args)))
        return recording

    monkeypatch.setattr(slabs, "Recording", watched)
    arrays = [normal(300001, 2), normal(300001, 1)]
    plan = planned(lambda x, b: [x + b], arrays)
    plan.run(Control(), arrays)
    shortcut = plan.shortcut(arrays)
    del plan
    gc.collect()
    assert recordings
    assert all(recording() for recording in recordings)
    np.testing.assert_array_equal(shortcut(arrays)[0], arrays[0] + arrays[1])


def test_the_room_of_slabs_is_counted_and_grows_as_the_threads_do(monkeypatch):
    def chain(x):
        for _ in range(7):
            x = softmax(x[:, ::-1])
        return [x.sum(-1)]

    arrays, taken, alone, threads = [normal(1199, 517)], [], Control(), 64
    alone.uses_helpers = False
    empty = memory.empty

    def noted(shape, dtype):
        array = empty(shape, dtype)
        taken.append(array.nbytes)
        return array

    monkeypatch.setattr(pool, "thread_count", lambda: threads)
    monkeypatch.setattr(memory, "empty", noted)
    plan = planned(chain, arrays)
    token = current.set(alone)
    try:
        plan.run(alone, arrays)
    finally:
        current.reset(token)
    assert len(plan.steps) == 1
    assert 0.99 * max(taken) < plan.working_bytes < 16 * slabs.SLAB_BYTES * threads


def test_steps_stay_apart_where_a_slab_would_take_too_long_to_cancel():
    def steps(others):
        arrays = [normal(65536, 8), normal(others, 8)]
        return planned(lambda x, y: [(softmax(x)[:, None] * y).sum((1, 2))], arrays).steps

    assert (len(steps(4)), len(steps(2**17))) == (1, 2)


def random_chain(random, inputs):
    """Each step takes earlier values, each through a view."""
    values, shape = list(inputs), inputs[0].shape

    def taken():
        x = values[-1 if random.random() < 0.7 else random.integers(len(values))]
        views = [x, x, x, x, x[::-1], x[..., ::-1], x[:1], x[:, 1:2] if x.shape[1] > 1 else x]
        return views[random.integers(len(views))].broadcast_to(shape)

    for kind in random.integers(4, size=6):
        axis = int(random.choice([0, 1, 2, 2, 2]))
        if kind < 2:
            values.append(taken() + taken())
        else:
            values.append(softmax(taken(), axis) if kind == 2 else taken().sum(axis, True))
    return [values[-1], values[random.integers(len(inputs), len(values))]]


@seeded
@given(seed=st.integers(0, 2**32), shape=st.sampled_from([(37, 2, 3), (12, 5, 17), (64, 1, 6)]))
def test_any_chain_gives_the_same_in_slabs(seed, shape):
    arrays = [normal(*shape), normal(1, *shape[1:]), normal(*shape)]

    def results():
        with Trace(arrays) as trace:
            outputs = random_chain(np.random.default_rng(seed), trace.inputs)
            return trace.plan(outputs, scope=lambda node: node).run(Control(), arrays)

    expected = results()
    with pytest.MonkeyPatch.context() as patch:
        for name in ("SLAB_BYTES", "_WORTH_SAVING_BYTES", "_WORTH_NOT_READING_BYTES"):
            patch.setattr(slabs, name, 5 * arrays[0][0].nbytes)
        for output, wanted in zip(results(), expected, strict=True):
            np.testing.assert_allclose(output, wanted, 1e-5, 1e-5, strict=True)
