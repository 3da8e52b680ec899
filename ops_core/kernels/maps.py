"""The one loop behind every elementwise op, and every fused chain of them."""

from collections.abc import Callable
from typing import Any

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.alignment import align_spills
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.simd import (
    fence,
    load_burst,
    load_each,
    opaque,
    rows_at,
    stack,
    store_burst,
    store_each,
)
from ops_core.kernels.target import HAS_AVX512, LANES
from ops_core.kernels.walk import advance, seek

# Elements in one item: whole cache lines, so that no two threads write the same one.
BLOCK = 256
_SHORT_FORMULA = 8
_INTERLEAVED_COSTS = range(2, 17)  # a longer formula has work to spare, and is slow to compile


def widest_bytes(formula: Formula, operand_count: int) -> int:
    dtypes = (*formula.parameters[:operand_count], *formula.result_dtypes)
    return max(dtype.itemsize for dtype in dtypes)


@kernel_family
def map_loop(formula: Formula, operand_count: int) -> Callable[..., None]:
    """The walk has two axes or more."""
    # One vector of a short formula is too little work to carry the loop's own tests.
    is_short = len(formula.instructions) <= _SHORT_FORMULA
    widest = widest_bytes(formula, operand_count)
    is_narrow = is_short and (widest * LANES <= 32 or not HAS_AVX512)
    # So is a short row under a broadcast, and so whole rows have a loop with no tests.
    has_row_loop = is_short and operand_count > 1
    # A longer one would wait for its own results, unless several vectors go through it in step.
    interleaves = formula.cost in _INTERLEAVED_COSTS and not is_short and operand_count <= 6
    is_doubled = widest == 8 or (interleaves and (HAS_AVX512 or operand_count > 3))
    burst = (2 if is_doubled else 4) * LANES if is_narrow or interleaves else LANES

    def body(
        start: int,
        stop: int,
        walk: Array,
        uniforms: tuple[Any, ...],
        operands: tuple[Array, ...],
        results: tuple[Array, ...],
        streams: bool,
    ) -> None:
        align_spills(walk)
        counters = stack(MAX_RANK, walk)
        origins, cursors = stack(operand_count, walk), stack(operand_count, walk)
        steps, pitches = stack(operand_count, walk), stack(operand_count, walk)
        lane_steps, ones = stack(operand_count, walk), stack(operand_count, walk)
        firsts, is_dense = stack(operand_count, walk), True
        for k in range(operand_count):
            steps[k], pitches[k], ones[k] = walk[0, 1 + k], walk[1, 1 + k], 1
            lane_steps[k] = steps[k] if steps[k] else 1
            is_dense &= lane_steps[k] == 1
        position, end = start * BLOCK, min(stop * BLOCK, len(results[0]))
        row_length, height = walk[0, 0], walk[1, 0]
        column = position % row_length
        seek(walk, position // row_length, counters, origins)
        rows_left = height - counters[1]
        stride = opaque(LANES)  # short rows would pay for unrolling
        whole, rest = row_length & -LANES, row_length % LANES
        uses_row_loop = is_dense and not streams and (row_length < 2 * burst or not is_narrow)
        while position < end:
            if has_row_loop and uses_row_loop and not column:
                count = min(rows_left - 1, (end - position - 1) // row_length)
                rows_left, last = rows_left - count, position + count * row_length
                while position < last:
                    rows, done = rows_at(operands, origins, steps, LANES), 0
                    for k in range(operand_count):
                        cursors[k] = origins[k] if steps[k] else 0
                        origins[k] += pitches[k]
                    while done < whole:
                        values = formula(load_each(rows, cursors, ones, 0, LANES), uniforms)
                        store_each(results, position + done, values, LANES, False)
                        for k in range(operand_count):
                            cursors[k] += steps[k] * LANES
                        done += stride
                    if rest:
                        values = formula(load_each(rows, cursors, ones, 0, rest), uniforms)
                        store_each(results, position + whole, values, rest, False)
                    position += row_length
            row_start = position - column
            row_end = min(row_length, end - row_start)
            rows = rows_at(operands, origins, steps, burst)
            for k in range(operand_count):
                firsts[k] = origins[k] if steps[k] else 0
            while burst > LANES and is_dense and column + burst <= row_end:
                for k in range(operand_count):
                    cursors[k] = firsts[k] + column * steps[k]
                wide = formula(load_burst(rows, cursors, burst), uniforms)
                store_burst(results, row_start + column, wide, streams)
                column += burst
            while column < row_end:
                for k in range(operand_count):
                    cursors[k] = firsts[k] + column * steps[k]
                count = row_end - column
                values = formula(load_each(rows, cursors, lane_steps, 0, count), uniforms)
                store_each(results, row_start + column, values, count, streams)
                column += LANES
            position, column, rows_left = row_start + row_end, 0, rows_left - 1
            if rows_left:
                for k in range(operand_count):
                    origins[k] += pitches[k]
            else:
                counters[1], rows_left = height - 1, height
                advance(walk, counters, origins)
        if streams:
            fence()

    return body
