"""Every forward pool, and the average's gradient, which is a sum over the transposed taps."""

from collections.abc import Callable
from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.alignment import aligned
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import cast_like
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.pooling.jobs import QUAD, Job
from ops_core.kernels.pooling.rules import RuleName, on_tuples, rule_named
from ops_core.kernels.pooling.staging import (
    emit,
    fetch,
    find_job,
    find_origins,
    load_quad,
    store_quad,
)
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    load,
    scalar_like,
    splat,
    stack,
    store,
    subroutine,
)
from ops_core.kernels.target import LANES

UNDIVIDED, DIVIDE_SOURCE, DIVIDE_TARGET = range(3)


@device
def next_in_ring(at: int, step: int, size: int) -> int:
    return at + step - size if at + step >= size else at + step


@subroutine
def fold_across(
    enter: Any,
    combine: Any,
    p: Vector,
    job: Job,
    tables: Array,
    values: Array,
    start: int,
    rows: int,
    ring: int,
    ring_row: int,
) -> int:
    """A block of rows into the ring, from `ring_row` on. Gives the ring's next row."""
    firsts, counts, step = job.across.first, job.across.length, job.across.step
    for _ in range(rows):
        for result in range(job.across.results):
            at, count = start + get(tables, firsts + result), get(tables, counts + result)
            total = enter(load(values, at), p)
            if count > 1:
                total = combine(total, enter(load(values, at + step), p), p)
                if count > 2:
                    total = combine(total, enter(load(values, at + 2 * step), p), p)
                    for tap in range(3, count):
                        total = combine(total, enter(load(values, at + tap * step), p), p)
            elif count == 0:
                total = cast_like(splat(0), total)
            store(values, ring + ring_row + result * LANES, total)
        start += job.source.pitch
        ring_row = next_in_ring(ring_row, job.ring_pitch, job.ring_size)
    return ring_row


@device
def fold_down(
    combine: Any, p: Vector, values: Array, column: int, at: int, count: int, step: int, size: int
) -> Any:
    """A quad of columns of the ring, from its row `at` on."""
    totals = load_quad(values, column + at)
    for _ in range(count - 1):
        at = next_in_ring(at, step, size)
        totals = combine(totals, load_quad(values, column + at), p)
    return totals


@device
def clear(values: Array, start: int, size: int) -> None:
    for at in range(start, start + size, LANES):
        store(values, at, splat(0))


@device
def _divide_rows(job: Job, divisors: Array, first: int, rows: int, values: Array, at: int) -> None:
    for row in range(rows):
        height, widths = get(divisors, job.down.divisors + first + row), job.across.divisors
        for vector in range(job.source_vectors):
            cell = at + row * job.source.pitch + vector * LANES
            store(values, cell, load(values, cell) / (height * get(divisors, widths + vector)))


@device
def _divided(totals: Any, height: Any, divisors: Array, at: int) -> Any:
    return (
        totals[0] / (height * get(divisors, at)),
        totals[1] / (height * get(divisors, at + 1)),
        totals[2] / (height * get(divisors, at + 2)),
        totals[3] / (height * get(divisors, at + 3)),
    )


@kernel_family
def fold_windows(name: RuleName) -> Callable[..., None]:
    """`values` holds a block of source rows, the ring and a block of target rows."""
    rule, is_sum = rule_named(name), name == "sum"
    enter, combine = lanewise(rule.enter), lanewise(rule.combine)
    combine_quads, finish_quads = on_tuples(rule.combine), on_tuples(rule.finish)

    @device
    def finish_row(
        p: Vector,
        job: Job,
        tables: Array,
        divisors: Array,
        divides: bool,
        row: int,
        values: Array,
        ring: int,
        to: int,
    ) -> None:
        first, count = get(tables, job.down.first + row), get(tables, job.down.length + row)
        step, size, widths = job.down.step, job.ring_size, job.across.divisors
        if count == 0:
            clear(values, to, job.ring_pitch)
            return
        for column in range(0, job.ring_pitch, QUAD * LANES):
            quad = fold_down(combine_quads, p, values, ring + column, first, count, step, size)
            if is_sum and divides:
                height = get(divisors, job.down.divisors + row)
                quad = _divided(quad, height, divisors, widths + column // LANES)
            store_quad(values, to + column, finish_quads(quad, p))

    def body(
        start: int,
        stop: int,
        jobs: Array,
        tables: Array,
        divisors: Array,
        division: int,
        parameter: float,
        x: Array,
        out: Array,
        values: Array,
    ) -> None:
        p, divides = splat(scalar_like(values, parameter)), division == DIVIDE_TARGET
        sources, targets, stage = stack(LANES, tables), stack(LANES, tables), aligned(values)
        for item in range(start, stop):
            place, tile, tiles = find_job(jobs, item)
            job = jobs[place]
            source, target = job.source, job.target
            find_origins(job, source, tables, tile, tiles, sources)
            find_origins(job, target, tables, tile, tiles, targets)
            ring = stage + job.slot_size
            finished = ring + job.ring_size
            ring_row = done = waiting = 0
            for first in range(0, source.rows, source.block):
                rows = min(source.block, source.rows - first)
                fetch(job, source, x, sources, first, rows, values, stage)
                if is_sum and division == DIVIDE_SOURCE:
                    _divide_rows(job, divisors, first, rows, values, stage)
                ring_row = fold_across(
                    enter, combine, p, job, tables, values, stage, rows, ring, ring_row
                )
                while done < target.rows and get(tables, job.needs + done) <= first + rows:
                    to = finished + waiting * target.pitch
                    finish_row(p, job, tables, divisors, divides, done, values, ring, to)
                    done, waiting = done + 1, waiting + 1
                    if waiting == target.block or done == target.rows:
                        emit(job, out, targets, done - waiting, waiting, values, finished)
                        waiting = 0

    return body
