"""Pools of single planes whose windows are narrower than a vector, with lanes along the rows.

A vector of cells is folded down the window's rows, and then across by permuting its lanes. Four
rows of results whose windows are alike go together, which spreads the cost of the short loops.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import UINT32, Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import as_int32
from ops_core.kernels.lanes.expr import Expr, bitcast, lane_numbers, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.pooling.jobs import QUAD, Sources
from ops_core.kernels.pooling.rules import RuleName, divide_each, on_tuples, rule_named
from ops_core.kernels.pooling.staging import load_apart, prefetch_apart, store_apart
from ops_core.kernels.simd import get, load, permute, scalar_like, splat


class Bands(NamedTuple):
    """Quads of rows of results: one row of several planes, or several rows of one.

    A last quad overlaps the one before it, and a row unlike its neighbours is taken four times.
    """

    rows: Array  # the first row of each band in a plane
    source_gaps: Array  # from one member of a band to the next
    target_gaps: Array
    planes: int  # in a band


class Across(NamedTuple):
    span: int
    stride: int
    dilation: int
    before: int
    windows: int  # that one vector of cells holds
    first_taps: Array  # the lane where each of them starts


@lanewise
def _inside(first: Expr, width: Expr) -> Expr:
    return bitcast(first + lane_numbers(), UINT32) < bitcast(width, UINT32)


@lanewise
def _masked(vectors: tuple[Expr, ...], mask: Expr, fill: Expr) -> tuple[Expr, ...]:
    return tuple(select(mask, vector, fill) for vector in vectors)


@kernel_family
def fold_lines(name: RuleName) -> Callable[..., None]:
    """An item is a band. A sum is divided by the product of its window's `weights`."""
    rule = rule_named(name)
    enter, combine, finish = on_tuples(rule.enter), on_tuples(rule.combine), on_tuples(rule.finish)
    is_sum, neutral = name == "sum", -math.inf if name == "max" else 0.0

    def body(
        start: int,
        stop: int,
        bands: Bands,
        rows: Sources,
        across: Across,
        weights: tuple[Array, Array],
        parameter: float,
        x: Array,
        out: Array,
    ) -> None:
        p = splat(scalar_like(weights[0], parameter))
        padding = splat(scalar_like(weights[0], neutral))
        height, width, out_height, out_width = x.shape[1], x.shape[2], out.shape[1], out.shape[2]
        limit, row_step = splat(as_int32(width)), rows.step * width
        dilation = splat(as_int32(across.dilation))
        last_plane = len(x) - bands.planes
        plane, band = start // len(bands.rows) * bands.planes, start % len(bands.rows)
        for _ in range(start, stop):
            plane, row = min(plane, last_plane), get(bands.rows, band)
            gap, target_gap = get(bands.source_gaps, band), get(bands.target_gaps, band)
            top = (plane * height + get(rows.first, row)) * width
            depth, to = get(rows.length, row) * row_step, (plane * out_height + row) * out_width
            column, first = 0, -across.before
            while column < out_width:
                inside, at = _inside(splat(as_int32(first)), limit), top + first
                cells, end = enter(load_apart(x, at, gap, inside), p), at + depth
                prefetch_apart(x, at + QUAD * gap, gap)
                at += row_step
                while at < end:
                    cells = combine(cells, enter(load_apart(x, at, gap, inside), p), p)
                    prefetch_apart(x, at + QUAD * gap, gap)
                    at += row_step
                # Loaded here, since LLVM takes apart a permutation that it can hoist.
                cells, taps = _masked(cells, inside, padding), load(across.first_taps, 0)
                totals, reach = permute(cells, taps), across.dilation
                while reach < across.span:
                    taps, reach = taps + dilation, reach + across.dilation
                    totals = combine(totals, permute(cells, taps), p)
                if is_sum:
                    totals = divide_each(totals, load(weights[1], column) * get(weights[0], row))
                prefetch_apart(out, to + column + QUAD * target_gap, target_gap)
                count = min(across.windows, out_width - column)
                store_apart(out, to + column, target_gap, finish(totals, p), count)
                column, first = column + across.windows, first + across.windows * across.stride
            band += 1
            if band == len(bands.rows):
                plane, band = plane + bands.planes, 0

    return body
