"""Scattering long rows without a table: each row of the result follows a chain of its updates.

The rows of a block are taken by the length of their chains, so that branches are foreseen.
"""

import operator
from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array, DType
from ops_core.kernels.alignment import prefetch_vector
from ops_core.kernels.gathering import Lookup, index_at, is_below
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.totals import FAULT, GAVE_UP, Rule, Total, total_of
from ops_core.kernels.simd import (
    Vector,
    address,
    device,
    get,
    load,
    load_fields,
    mask_bits,
    prefetch,
    put,
    rows_at,
    splat,
    stack,
    store,
    store_fields,
)
from ops_core.kernels.target import LANES

_SPAN = 1024
_MOST_HELD = 3 * _SPAN
_BYTES_AHEAD, _MOST_AHEAD = 4096, 12
_BLOCK, _LENGTHS = 512, 5  # the last length stands for all that are greater
_ORDER_SIZE = _BLOCK * _LENGTHS
_END_BITS, _SPARES = 12, 16
_AT_ONCE = 4  # updates of a row that are read side by side
# A link holds the number of updates that are left in its chain, above the place of the next.
_SHIFT = 32
_PLACE = (1 << _SHIFT) - 1
# A row with one update gains nothing from a wider total.
_ROUNDED_ONCE: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
}


class _Band(NamedTuple):
    """Rows count from `corner` in the base and the result, and places from `origin`."""

    base: Array  # or a vector of its one element, unless it
    varies: int
    out: Array
    corner: int
    values: Array
    origin: int
    width: int
    ahead: int  # updates
    heads: Array
    links: Array


def links_needed(lookup: Lookup, height: int) -> int:
    return 2 * lookup.picks + height + _SPARES + _MOST_AHEAD


@device
def _link(
    lookup: Lookup, indices: Array, listed: int, low: int, heads: Array, links: Array
) -> bool:
    """The spare heads take the updates of other bands, so that no branch depends on them."""
    height = len(heads) - _SPARES
    heads[:] = 0
    for place in range(lookup.picks - 1, -1, -1):
        index = index_at(indices, listed + place, lookup)
        if index < 0:
            return False
        row = index - low if is_below(index - low, height) else height + (place & _SPARES - 1)
        link = get(heads, row)
        put(links, place, link)
        put(heads, row, (link | _PLACE) + 1 + place)
    return True


@device
def _sort_rows(heads: Array, first: int, last: int, order: Array, ends: Array) -> None:
    counts = 0  # side by side in one register, since in memory each would wait for the last
    for row in range(first, last):
        length = min(get(heads, row) >> _SHIFT, _LENGTHS - 1)
        put(order, length * _BLOCK + (counts >> length * _END_BITS & 2 * _BLOCK - 1), row)
        counts += 1 << length * _END_BITS
    for length in range(_LENGTHS):
        put(ends, length, length * _BLOCK + (counts >> length * _END_BITS & 2 * _BLOCK - 1))


@device
def _old(band: _Band, at: int) -> Vector:
    return load(band.base, at * band.varies)


@device
def _keep(band: _Band, rows: Array) -> None:
    last = band.width - LANES
    for row in rows:
        at = band.corner + row * band.width
        column = 0
        while column < last:
            store(band.out, at + column, _old(band, at + column))
            column += LANES
        store(band.out, at + last, _old(band, at + last))


def _single_follower(how: Rule, total: Total) -> Callable[..., None]:
    @lanewise
    def updated(old: Vector, new: Vector, empty: Vector) -> Vector:
        if operation := _ROUNDED_ONCE.get(how.removeprefix("plain ")):
            return operation(old, new)
        return total.finish(total.step(total.begin(old), total.term(new)), empty)

    @device
    def follow(band: _Band, rows: Array) -> None:
        out, values, width, last = band.out, band.values, band.width, band.width - LANES
        empty = splat(get(band.base, 0))
        for number in range(len(rows)):
            row, later = get(rows, number), get(rows, min(number + band.ahead, len(rows) - 1))
            at = band.corner + row * width
            source = band.origin + (get(band.heads, row) & _PLACE) * width
            coming = band.origin + (get(band.heads, later) & _PLACE) * width
            # The last vector overlaps the one before, since a mask is slow to miss the cache.
            # Its base is read before the result can overwrite it.
            ending, column = updated(_old(band, at + last), load(values, source + last), empty), 0
            while column < last:
                prefetch_vector(values, coming + column)
                new = updated(_old(band, at + column), load(values, source + column), empty)
                store(out, at + column, new)
                column += LANES
            prefetch(values, coming + width - 1)
            store(out, at + last, ending)

    return follow


