"""Loops that pick values out: the few best of each row, and the distinct ones."""

from typing import Any

from ops_core.dtypes import FLOAT64, INT32, INT64, Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import cast_like, max_across, maximum, where
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, constant, lane_numbers, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.ordering import integer_rank
from ops_core.kernels.reduce.reducers import limits
from ops_core.kernels.simd import device, get, lane, load, mask_bits, put, splat, stack, store
from ops_core.kernels.target import LANES

MOST_KEPT = 128
_MOST_GROUPS = 2 * MOST_KEPT
_LONGEST_SURVEY = 2**16
_PAIRS_A_PLACE = 24 * LANES  # compared in the time that one insertion takes

_lowest = lanewise(lambda model: constant(limits(model.dtype)[0], model.dtype))
_rank = lanewise(integer_rank)


@lanewise
def _signed_rank(x: Expr, flip: Expr) -> Expr:
    rank = integer_rank(x)
    return rank ^ cast(flip, rank.dtype)


@lanewise
def _live_rank(x: Expr, flip: Expr, count: Expr) -> Expr:
    rank = _signed_rank(x, flip)
    return select(lane_numbers() < cast(count, INT32), rank, _lowest(rank))


@lanewise
def lowest_bit(bits: Expr) -> Expr:
    """The place of the lowest bit that is set, read from the exponent of its value."""
    return (bitcast(cast(bits & -bits, FLOAT64), INT64) >> 52) - 1023


@device
def _floor(row: Array, length: int, flip: int, k: int, peaks: Array) -> Any:
    """A rank that `k` values reach: the k-th best of the peaks of about `2 * k` groups."""
    floor = _lowest(load(peaks, 0))
    groups = min(2 * k + LANES - 1, length + LANES - 1) // LANES * LANES
    for group in range(0, groups, LANES):
        peak = floor
        for at in range(group, length, groups):
            count = min(LANES, length - at)
            peak = maximum(peak, _live_rank(load(row, at, count), flip, count))
        store(peaks, group, peak)
    for group in range(0, groups, LANES):
        peak = load(peaks, group)
        reached_by = peak & 0
        for other in range(groups):
            reached_by = where(peak <= peaks[other], reached_by + 1, reached_by)
        floor = where(reached_by >= k, maximum(floor, peak), floor)
    return lane(max_across(floor), 0)


@lanewise
def _behind(places: Expr, own: Expr, other: Expr, distance: Expr) -> Expr:
    """One place further back where the other beats it. That lies `distance` after lane 0."""
    is_later = lane_numbers() > cast(distance, INT32)
    return select((other > own) | ((other == own) & is_later), places + 1, places)


@device
def _by_counting(ranks: Array, found: Array, count: int, best: Array) -> None:
    """A value's place is the count of those that beat it, which takes no branch to guess."""
    places, order = stack(MOST_KEPT, ranks), stack(MOST_KEPT, best)
    for at in range(0, count, LANES):
        own = load(ranks, at)
        beaten = own & 0
        for other in range(at):
            beaten = where(own <= get(ranks, other), beaten + 1, beaten)
        for other in range(at, min(at + LANES, count)):
            beaten = _behind(beaten, own, get(ranks, other), other - at)
        for other in range(at + LANES, count):
            beaten = where(own < get(ranks, other), beaten + 1, beaten)
        store(places, at, beaten)
    for number in range(count):
        put(order, get(places, number), get(found, number))
    for place in range(len(best)):
        put(best, place, get(order, place))


@device
def _list_reaching(row: Array, flip: int, floor: Any, ranks: Array, found: Array) -> int:
    """Gives their count, but stops once that is more than `MOST_KEPT`."""
    count = 0
    for at in range(0, len(row), LANES):
        live = min(LANES, len(row) - at)
        bits = mask_bits(_signed_rank(load(row, at, live), flip) >= floor) & ((1 << live) - 1)
        while bits:
            if count == MOST_KEPT:
                return count + 1
            position = at + lowest_bit(bits)
            put(found, count, position)
            put(ranks, count, _signed_rank(get(row, position), flip))
            bits, count = bits & (bits - 1), count + 1
    return count


