"""Loops that combine values into the elements, or rows of them, that indices name.

Values that meet in one place are combined in the order of their indices, and floats in float64.
"""

from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.gathering import Lookup, index_at
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import cast_like, maximum, minimum
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    address,
    device,
    get,
    load,
    load_strided,
    prefetch,
    put,
    stack,
    store,
)
from ops_core.kernels.target import LANES

# Chosen at run time, so that one kernel serves them all. Those from ADD on round at each step.
SET, MAX, MIN, ADD, SUB, MUL, DIV = range(7)
# Columns in one item of `scatter_rows`.
SPAN = 512
_ROWS_AHEAD = 8
# With fewer values than this share of a slab, only the places that they name are widened.
_SPARSE = 4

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


@kernel
def scatter_elements(
    start: int,
    stop: int,
    lookup: Lookup,
    how: int,
    span: int,
    indices: Array,
    values: Array,
    totals: Array,
    out: Array,
    fault: Array,
) -> None:
    """Each item updates up to `span` columns of one slab of `out`, through `totals` if given."""
    inner, extent, count = lookup.inner, lookup.extent, lookup.picks
    spans = (inner + span - 1) // span
    for item in range(start, stop):
        slab, left = item // spans, item % spans * span
        width, at = min(span, inner - left), slab * extent * inner + left
        listed = slab // lookup.sharing * count * lookup.width + (left if lookup.width > 1 else 0)
        part = (listed, slab * count * inner + left, width)
        if len(totals) == 0:
            is_valid = _combine_into(out, at, inner, lookup, how, indices, values, part)
        else:
            _move(out, at, inner, totals, 0, width, lookup, indices, part)
            is_valid = _combine_into(totals, 0, width, lookup, how, indices, values, part)
            _move(totals, 0, width, out, at, inner, lookup, indices, part)
        if not is_valid:
            fault[0] = 1
            return


@device
def _combine_into(
    target: Array,
    at: int,
    pitch: int,
    lookup: Lookup,
    how: int,
    indices: Array,
    values: Array,
    part: tuple[int, int, int],
) -> bool:
    listed, origin, width = part
    if lookup.inner == 1:
        for place in range(lookup.picks):
            index = index_at(indices, listed + place, lookup)
            if index < 0:
                return False
            value = get(values, origin + place)
            put(target, at + index, _combined(how, get(target, at + index), value))
        return True
    step = 1 if lookup.width > 1 else 0
    for place in range(lookup.picks):
        for column in range(width):
            index = index_at(indices, listed + place * lookup.width + column * step, lookup)
            if index < 0:
                return False
            cell = at + index * pitch + column
            value = get(values, origin + place * lookup.inner + column)
            put(target, cell, _combined(how, get(target, cell), value))
    return True


@device
def _move(
    source: Array,
    origin: int,
    source_pitch: int,
    target: Array,
    at: int,
    pitch: int,
    lookup: Lookup,
    indices: Array,
    part: tuple[int, int, int],
) -> None:
    """Convert at least the elements that the indices name."""
    listed, _, width = part
    if lookup.picks * _SPARSE < lookup.extent:
        step = 1 if lookup.width > 1 else 0
        for place in range(lookup.picks):
            for column in range(width):
                index = index_at(indices, listed + place * lookup.width + column * step, lookup)
                if index >= 0:
                    value = get(source, origin + index * source_pitch + column)
                    put(target, at + index * pitch + column, value)
        return
    rows, length = (1, lookup.extent * width) if width == lookup.inner else (lookup.extent, width)
    for row in range(rows):
        for column in range(0, length, LANES):
            vector = load(source, origin + row * source_pitch + column, length - column)
            store(target, at + row * pitch + column, vector, length - column)
