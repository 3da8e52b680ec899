"""Grouping indices by the bucket of rows that they name, so that a bucket's table stays cached.

Each chunk of a list is grouped apart, within its own places, and keeps its order in every bucket.
"""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.alignment import prefetch_vector
from ops_core.kernels.gathering import Lookup, index_at, indices_at, wrapped_at
from ops_core.kernels.kernel import kernel
from ops_core.kernels.scattering.updates import STRETCH
from ops_core.kernels.simd import device, get, load_strided, mask_bits, prefetch, put, stack, store
from ops_core.kernels.target import LANES

# A chunk's row of `bounds` tells whether it was moved, then where each bucket begins and ends.
WAS_MOVED, FIRST_BOUND = range(2)
_FEW_WORDS = 4  # more are quicker under a mask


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


@device
def _list(indices: Array, first: int, length: int, lookup: Lookup, listed: Array) -> bool:
    """A stretch of indices, counted from the start. It tells whether they are valid."""
    for at in range(0, length, LANES):
        index, is_faulty = indices_at(indices, first + at, length - at, lookup)
        if is_faulty:
            return False
        store(listed, at, index)
    return True


@device
def _next_slot(ends: Array, bucket: int) -> int:
    slot: int = get(ends, bucket)
    put(ends, bucket, slot + 1)
    return slot


@device
def _move(
    listed: Array, shift: int, ends: Array, rows: Array, carried: Array, values: Array, words: int
) -> None:
    """With that many words of `values` for each index."""
    for at in range(len(listed)):
        index = get(listed, at)
        slot = _next_slot(ends, index >> shift)
        put(rows, slot, index & ((1 << shift) - 1))
        if words <= _FEW_WORDS:
            for word in range(_FEW_WORDS):
                if word < words:
                    put(carried, slot * words + word, get(values, at * words + word))
        else:
            row = load_strided(values, at * words, 1, len(values) - at * words)
            store(carried, slot * words, row, words)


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
    listed, places = stack(STRETCH, start), stack(STRETCH, values)
    words = lookup.inner if has_values else 1
    for item in range(start, stop):
        origin, offset = (
            item // buckets.chunks * lookup.picks,
            item % buckets.chunks * buckets.chunk,
        )
        first, last = origin + offset, origin + min(offset + buckets.chunk, lookup.picks)
        head = item * (number + 2)
        ends, end = bounds[head + FIRST_BOUND + 1 :], first
        is_in_order = buckets.are_sorted or _is_in_order(indices, first, last, lookup, shift)
        put(bounds, head + WAS_MOVED, not is_in_order)
        put(bounds, head + FIRST_BOUND, first)
        if is_in_order:
            for bucket in range(number - 1):
                end = _first_from(indices, end, last, lookup, (bucket + 1) << shift)
                put(ends, bucket, end)
            put(ends, number - 1, last)
            continue
        for bucket in range(number):
            put(ends, bucket, 0)
        for place in range(first, last, STRETCH):
            length = min(STRETCH, last - place)
            if not _list(indices, place, length, lookup, listed):
                fault[0] = 1
                return
            for at in range(0, length, LANES):
                # Moving writes to more places at once than the processor foresees.
                prefetch(rows, place + at)
                for word in range(words):
                    prefetch_vector(carried, (place + at) * words + word * LANES)
            for at in range(length):
                _next_slot(ends, get(listed, at) >> shift)
        for bucket in range(number):
            count = get(ends, bucket)
            put(ends, bucket, end)
            end += count
        for place in range(first, last, STRETCH):
            length = min(STRETCH, last - place)
            _list(indices, place, length, lookup, listed)
            for at in range(0 if has_values else length):
                put(places, at, place - first + at)
            source = values[place * words :] if has_values else places
            if words == 1:  # a constant gives it its own loop
                _move(listed[:length], shift, ends, rows, carried, source, 1)
            else:
                _move(listed[:length], shift, ends, rows, carried, source, words)


@kernel
def find_descent(start: int, stop: int, ids: Array, found: Array) -> None:
    """An item is an id, which the next must not be below."""
    descents = 0
    for place in range(start, stop):
        descents |= get(ids, place + 1) < get(ids, place)
    if descents:
        found[0] = True
