"""Scattering long rows. Where they are combined, the indices are sorted first."""

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import copy_run
from ops_core.kernels.gathering import Lookup, index_at
from ops_core.kernels.kernel import kernel
from ops_core.kernels.scattering.totals import (
    SET,
    added_exactly,
    combined,
    rounded,
    sums_exactly,
    zero_like,
)
from ops_core.kernels.simd import (
    Reference,
    address,
    array_among,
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

# Columns in one item of `scatter_rows`.
SPAN = 512
_ROWS_AHEAD = 8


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
    wide: Array,
    base: Array,
    values: Array,
    bounds: Array,
    order: Array,
    out: Array,
) -> None:
    """Each item writes up to `SPAN` columns of one row of `out`. `base` may be one element."""
    inner, extent = lookup.inner, lookup.extent
    totals, losses, is_exact = stack(SPAN, wide), stack(SPAN, wide), sums_exactly(how, values)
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
                store(out, at + column, combined(how, old, new), count)
        else:
            for column in range(0, width, LANES):
                old = load_strided(base, (at + column) * step, step, width - column)
                store(totals, column, old)
                if is_exact:
                    store(losses, column, zero_like(old))
            for slot in range(first, last):
                source = origin + get(order, slot) * inner
                _prefetch_row(values, origin, inner, order, slot)
                for column in range(0, width, LANES):
                    total, new = load(totals, column), load(values, source + column, width - column)
                    if is_exact:
                        total, lost = added_exactly(how, (total, load(losses, column)), new)
                        store(losses, column, lost)
                    else:
                        total = combined(how, total, new)
                    store(totals, column, total)
            for column in range(0, width, LANES):
                total = load(totals, column)
                if is_exact:
                    total = rounded((total, load(losses, column)))
                store(out, at + column, total, width - column)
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
def stitch_rows(
    start: int,
    stop: int,
    count: int,
    width: int,
    band: int,
    arrays: Reference,
    is_written: Array,
    out: Array,
    fault: Array,
) -> None:
    """`arrays` holds `count` lists of indices, then their rows. An item is a band of `out`."""
    extent = len(is_written)
    low, high = start * band, min(stop * band, extent)
    for part in range(count):
        indices, values = array_among(arrays, part, fault), array_among(arrays, count + part, out)
        for place in range(len(indices)):
            row = get(indices, place)
            if low <= row < high:
                put(is_written, row, True)
                copy_run(values, place * width, out, row * width, width)
            elif not 0 <= row < extent:
                fault[0] = 1
    for row in range(low, high):
        for column in range(0, 0 if get(is_written, row) else width, LANES):
            store(out, row * width + column, 0, width - column)
