"""Every forward pool, and the average's gradient, which is a sum over the transposed taps."""

from collections.abc import Callable
from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import cast_like
from ops_core.kernels.lanes.function import Lanewise, lanewise
from ops_core.kernels.pooling.jobs import QUAD, Job, Taps
from ops_core.kernels.pooling.rules import FOLDS
from ops_core.kernels.pooling.staging import (
    aligned,
    emit,
    fetch,
    find_job,
    find_origins,
    load_quad,
    store_quad,
)
from ops_core.kernels.simd import Vector, device, get, load, scalar_like, splat, stack, store
from ops_core.kernels.target import LANES

UNDIVIDED, DIVIDE_SOURCE, DIVIDE_TARGET = range(3)


def on_quads(rule: Callable[..., Any]) -> Lanewise:
    """`rule` on tuples of vectors, with `p` as one last vector for all of them."""
    return lanewise(
        lambda *args: tuple(rule(*each, args[-1]) for each in zip(*args[:-1], strict=True))
    )


@device
def fold_across(
    combine: Any, p: Vector, taps: Taps, tables: Array, values: Array, start: int, to: int
) -> None:
    firsts, counts, step = taps.first, taps.count, taps.step
    for result in range(taps.results):
        at, count = start + get(tables, firsts + result), get(tables, counts + result)
        total = load(values, at)
        if count > 1:
            total = combine(total, load(values, at + step), p)
            if count > 2:
                total = combine(total, load(values, at + 2 * step), p)
                for tap in range(3, count):
                    total = combine(total, load(values, at + tap * step), p)
        elif count == 0:
            total = cast_like(splat(0), total)
        store(values, to + result * LANES, total)


@device
def next_in_ring(at: int, step: int, size: int) -> int:
    return at + step - size if at + step >= size else at + step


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
def _divide(job: Job, divisors: Array, row: int, values: Array, start: int, vectors: int) -> None:
    height, widths = get(divisors, job.down.divisors + row), job.across.divisors
    for vector in range(vectors):
        at = start + vector * LANES
        store(values, at, load(values, at) / (height * get(divisors, widths + vector)))


@kernel_family
def fold_windows(name: str) -> Callable[..., None]:
    enter, combine, leave = map(lanewise, FOLDS[name])
    combine_quads, is_sum = on_quads(combine), name == "sum"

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
        p = splat(scalar_like(values, parameter))
        sources, targets, stage = stack(LANES, tables), stack(LANES, tables), aligned(values)
        for item in range(start, stop):
            place, tile, tiles = find_job(jobs, item)
            job = jobs[place]
            source, target, down = job.source, job.target, job.down
            find_origins(job, source, tables, tile, tiles, sources)
            find_origins(job, target, tables, tile, tiles, targets)
            ring, size, step = stage + job.slot_size, job.ring_size, down.step
            width = job.across.results * LANES
            ring_row = done = waiting = 0
            for first in range(0, source.rows, source.block):
                rows = min(source.block, source.rows - first)
                fetch(enter, p, job, source, x, sources, tiles, first, rows, values, stage)
                for row in range(rows):
                    at = stage + row * source.pitch
                    if is_sum and division == DIVIDE_SOURCE:
                        _divide(job, divisors, first + row, values, at, job.source_vectors)
                    fold_across(combine, p, job.across, tables, values, at, ring + ring_row)
                    ring_row = next_in_ring(ring_row, job.ring_pitch, size)
                while done < target.rows and get(tables, job.needs + done) <= first + rows:
                    at, count = get(tables, down.first + done), get(tables, down.count + done)
                    to = ring + size + waiting * target.pitch
                    for column in range(0, width if count else 0, QUAD * LANES):
                        quad = fold_down(
                            combine_quads, p, values, ring + column, at, count, step, size
                        )
                        store_quad(values, to + column, quad)
                    if count == 0:
                        clear(values, to, width)
                    if is_sum and division == DIVIDE_TARGET:
                        _divide(job, divisors, done, values, to, job.across.results)
                    done, waiting = done + 1, waiting + 1
                    if waiting == target.block or done == target.rows:
                        row = done - waiting
                        emit(
                            leave,
                            p,
                            job,
                            out,
                            out,
                            targets,
                            tiles,
                            row,
                            waiting,
                            values,
                            ring + size,
                        )
                        waiting = 0

    return body
