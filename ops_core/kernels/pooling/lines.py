"""Small windows over wide planes, at a stride of 1 or 2 across, with lanes along the rows."""

import math
from collections.abc import Callable
from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import as_int32
from ops_core.kernels.lanes.expr import Expr, lane_numbers, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.pooling.jobs import Sources
from ops_core.kernels.pooling.rules import RuleName, rule_named
from ops_core.kernels.simd import device, get, load, scalar_like, splat, store
from ops_core.kernels.target import LANES

_even_lanes = lanewise(lambda low, high: shuffle(low, high, range(0, 2 * LANES, 2)))


@lanewise
def _inside(first: Expr, width: Expr) -> Expr:
    cells = first + lane_numbers()
    return (cells >= 0) & (cells < width)


@kernel_family
def fold_lines(name: RuleName) -> Callable[..., None]:
    """An item is a row of results. Windows are folded at every cell, and every other one dropped.

    `across` is the kernel, stride, dilation and padding along a row.
    """
    enter, combine, finish = map(lanewise, rule_named(name)[:3])
    is_sum, neutral = name == "sum", -math.inf if name == "max" else 0.0

    @device
    def write(
        p: Any, totals: Any, weights: Any, row: int, column: int, out: Array, to: int
    ) -> None:
        count = out.shape[2] - column
        if is_sum:
            totals = totals / (load(weights[1], column, count, 1) * get(weights[0], row))
        store(out, to + column, finish(totals, p), count)

    def body(
        start: int,
        stop: int,
        rows: Sources,
        across: tuple[int, int, int, int],
        weights: tuple[Array, Array],
        parameter: float,
        arrays: tuple[Array, Array],
    ) -> None:
        (x, out), (kernel, stride, dilation, before) = arrays, across
        p, nothing = (
            splat(scalar_like(weights[0], parameter)),
            splat(scalar_like(weights[0], neutral)),
        )
        height, width, out_height, out_width = x.shape[1], x.shape[2], out.shape[1], out.shape[2]
        plane, row = start // out_height, start % out_height
        limit, row_step, advance = splat(as_int32(width)), rows.step * width, 2 * LANES // stride
        for item in range(start, stop):
            top = (plane * height + get(rows.first, row)) * width
            depth, column = get(rows.count, row) * row_step, 0
            while column < out_width:
                low = high = nothing
                first = column * stride - before
                end = first + kernel * dilation
                while first < end:
                    in_low = _inside(splat(as_int32(first)), limit)
                    in_high = _inside(splat(as_int32(first + LANES)), limit)
                    at = top + first
                    while at < top + first + depth:
                        low = combine(low, enter(load(x, at, in_low, neutral), p), p)
                        high = combine(high, enter(load(x, at + LANES, in_high, neutral), p), p)
                        at += row_step
                    first += dilation
                if stride == 2:
                    write(p, _even_lanes(low, high), weights, row, column, out, item * out_width)
                else:
                    write(p, low, weights, row, column, out, item * out_width)
                    write(p, high, weights, row, column + LANES, out, item * out_width)
                column += advance
            row += 1
            if row == out_height:
                plane, row = plane + 1, 0

    return body