@device
def _by_inserting(row: Array, flip: int, floor: Any, ranks: Array, best: Array) -> None:
    k, held = len(best), 0
    for at in range(0, len(row), LANES):
        count = min(LANES, len(row) - at)
        found = _signed_rank(load(row, at, count), flip)
        bits = mask_bits(found > floor if held == k else found >= floor) & ((1 << count) - 1)
        while bits:
            position = at + lowest_bit(bits)
            bits &= bits - 1
            rank = _signed_rank(get(row, position), flip)
            if held == k and rank <= ranks[k - 1]:
                continue
            held = min(held + 1, k)
            place = held - 1
            while place and ranks[place - 1] < rank:
                ranks[place], best[place] = ranks[place - 1], best[place - 1]
                place -= 1
            ranks[place], best[place] = rank, position
            if held == k:
                floor = splat(ranks[k - 1])


@kernel
def best_of_rows(start: int, stop: int, x: Array, flip: int, positions: Array) -> None:
    """The best first, and the earlier of equals. `flip` is 0 for the largest, or else -1."""
    length, k = x.shape[1], positions.shape[1]
    model = _rank(get(x, 0))
    peaks, ranks = stack(_MOST_GROUPS, model), stack(MOST_KEPT, model)
    found = stack(MOST_KEPT, positions)
    is_short = length <= MOST_KEPT and length * length <= _PAIRS_A_PLACE * (k + 2)
    for at in range(length if is_short else 0):
        put(found, at, at)
    for number in range(start, stop):
        row, count = x[number], length
        if is_short:
            for at in range(0, length, LANES):
                store(ranks, at, _signed_rank(load(row, at, length - at), flip))
        else:
            floor = splat(_floor(row, min(length, _LONGEST_SURVEY), flip, k, peaks))
            is_surveyed = k > 1 and length <= _LONGEST_SURVEY
            count = _list_reaching(row, flip, floor, ranks, found) if is_surveyed else length
            if count > MOST_KEPT or not is_surveyed:
                _by_inserting(row, flip, floor, ranks, positions[number])
                continue
        _by_counting(ranks, found, count, positions[number])


@device
def _slot(table: Array, bits: int, salt: int, rank: Any) -> int:
    """Where the rank is, or belongs. A slot is a rank, then its number or -1."""
    mixed = (rank ^ (rank >> 32)) * salt
    slot: int = ((mixed ^ (mixed >> 29)) * salt) >> (64 - bits)
    while True:
        slot &= (1 << bits) - 1
        if table[slot, 1] < 0 or table[slot, 0] == rank:
            return slot
        slot += 1


@kernel
def number_distinct(start: int, stop: int, x: Array, salt: int, table: Array, found: Array) -> None:
    """As one item. Numbers the values by first appearance, in a hash table that grows as needed.

    `found` gets each value's number, then where each number first stands, and last their count.
    `table` needs a power of two of rows, at least twice as many as there are values.
    """
    size, distinct, bits, room = len(x), 0, 0, 0
    for position in range(size):
        if distinct == room:
            while 1 << bits < min(len(table), max(16 * distinct, 1024)):
                bits += 1
            room = size if 1 << bits == len(table) else 1 << (bits - 2)
            for slot in range(1 << bits):
                table[slot, 1] = -1
            for number in range(distinct):
                rank = cast_like(_rank(get(x, found[size + number])), salt)
                slot = _slot(table, bits, salt, rank)
                table[slot, 0], table[slot, 1] = rank, number
        rank = cast_like(_rank(get(x, position)), salt)
        slot = _slot(table, bits, salt, rank)
        if table[slot, 1] < 0:
            table[slot, 0], table[slot, 1] = rank, distinct
            found[size + distinct] = position
            distinct += 1
        found[position] = table[slot, 1]
    found[2 * size] = distinct
