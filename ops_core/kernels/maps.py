"""The one loop behind every elementwise op, and every fused chain of them."""

from collections.abc import Callable
from typing import Any

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.simd import fence, load_each, stack, store_each
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import advance, seek

# Elements in one item: whole cache lines, so that no two threads write the same one.
BLOCK = 256
_SHORT_FORMULA = 8


@kernel_family
def map_loop(formula: Formula, operand_count: int) -> Callable[..., None]:
    # A vector of narrow elements is too little work to carry the loop's own tests.
    widest = max(
        dtype.itemsize for dtype in (*formula.parameters[:operand_count], *formula.result_dtypes)
    )
    burst = 4 * LANES if widest <= 2 and len(formula.instructions) <= _SHORT_FORMULA else 0

    def body(
        start: int,
        stop: int,
        walk: Array,
        uniforms: tuple[Any, ...],
        operands: tuple[Array, ...],
        results: tuple[Array, ...],
        streams: bool,
    ) -> None:
        counters = stack(MAX_RANK, walk)
        origins = stack(operand_count, walk)
        steps = stack(operand_count, walk)
        ones, is_dense = stack(operand_count, walk), not streams
        for operand in range(operand_count):
            steps[operand], ones[operand] = walk[0, 1 + operand], 1
            is_dense &= steps[operand] == 1
        position, end = start * BLOCK, min(stop * BLOCK, len(results[0]))
        row_length = walk[0, 0]
        column = position % row_length
        seek(walk, position // row_length, counters, origins)
        while position < end:
            row_start = position - column
            row_end = min(row_length, end - row_start)
            while burst and is_dense and column + burst <= row_end:
                for offset in range(0, burst, LANES):
                    values = load_each(operands, origins, ones, column + offset, LANES)
                    at = row_start + column + offset
                    store_each(results, at, formula(values, uniforms), LANES, False)
                column += burst
            while column < row_end:
                count = row_end - column
                values = load_each(operands, origins, steps, column, count)
                store_each(results, row_start + column, formula(values, uniforms), count, streams)
                column += LANES
            position, column = row_start + row_end, 0
            advance(walk, counters, origins)
        if streams:
            fence()

    return body
