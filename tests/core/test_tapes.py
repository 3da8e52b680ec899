"""From its second run on, a plan plays its short steps from tapes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from ops_core.control import Control, Limits, current
from ops_core.dtypes import FLOAT32
from ops_core.errors import CancelledError
from ops_core.families.matmul import matmul
from ops_core.families.softmax import softmax
from ops_core.kernels import pool, tape
from ops_core.trace import compute, concat
from ops_core.trace.recording import Trace

RANDOM = np.random.default_rng(5)


def normal(*shape):
    return RANDOM.normal(size=shape).astype(FLOAT32)


def layers(x, w):
    hidden = softmax(matmul(x, w) + x)
    centred = hidden - hidden.mean(0, keep_dims=True)
    return [concat([matmul(centred, w), hidden], 1), centred.sum(1)]


def with_numpy_between(x, w):
    hidden = softmax(x) * 2
    flipped = compute(lambda x, out: np.copyto(out, x[::-1]), [hidden], x.spec, work=x.size)
    return [softmax(flipped + 1) * hidden, matmul(hidden, w)]


def planned(function, arrays):
    with Trace(arrays) as trace:
        return trace.plan(function(*trace.inputs))


def replaying(function, arrays):
    plan = planned(function, arrays)
    for _ in range(2):
        plan.run(Control(), arrays)
    return plan


def assert_replays(plan, function, arrays, **options):
    expected = planned(function, arrays).run(Control(), arrays)
    outputs = plan.run(Control(), [x.copy() for x in arrays], **options)
    for output, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_array_equal(output, wanted, strict=True)


@pytest.mark.parametrize("donate", [False, True])
@pytest.mark.parametrize("rows", [3, 700])
@pytest.mark.parametrize(("function", "steps"), [(layers, 1), (with_numpy_between, 3)])
def test_a_tape_gives_what_its_steps_give_on_new_arrays(function, steps, rows, donate):
    plan = replaying(function, [normal(rows, 90), normal(90, 90)])
    assert len(plan._taped.steps) == steps < len(plan.steps)
    assert_replays(plan, function, [normal(rows, 90), normal(90, 90)], donate=donate)


def test_threads_play_one_tape_at_once():
    calls = [[normal(700, 90), normal(90, 90)] for _ in range(24)]
    plan = replaying(layers, calls[0])
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda arrays: assert_replays(plan, layers, arrays), calls))


def test_a_tape_outlives_a_change_of_the_thread_count():
    arrays, threads = [normal(700, 90), normal(90, 90)], pool.thread_count()
    try:
        pool.set_thread_count(1)
        plan = replaying(layers, arrays)
        pool.set_thread_count(4)
        assert_replays(plan, layers, arrays)
    finally:
        pool.set_thread_count(threads)


def test_more_arrays_than_one_tape_takes():
    def each(*inputs):
        return [x * 2 for x in inputs]

    arrays = [normal(5) for _ in range(tape.MOST_ARRAYS)]
    plan = replaying(each, arrays)
    assert 1 < len(plan._taped.steps) < 5
    assert_replays(plan, each, arrays[::-1])


def test_a_call_that_fits_its_limit_once_fits_it_again():
    def powers(x):
        return [matmul(matmul(matmul(matmul(x, x), x), x), x)]

    arrays = [normal(300, 300)]
    plan = planned(powers, arrays)
    control = Control(Limits(max_working_bytes=plan.working_bytes))
    first, *later = (plan.run(control, arrays)[0].tobytes() for _ in range(4))
    assert later == [first] * 3
    assert plan._taped.held_bytes > plan.working_bytes


def test_a_cancelled_tape_stops():
    arrays = [normal(700, 90), normal(90, 90)]
    plan, control = replaying(layers, arrays), Control()
    control.cancel()
    token = current.set(control)
    with pytest.raises(CancelledError):
        plan.run(control, arrays)
    current.reset(token)
