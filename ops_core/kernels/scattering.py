"""Loops that combine values into the elements, or rows of them, that indices name.

Values that meet in one place are combined in the order of their indices, and floats in float64.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.gathering import Lookup, index_at, indices_at
from ops_core.kernels.kernel import kernel, kernel_family
from ops_core.kernels.lanes.basic import cast_like, maximum, minimum
from ops_core.kernels.lanes.expr import Expr, lane_numbers, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    address,
    device,
    get,
    load,
    load_strided,
    prefetch,
    put,
    splat,
    stack,
    store,
)
from ops_core.kernels.target import LANES

# Chosen at run time, so that one kernel serves them all. Those from ADD on round at each step.
SET, MAX, MIN, ADD, SUB, MUL, DIV = range(7)
# Columns in one item of `scatter_rows`.
SPAN = 512
_ROWS_AHEAD = 8
# Rows from this length on repay the sorting of their indices.
SORTED_ROW = 8
SPARE_ROWS = 2 * LANES
_STRETCH = 256

_add = lanewise(lambda a, b: a + b)
_subtract = lanewise(lambda a, b: a - b)
_multiply = lanewise(lambda a, b: a * b)
_divide = lanewise(lambda a, b: a / b)


@device
def _combined(how: int, old: Any, value: Any) -> Any:
    new = cast_like(value, old)
    if how == ADD:
        return _add(old, new)
    if how == SET:
        return new
    if how == MAX:
        return maximum(old, new)
    if how == MIN:
        return minimum(old, new)
    if how == SUB:
        return _subtract(old, new)
    return _multiply(old, new) if how == MUL else _divide(old, new)


@kernel
def sort_by_index(
    start: int, stop: int, lookup: Lookup, indices: Array, bounds: Array, order: Array, fault: Array
) -> None:
    """For each list of indices, `order[bounds[i]:bounds[i + 1]]` gets the places that hold i."""
    for group in range(start, stop):
        listed, origin = group * lookup.picks, group * (lookup.extent + 1)
        for index in range(lookup.extent + 1):
            put(bounds, origin + index, 0)
        for place in range(lookup.picks):
            index = index_at(indices, listed + place, lookup)
            if index < 0:
                fault[0] = 1
                return
            put(bounds, origin + index, get(bounds, origin + index) + 1)
        end = listed
        for index in range(lookup.extent + 1):
            end += get(bounds, origin + index)
            put(bounds, origin + index, end)
        for place in range(lookup.picks - 1, -1, -1):
            bound = origin + index_at(indices, listed + place, lookup)
            slot = get(bounds, bound) - 1
            put(bounds, bound, slot)
            put(order, slot, place)


@kernel
def scatter_rows(
    start: int,
    stop: int,
    lookup: Lookup,
    how: int,
    base: Array,
    values: Array,
    bounds: Array,
    order: Array,
    wide: Array,
    out: Array,
) -> None:
    """Each item writes up to `SPAN` columns of one row of `out`. `base` may be one element."""
    inner, extent = lookup.inner, lookup.extent
    totals = stack(SPAN, wide)
    step = 1 if len(base) == len(out) else 0
    in_place = address(base, 0) == address(out, 0)
    spans = (inner + SPAN - 1) // SPAN
    row, left = start // spans, start % spans * SPAN
    slab, index = row // extent, row % extent
    listed = slab // lookup.sharing * (extent + 1)
    for _ in range(start, stop):
        at, width = (slab * extent + index) * inner + left, min(SPAN, inner - left)
        origin = slab * lookup.picks * inner + left
        first, last = get(bounds, listed + index), get(bounds, listed + index + 1)
        if first == last:
            for column in range(0, 0 if in_place else width, LANES):
                old = load_strided(base, (at + column) * step, step, width - column)
                store(out, at + column, old, width - column)
        elif first + 1 == last or how == SET:
            source = origin + get(order, last - 1) * inner
            _prefetch_row(values, origin, inner, order, last)
            for column in range(0, width, LANES):
                count = width - column
                old = load_strided(base, (at + column) * step, step, count)
                new = load(values, source + column, count)
                store(out, at + column, _combined(how, old, new), count)
        else:
            for column in range(0, width, LANES):
                store(
                    totals, column, load_strided(base, (at + column) * step, step, width - column)
                )
            for slot in range(first, last):
                source = origin + get(order, slot) * inner
                _prefetch_row(values, origin, inner, order, slot)
                for column in range(0, width, LANES):
                    new = load(values, source + column, width - column)
                    store(totals, column, _combined(how, load(totals, column), new))
            for column in range(0, width, LANES):
                store(out, at + column, load(totals, column), width - column)
        left += SPAN
        if left >= inner:
            left, index = 0, index + 1
            if index == extent:
                slab, index = slab + 1, 0
                listed = slab // lookup.sharing * (extent + 1)


@device
def _prefetch_row(values: Array, origin: int, inner: int, order: Array, slot: int) -> None:
    coming = origin + get(order, min(slot + _ROWS_AHEAD, len(order) - 1)) * inner
    for column in range(0, min(inner, 8 * LANES), LANES):
        prefetch(values, coming + column)


class Cut(NamedTuple):
    """The part of one slab that an item updates."""

    listed: int  # where its indices begin
    origin: int  # and its values
    width: int
    low: int  # its first row
    rows: int


@kernel_family
def scatter_elements(known_how: int | None, is_staged: bool) -> Callable[..., None]:
    """Each item updates up to `span` columns and `band` rows of one slab of `out`.

    Unless `is_staged`, or if `is_sparse`, `out` holds the base already and `band` is the extent.
    """
    is_known, known = known_how is not None, known_how or 0

    def body(
        start: int,
        stop: int,
        lookup: Lookup,
        given_how: int,
        span: int,
        band: int,
        is_sparse: bool,
        base: Array,
        indices: Array,
        values: Array,
        totals: Array,
        out: Array,
        fault: Array,
    ) -> None:
        how = known if is_known else given_how
        inner, extent, picks = lookup.inner, lookup.extent, lookup.picks
        spans, bands = (inner + span - 1) // span, (extent + band - 1) // band
        for item in range(start, stop):
            slab, left, low = (
                item // bands // spans,
                item // bands % spans * span,
                item % bands * band,
            )
            listed = slab // lookup.sharing * picks * lookup.width + min(left, lookup.width - 1)
            width, rows = min(span, inner - left), min(band, extent - low)
            cut = Cut(listed, slab * picks * inner + left, width, low, rows)
            at = (slab * extent + low) * inner + left
            if is_staged:
                if is_sparse:
                    _move_named(out, at, inner, totals, 0, width, lookup, indices, cut)
                else:
                    step = 1 if len(base) == len(out) else 0
                    _move_all(base, at, inner, step, totals, 0, width, cut)
                is_valid = _combine_into(totals, 0, width, lookup, how, indices, values, cut)
                if is_sparse:
                    _move_named(totals, 0, width, out, at, inner, lookup, indices, cut)
                else:
                    _move_all(totals, 0, width, 1, out, at, inner, cut)
            else:
                is_valid = _combine_into(out, at, inner, lookup, how, indices, values, cut)
            if not is_valid:
                fault[0] = 1
                return

    return body


@lanewise
def _rows_within(rows: Expr, count: Expr, spare: Expr) -> Expr:
    """Rows of other bands go to spare ones past the end, so that no branch depends on them."""
    return select((rows >= 0) & (rows < count), rows, spare + lane_numbers())


@device
def _combine_into(
    target: Array,
    at: int,
    pitch: int,
    lookup: Lookup,
    how: int,
    indices: Array,
    values: Array,
    cut: Cut,
) -> bool:
    listed, origin, inner = cut.listed, cut.origin, lookup.inner
    if lookup.width == 1:
        cells = stack(_STRETCH, indices)
        for first in range(0, lookup.picks, _STRETCH):
            length = min(_STRETCH, lookup.picks - first)
            for step in range(0, length, LANES):
                index, is_faulty = indices_at(indices, listed + first + step, length - step, lookup)
                if is_faulty:
                    return False
                rows = _rows_within(index - cut.low, cut.rows, splat(cut.rows + (step & LANES)))
                store(cells, step, rows * pitch + at)
            if inner == 1:
                for step in range(length):
                    _combine_at(target, get(cells, step), how, get(values, origin + first + step))
                continue
            for step in range(length):
                cell, source = get(cells, step), origin + (first + step) * inner
                for column in range(SORTED_ROW):
                    if column < inner:
                        _combine_at(target, cell + column, how, get(values, source + column))
    else:
        for place in range(lookup.picks):
            for column in range(0, cut.width, 8):
                prefetch(indices, listed + (place + 2) * inner + column)
                prefetch(values, origin + (place + 2) * inner + column)
            for column in range(cut.width):
                index = index_at(indices, listed + place * inner + column, lookup)
                if index < 0:
                    return False
                value = get(values, origin + place * inner + column)
                _combine_at(target, at + index * pitch + column, how, value)
    return True


@device
def _combine_at(target: Array, cell: int, how: int, value: Any) -> None:
    put(target, cell, _combined(how, get(target, cell), value))


@device
def _move_named(
    source: Array,
    origin: int,
    source_pitch: int,
    target: Array,
    at: int,
    pitch: int,
    lookup: Lookup,
    indices: Array,
    cut: Cut,
) -> None:
    for place in range(lookup.picks):
        for column in range(cut.width):
            listed = cut.listed + place * lookup.width + min(column, lookup.width - 1)
            index = index_at(indices, listed, lookup)
            if index >= 0:
                value = get(source, origin + index * source_pitch + column)
                put(target, at + index * pitch + column, value)


@device
def _move_all(
    source: Array,
    origin: int,
    source_pitch: int,
    step: int,
    target: Array,
    at: int,
    pitch: int,
    cut: Cut,
) -> None:
    rows, length = (1, cut.rows * pitch) if pitch == source_pitch else (cut.rows, cut.width)
    for row in range(rows):
        for column in range(0, length, LANES):
            place, count = (origin + row * source_pitch + column) * step, length - column
            store(
                target, at + row * pitch + column, load_strided(source, place, step, count), count
            )
