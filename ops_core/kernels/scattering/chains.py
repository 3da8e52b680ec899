"""Scattering long rows without a table: each row of the result follows a chain of its updates."""

from collections.abc import Callable

from ops_core.dtypes import Array, DType
from ops_core.kernels.gathering import Lookup, index_at, is_below, prefetch_vector
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.totals import FAULT, GAVE_UP, Rule, total_of
from ops_core.kernels.simd import (
    Vector,
    address,
    device,
    get,
    load,
    load_fields,
    load_strided,
    mask_bits,
    prefetch,
    put,
    splat,
    stack,
    store,
    store_fields,
)
from ops_core.kernels.target import LANES

_SPAN = 1024
_MOST_HELD = 3 * _SPAN
_BYTES_AHEAD = 4096


@device
def _link(lookup: Lookup, indices: Array, listed: int, low: int, height: int, links: Array) -> bool:
    """One list through the band: each row's head, then its updates in order.

    `links` has the successors of the updates, then those of the heads. A last head leads to itself,
    and a spare one takes the updates of other bands, so that no branch depends on them.
    """
    heads = lookup.picks
    for row in range(height + 2):
        put(links, heads + row, heads + min(row + 1, height))
    for place in range(lookup.picks - 1, -1, -1):
        index = index_at(indices, listed + place, lookup)
        if index < 0:
            return False
        head = heads + (index - low if is_below(index - low, height) else height + 1)
        put(links, place, get(links, head))
        put(links, head, place)
    return True


@device
def _base_at(base: Array, at: int, cell: int, last: int, varies: int, ending: Vector) -> Vector:
    return load(base, at + cell) if varies and cell < last else ending


def links_needed(lookup: Lookup, height: int) -> int:
    return lookup.picks + height + 2


@kernel_family
def scatter_chains(how: Rule, dtype: DType) -> Callable[..., None]:
    """An item is a band of `band` rows of one slab. `base` may be one element."""
    total = total_of(how, dtype)
    parts, begin, finish = len(total.blank), lanewise(total.begin), lanewise(total.finish)
    step = lanewise(lambda state, x: total.step(state, total.term(x)))
    gave_up = lanewise(total.gave_up)

    def body(
        start: int,
        stop: int,
        lookup: Lookup,
        band: int,
        base: Array,
        indices: Array,
        values: Array,
        out: Array,
        links: Array,
        status: Array,
    ) -> None:
        inner, picks, varies = lookup.inner, lookup.picks, int(len(base) == len(out))
        empty, is_in_place = splat(get(base, 0)), address(base, 0) == address(out, 0)
        held, bands = stack(_MOST_HELD, begin(empty)[0]), (lookup.extent + band - 1) // band
        spans = (inner + _SPAN - 1) // _SPAN
        for item in range(start, stop):
            slab, low = item // bands, item % bands * band
            height = min(band, lookup.extent - low)
            if not _link(lookup, indices, slab // lookup.sharing * picks, low, height, links):
                status[FAULT] = 1
                return
            scout = picks
            for _ in range(_BYTES_AHEAD // (inner * values.itemsize) + 1):
                scout = get(links, scout)
            for row in range(height):
                head, scout = get(links, picks + row), get(links, scout)
                if head >= picks and is_in_place:
                    continue
                left = 0
                for span in range(1, spans + 1):
                    right = inner if span == spans else inner * span // spans
                    at = (slab * lookup.extent + low + row) * inner + left
                    origin, last = slab * picks * inner + left, right - left - LANES
                    # The last vector overlaps the one before, since a mask is slow to miss the
                    # cache. Its base is read before the result can overwrite it.
                    ending = load_strided(base, (at + last) * varies, varies, LANES)
                    for cell in range(0, last + LANES if head >= picks else 0, LANES):
                        old = _base_at(base, at, cell, last, varies, ending)
                        store(out, at + min(cell, last), finish(begin(old), empty))
                    place = head
                    while place < picks:
                        source, following = origin + place * inner, get(links, place)
                        coming = origin + min(scout, picks - 1) * inner
                        scout = scout if left else get(links, scout)
                        prefetch(values, coming + last + LANES - 1)
                        for cell in range(0, last + LANES, LANES):
                            column = min(cell, last)
                            prefetch_vector(values, coming + column)
                            if place == head:
                                state = begin(_base_at(base, at, cell, last, varies, ending))
                            else:
                                state = load_fields(held, cell, _SPAN, parts)
                            state = step(state, load(values, source + column))
                            if following >= picks:
                                if mask_bits(gave_up(state)):
                                    status[GAVE_UP] = 1
                                store(out, at + column, finish(state, empty))
                            else:
                                store_fields(held, cell, _SPAN, state)
                        place = following
                    left = right

    return body