@device
def _list_sources(band: _Band, rows: Array, sources: Array) -> None:
    count, source = 0, 0
    for row in rows:
        link = get(band.heads, row)
        for _ in range(link >> _SHIFT):
            source = band.origin + (link & _PLACE) * band.width
            put(sources, count, source)
            link, count = get(band.links, link & _PLACE), count + 1
    for spare in range(_MOST_AHEAD):
        put(sources, count + spare, source)


def _chain_follower(total: Total) -> Callable[..., int]:
    """It gives nonzero if the total gave up."""
    parts, begin, finish = len(total.blank), lanewise(total.begin), lanewise(total.finish)
    step = lanewise(lambda state, x: total.step(state, total.term(x)))
    gave_up = lanewise(total.gave_up)

    @device
    def follow(band: _Band, rows: Array, sources: Array) -> int:
        values, width, empty = band.values, band.width, splat(get(band.base, 0))
        held, doubts, end = stack(_MOST_HELD, begin(empty)[0]), 0, 0
        for row in rows:
            at, left, first = band.corner + row * width, 0, end
            end += get(band.heads, row) >> _SHIFT
            while left < width:
                right = width if width - left <= _SPAN else left + _SPAN // 2
                last, done = right - LANES, first
                ending = _old(band, at + last)
                while done < end:
                    stop, cell = min(done + _AT_ONCE, end), left
                    while cell < right:
                        column = min(cell, last)
                        if done > first:
                            state = load_fields(held, cell - left, _SPAN, parts)
                        else:
                            state = begin(_old(band, at + cell) if cell < last else ending)
                        number = done
                        while number < stop:
                            prefetch_vector(values, get(sources, number + band.ahead) + column)
                            state = step(state, load(values, get(sources, number) + column))
                            number += 1
                        if stop < end:
                            store_fields(held, cell - left, _SPAN, state)
                        else:
                            doubts |= mask_bits(gave_up(state))
                            store(band.out, at + column, finish(state, empty))
                        cell += LANES
                    done = stop
                left = right
        return doubts

    return follow


@kernel_family
def scatter_chains(how: Rule, dtype: DType) -> Callable[..., None]:
    """An item is a band of `height` rows of one slab. `base` may be one element."""
    total = total_of(how, dtype)
    follow_singles, follow_chains = _single_follower(how, total), _chain_follower(total)

    def body(
        start: int,
        stop: int,
        lookup: Lookup,
        height: int,
        base: Array,
        indices: Array,
        values: Array,
        out: Array,
        room: Array,
        status: Array,
    ) -> None:
        width, picks, bands = lookup.inner, lookup.picks, -(-lookup.extent // height)
        order, ends = stack(_ORDER_SIZE, start), stack(_LENGTHS, start)
        origins, steps = stack(1, start), stack(1, start)
        origins[0], steps[0] = 0, len(base) == len(out)
        old, is_in_place = (
            rows_at((base,), origins, steps, LANES)[0],
            address(base, 0) == address(out, 0),
        )
        ahead = min(_BYTES_AHEAD // (width * values.itemsize) + 1, _MOST_AHEAD)
        sources = room[picks + height + _SPARES :]
        for item in range(start, stop):
            slab, low = item // bands, item % bands * height
            rows = min(height, lookup.extent - low)
            heads = room[picks : picks + rows + _SPARES]
            if not _link(lookup, indices, slab // lookup.sharing * picks, low, heads, room):
                status[FAULT] = 1
                return
            corner, origin = (slab * lookup.extent + low) * width, slab * picks * width
            band = _Band(old, steps[0], out, corner, values, origin, width, ahead, heads, room)
            for first in range(0, rows, _BLOCK):
                _sort_rows(heads, first, min(first + _BLOCK, rows), order, ends)
                _keep(band, order[: 0 if is_in_place else ends[0]])
                follow_singles(band, order[_BLOCK : ends[1]])
                for length in range(2, _LENGTHS):
                    chained = order[length * _BLOCK : ends[length]]
                    _list_sources(band, chained, sources)
                    if follow_chains(band, chained, sources):
                        status[GAVE_UP] = 1

    return body
