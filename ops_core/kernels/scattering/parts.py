"""Dealing rows out to parts, and merging parts again."""

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import copy_run
from ops_core.kernels.gathering import Lookup, index_at
from ops_core.kernels.kernel import kernel
from ops_core.kernels.simd import Reference, array_among, get, put, store
from ops_core.kernels.target import LANES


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
