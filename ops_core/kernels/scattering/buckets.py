"""Grouping indices by the bucket of rows that they name, so that a bucket's table stays cached.

Each chunk of a list is grouped apart, within its own places, and keeps its order in every bucket.
"""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.gathering import Lookup, index_at, wrapped_at
from ops_core.kernels.kernel import kernel
from ops_core.kernels.scattering.updates import LONGEST_SHORT_ROW
from ops_core.kernels.simd import device, get, mask_bits, put
from ops_core.kernels.target import LANES

# A chunk's row of `bounds` tells whether it was moved, then where each bucket begins and ends.
WAS_MOVED, FIRST_BOUND = range(2)


class Buckets(NamedTuple):
    number: int
    shift: int  # a bucket has `1 << shift` rows
    chunks: int  # in one list
    chunk: int  # its length
    are_sorted: bool  # the indices are known not to decrease


@device
def _is_in_order(indices: Array, first: int, last: int, lookup: Lookup, shift: int) -> bool:
    for place in range(first, last - 1, LANES):
        index = wrapped_at(indices, place, last - 1 - place, lookup)
        following = wrapped_at(indices, place + 1, last - 1 - place, lookup)
        if mask_bits(following >> shift < index >> shift):
            return False
    return True


@device
def _first_from(indices: Array, low: int, high: int, lookup: Lookup, row: int) -> int:
    if low == high or index_at(indices, low, lookup) >= row:
        return low
    while low < high:
        middle = (low + high) // 2
        is_before = index_at(indices, middle, lookup) < row
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@kernel
def group_by_bucket(
    start: int,
    stop: int,
    lookup: Lookup,
    buckets: Buckets,
    indices: Array,
    values: Array,
    bounds: Array,
    rows: Array,
    carried: Array,
    fault: Array,
) -> None:
    """An item is a chunk. One that is in order stays where it is, and unchecked.

    Otherwise `rows` gets each index within its bucket, and `carried` its row of `values` or, if
    those are not given, its place within the chunk.
    """
    number, shift, has_values = buckets.number, buckets.shift, len(values) > 1
    for item in range(start, stop):
        origin, offset = (
            item // buckets.chunks * lookup.picks,
            item % buckets.chunks * buckets.chunk,
        )
        first, last = origin + offset, origin + min(offset + buckets.chunk, lookup.picks)
        head = item * (number + 2)
        ends, end = head + FIRST_BOUND + 1, first
        is_in_order = buckets.are_sorted or _is_in_order(indices, first, last, lookup, shift)
        put(bounds, head + WAS_MOVED, not is_in_order)
        put(bounds, head + FIRST_BOUND, first)
        if is_in_order:
            for bucket in range(number - 1):
                end = _first_from(indices, end, last, lookup, (bucket + 1) << shift)
                put(bounds, ends + bucket, end)
            put(bounds, ends + number - 1, last)
            continue
        for bucket in range(number):
            put(bounds, ends + bucket, 0)
        for place in range(first, last):
            index = index_at(indices, place, lookup)
            if index < 0:
                fault[0] = 1
                return
            put(bounds, ends + (index >> shift), get(bounds, ends + (index >> shift)) + 1)
        for bucket in range(number):
            count = get(bounds, ends + bucket)
            put(bounds, ends + bucket, end)
            end += count
        for place in range(first, last):
            index = index_at(indices, place, lookup)
            slot = get(bounds, ends + (index >> shift))
            put(bounds, ends + (index >> shift), slot + 1)
            put(rows, slot, index & ((1 << shift) - 1))
            if not has_values:
                put(carried, slot, place - first)
            elif lookup.inner == 1:
                put(carried, slot, get(values, place))
            else:
                for column in range(LONGEST_SHORT_ROW):
                    if column < lookup.inner:
                        value = get(values, place * lookup.inner + column)
                        put(carried, slot * lookup.inner + column, value)


@kernel
def find_descent(start: int, stop: int, ids: Array, found: Array) -> None:
    """An item is an id, which the next must not be below."""
    descents = 0
    for place in range(start, stop):
        descents |= get(ids, place + 1) < get(ids, place)
    if descents:
        found[0] = True
