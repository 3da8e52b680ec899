"""The gradients that depend on x. A row is written only after its last read, so it may be x's."""

from collections.abc import Callable
from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.alignment import aligned
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.pooling.folding import clear, fold_across, fold_down, next_in_ring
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


@kernel_family
def route_gradient(name: RuleName) -> Callable[..., None]:
    """`values` holds the ring and slots of x; `grads` its ring, a slot and upstream rows."""
    rule, settles = rule_named(name), name != "max"
    enter, combine = lanewise(rule.enter), lanewise(rule.combine)
    share, settle = lanewise(rule.share), lanewise(rule.settle)
    combine_quads, weigh_quads = on_tuples(rule.combine), on_tuples(rule.weigh)
    share_quads = on_tuples(rule.share)

    @device
    def spread_down(
        p: Vector, job: Job, tables: Array, row: int, values: Array, grads: Array, upstream: int
    ) -> None:
        first, count = get(tables, job.down.first + row), get(tables, job.down.length + row)
        step, size = job.down.step, job.ring_size
        ring, grad_ring = aligned(values), aligned(grads)
        for column in range(0, job.ring_pitch, QUAD * LANES):
            totals = fold_down(combine_quads, p, values, ring + column, first, count, step, size)
            grad = weigh_quads(load_quad(grads, upstream + column), totals, p)
            at = first
            for _ in range(count):
                to, cells = grad_ring + column + at, load_quad(values, ring + column + at)
                held, grad = share_quads(load_quad(grads, to), cells, totals, grad, p)
                store_quad(grads, to, held)
                at = next_in_ring(at, step, size)

    @device
    def give(
        p: Vector, values: Array, at: int, grads: Array, to: int, total: Any, grad: Any
    ) -> Any:
        held, left = share(load(grads, to), enter(load(values, at), p), total, grad, p)
        store(grads, to, held)
        return left

    @subroutine
    def spread_across(
        p: Vector,
        job: Job,
        tables: Array,
        ring_row: int,
        values: Array,
        cells: int,
        grads: Array,
        start: int,
    ) -> None:
        firsts, counts, step = job.across.first, job.across.length, job.across.step
        ring, grad_ring = aligned(values) + ring_row, aligned(grads) + ring_row
        clear(grads, start, job.source_vectors * LANES)
        for window in range(job.across.results):
            first, count = get(tables, firsts + window), get(tables, counts + window)
            at, to = cells + first, start + first
            total = load(values, ring + window * LANES)
            grad = give(p, values, at, grads, to, total, load(grads, grad_ring + window * LANES))
            if count > 1:
                grad = give(p, values, at + step, grads, to + step, total, grad)
                if count > 2:
                    grad = give(p, values, at + 2 * step, grads, to + 2 * step, total, grad)
                    for tap in range(3, count):
                        grad = give(p, values, at + tap * step, grads, to + tap * step, total, grad)
        for at in range(0, job.source_vectors * LANES if settles else 0, LANES):
            store(grads, start + at, settle(load(grads, start + at), load(values, cells + at), p))

    def body(
        start: int,
        stop: int,
        jobs: Array,
        tables: Array,
        parameter: float,
        x: Array,
        grad: Array,
        out: Array,
        values: Array,
        grads: Array,
    ) -> None:
        p = splat(scalar_like(grads, parameter))
        sources, windows, targets = stack(LANES, tables), stack(LANES, tables), stack(LANES, tables)
        for item in range(start, stop):
            place, tile, tiles = find_job(jobs, item)
            job = jobs[place]
            source, pooled, target = job.source, job.pooled, job.target
            find_origins(job, source, tables, tile, tiles, sources)
            find_origins(job, pooled, tables, tile, tiles, windows)
            find_origins(job, target, tables, tile, tiles, targets)
            ring, grad_ring = aligned(values), aligned(grads)
            slots, slots_size = ring + job.ring_size, job.slots * job.slot_size
            stage = grad_ring + job.ring_size
            upstream = stage + job.slot_size
            slot = ring_row = oldest_slot = oldest_ring_row = 0
            done = fetched = written = free = at_upstream = 0
            for first in range(0, source.rows, source.block):
                rows = min(source.block, source.rows - first)
                at = slots + slot
                fetch(job, source, x, sources, first, rows, values, at)
                fold_across(enter, combine, p, job, tables, values, at, rows, ring, ring_row)
                for _ in range(rows):
                    clear(grads, grad_ring + ring_row, job.ring_pitch)
                    ring_row = next_in_ring(ring_row, job.ring_pitch, job.ring_size)
                slot = next_in_ring(slot, job.slot_size, slots_size)
                while done < pooled.rows and get(tables, job.needs + done) <= first + rows:
                    if done == fetched:
                        count = min(pooled.block, pooled.rows - done)
                        fetch(job, pooled, grad, windows, done, count, grads, upstream)
                        fetched, at_upstream = done + count, upstream
                    spread_down(p, job, tables, done, values, grads, at_upstream)
                    free = get(tables, job.frees + done)
                    done, at_upstream = done + 1, at_upstream + pooled.pitch
                while written < first + rows and min(written + source.block, source.rows) <= free:
                    end = min(written + source.block, source.rows)
                    low = max(written, job.skipped_rows)
                    high = min(end, job.skipped_rows + target.rows)
                    for row in range(written, end):
                        if low <= row < high:
                            at = slots + oldest_slot + (row - written) * source.pitch
                            to = stage + (row - low) * source.pitch
                            spread_across(p, job, tables, oldest_ring_row, values, at, grads, to)
                        oldest_ring_row = next_in_ring(
                            oldest_ring_row, job.ring_pitch, job.ring_size
                        )
                    if low < high:
                        row, at = low - job.skipped_rows, stage + job.skipped_columns
                        emit(job, out, targets, row, high - low, grads, at)
                    written = end
                    oldest_slot = next_in_ring(oldest_slot, job.slot_size, slots_size)

    return body
