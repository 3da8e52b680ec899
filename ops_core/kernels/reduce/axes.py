"""The one loop behind every reduction over axes, and the elementwise steps fused into it.

An item is a tile of neighbouring outputs and a chunk of their slices. It holds its states in slots
of one vector each. Lanes run either along a slice, with a slot for each output, or
across the outputs.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import BOOL, FLOAT64, INT32, Array, DType, bits_of
from ops_core.kernels.alignment import LINE_ELEMENTS
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, lane_numbers, select
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.lanes.shuffles import interleaved, unzipped
from ops_core.kernels.maps import widest_bytes
from ops_core.kernels.reduce.reducers import Reducer, State
from ops_core.kernels.simd import (
    device,
    get,
    load_burst,
    load_each,
    load_fields,
    opaque,
    prefetch_each,
    put,
    rows_at,
    splat,
    stack,
    store_each,
    store_fields,
    vectors_of,
)
from ops_core.kernels.target import HAS_AVX512, LANES
from ops_core.kernels.walk import advance, seek

MOST_SLOTS = 2048 // LANES
_FEWEST_STEPS, _LONGEST_REPEATED_STEP = 4, 16
_WORTH_MERGING = 3  # the states of a single burst
_ITEM_RANK = MAX_RANK + 3
_States = tuple[State, ...]


class Sizes(NamedTuple):
    along: bool
    slice: int  # values in one output
    width: int  # of a tile, in outputs
    height: int  # rows of outputs in a tile, if they are short
    rows: int  # the extent of the axis that those rows lie along
    tiles: int
    chunk: int
    chunks: int  # if more than one, each item leaves its tile of states in `partials`
    run: int  # the most values that one slot takes before the next has its turn
    leader: int  # the place of an operand that is streamed
    turn: int  # how that moves from step to step,
    pitch: int  # from slot to slot,
    ahead: int  # and from the values being read to those to ask for


def carrier_of(reducer: Reducer) -> DType:
    """The unsigned integers that hold any part of a state in memory."""
    return bits_of(max(reducer.start.result_dtypes, key=lambda dtype: dtype.itemsize))


@kernel_family
def reduce_loop(formula: Formula, operand_count: int, reducer: Reducer) -> Callable[..., None]:
    """`items` walks the tiles. After the operands' strides it has those of the item's first
    column, first output, chunk and first row. `inner` walks one slice. With `merging`, an item is
    instead a whole tile, to be finished from `partials`. `streamed` are the operands to prefetch.
    """
    dtypes, carrier = reducer.start.result_dtypes, carrier_of(reducer)
    parts, tracked = len(dtypes), operand_count + 4
    slot_size = parts * LANES
    held_size, tournament_size = (1 + MOST_SLOTS) * slot_size, LANES * slot_size

    # Dense operands have a lean loop over bursts of whole vectors, as in `map_loop`. Each vector
    # has a state of its own, so that none waits for the one before.
    has_bursts = not HAS_AVX512 and len(reducer.step.instructions) <= _LONGEST_REPEATED_STEP
    abreast = _abreast(widest_bytes(formula, operand_count), parts)
    burst, burst_fields = abreast * LANES, abreast * parts
    shortest = burst if formula.cost >= _WORTH_MERGING else 2 * burst

    @lanewise
    def packed(state: State) -> State:
        return [
            cast(x if x.dtype == BOOL else bitcast(x, bits_of(x.dtype)), carrier) for x in state
        ]

    @lanewise
    def unpacked(words: State) -> State:
        pairs = zip(words, dtypes, strict=True)
        return [x != 0 if own == BOOL else bitcast(cast(x, bits_of(own)), own) for x, own in pairs]

    begin = lanewise(lambda _: packed(reducer.start()))
    merge = lanewise(lambda a, b: packed(reducer.merge(unpacked(a), unpacked(b))))
    merge_lanes = lanewise(lambda a, b: merge(*_regrouped(interleaved, a, b)))
    merge_pairs = lanewise(
        lambda a, b: merge(*_regrouped(functools.partial(unzipped, run=2), a, b))
    )
    finish = lanewise(lambda words, count: reducer.finish(unpacked(words), cast(count, FLOAT64)))

    @lanewise
    def step(state: State, terms: State, position: Expr, along: Expr, place: int = 0) -> Any:
        counted_in = reducer.step.parameters[-1]
        offsets = select(along, cast(lane_numbers() + place * LANES, counted_in), 0)
        return reducer.step(state, terms, cast(position, counted_in) + offsets)

    @lanewise
    def step_each(states: _States, terms: _States, position: Expr, along: Expr) -> Any:
        return [step(states[k], terms[k], position, along, k) for k in range(abreast)]

    with_fresh = lanewise(lambda state: [state, *[reducer.start()] * (abreast - 1)])
    merge_all = lanewise(lambda states: functools.reduce(reducer.merge, states))
    pack_each = lanewise(lambda states: [word for state in states for word in packed(state)])
    unpack_each = lanewise(
        lambda words: list(map(unpacked, itertools.batched(words, parts, strict=True)))
    )

    @device
    def terms_at(rows: tuple[Array, ...], cursors: Array, steps: Array, uniforms: Any) -> Any:
        """Of a burst, from what `rows_at` gave."""
        places = stack(operand_count, cursors)
        for k in range(operand_count):
            put(places, k, get(cursors, k) & -get(steps, k))
        return vectors_of(formula(load_burst(rows, places, burst), uniforms))

    @device
    def gather_winners(held: Array, slots: int) -> None:
        """A tournament of `LANES` slots leaves, in one slot, the state of the i-th in lane i."""
        rounds = stack(tournament_size, held)
        for group in range((slots + LANES - 1) // LANES):
            for pair in range(LANES // 2):
                slot = (1 + group * LANES + 2 * pair) * slot_size
                left = load_fields(held, slot, LANES, parts)
                right = load_fields(held, slot + slot_size, LANES, parts)
                store_fields(rounds, pair * slot_size, LANES, merge_lanes(left, right))
            for pair in range(LANES // 2 - 1):
                left = load_fields(rounds, 2 * pair * slot_size, LANES, parts)
                right = load_fields(rounds, (2 * pair + 1) * slot_size, LANES, parts)
                winner = merge_pairs(left, right)
                store_fields(rounds, (LANES // 2 + pair) * slot_size, LANES, winner)
            winner = load_fields(rounds, (LANES - 2) * slot_size, LANES, parts)
            store_fields(held, (1 + group) * slot_size, LANES, winner)

    def body(
        start: int,
        stop: int,
        merging: bool,
        sizes: Sizes,
        items: Array,
        inner: Array,
        row_pitches: Array,
        uniforms: tuple[Any, ...],
        operands: tuple[Array, ...],
        streamed: tuple[Array, ...],
        partials: Array,
        results: tuple[Array, ...],
    ) -> None:
        along, length, chunk, leader = sizes.along, sizes.slice, sizes.chunk, sizes.leader
        held = stack(held_size, partials)
        store_fields(held, 0, LANES, begin(splat(0)))
        item_counters, item = stack(_ITEM_RANK, items), stack(tracked, items)
        row_counters, row = stack(MAX_RANK, items), stack(operand_count, items)
        origins, cursors = stack(operand_count, items), stack(operand_count, items)
        # How each operand moves from lane to lane, from step to step, and from slot to slot.
        lane_steps, turns = stack(operand_count, items), stack(operand_count, items)
        pitches, is_flat = stack(operand_count, items), sizes.height == 1
        is_dense = along or is_flat
        for k in range(operand_count):
            across, down = get(items, 1 + k), get(inner, 1 + k)
            is_dense &= 0 <= down <= 1 if along else across == 1 or across == down == 0
            put(lane_steps, k, down if along else across)
            put(turns, k, down * LANES if along else down)
            pitch = across if along else across * LANES
            put(pitches, k, pitch if is_flat else row_pitches[k])
        row_length, together = get(inner, 0), abreast if along else 1
        stride = opaque(LANES if along else 1)  # short runs would pay for unrolling
        seek(items, start, item_counters, item)
        while start < stop:
            width = min(sizes.width, get(items, 0) - get(item, operand_count))
            height = min(sizes.height, sizes.rows - get(item, operand_count + 3))
            position = get(item, operand_count + 2) * chunk
            end = 0 if merging else min(position + chunk, length)
            row_number = position // row_length if position else 0
            column = position - row_number * row_length
            seek(inner, row_number, row_counters, row)
            written = 0  # a mask: until the slots have been written, the first stands for all
            while position < end:
                run, first, slot = min(row_length - column, end - position, sizes.run), 0, slot_size
                long_run = run & -stride if run >= _FEWEST_STEPS * stride else 0
                if has_bursts and is_dense and not along and width >= burst:
                    long_run = run
                while first < width:
                    slots, outputs = _group(along, is_flat, width - first, height)
                    count, last = LANES if along else width - first, slot + slots * slot_size
                    for k in range(operand_count):
                        moved = column * get(inner, 1 + k) + first * get(items, 1 + k)
                        put(origins, k, get(item, k) + get(row, k) + moved)
                    asked = get(item, leader) + get(row, leader) + column * get(inner, 1 + leader)
                    asked += first * get(items, 1 + leader) + sizes.ahead

                    # Slot by slot, with the state in registers.
                    here, done, filled, number = slot, 0, written, 0
                    while long_run and here < last:
                        for k in range(operand_count):
                            put(cursors, k, get(origins, k) + number * get(pitches, k))
                        state = unpacked(load_fields(held, here & written, LANES, parts))
                        wanted, done = asked + number * sizes.pitch, 0
                        has_slots = count >= LANES and here + burst * parts <= last
                        fits = long_run >= shortest if along else has_slots
                        if has_bursts and is_dense and fits:
                            states = with_fresh(state)
                            if written and not along:
                                states = unpack_each(load_fields(held, here, LANES, burst_fields))
                            rows = rows_at(operands, cursors, lane_steps, burst)
                            while done + together * stride <= long_run:
                                terms = terms_at(rows, cursors, lane_steps, uniforms)
                                states = step_each(states, terms, position + done, along)
                                _ask_for(streamed, wanted, burst)
                                _move(cursors, turns, together)
                                wanted += together * sizes.turn
                                done += together * stride
                            if not along:
                                store_fields(held, here, LANES, pack_each(states))
                                here, filled, number = here + burst * parts, -1, number + abreast
                                continue
                            state = merge_all(states)
                        while done < long_run:
                            values = load_each(operands, cursors, lane_steps, 0, count)
                            state = step(state, formula(values, uniforms), position + done, along)
                            prefetch_each(streamed, wanted)
                            _move(cursors, turns, 1)
                            wanted, done = wanted + sizes.turn, done + stride
                        store_fields(held, here, LANES, packed(state))
                        here, filled, number = here + slot_size, -1, number + 1

                    # What is too short for that goes step by step, through all slots.
                    while done < run:
                        for k in range(operand_count):
                            put(cursors, k, get(origins, k) + done * get(inner, 1 + k))
                        here, wanted = slot, asked + done * get(inner, 1 + leader)
                        count = run - done if along else count
                        while here < last:
                            values = load_each(operands, cursors, lane_steps, 0, count)
                            state = unpacked(load_fields(held, here & filled, LANES, parts))
                            stepped = step(state, formula(values, uniforms), position + done, along)
                            state = _in_first_lanes(count, stepped, state)
                            store_fields(held, here, LANES, packed(state))
                            prefetch_each(streamed, wanted)
                            _move(cursors, pitches, 1)
                            here, wanted = here + slot_size, wanted + sizes.pitch
                        done, filled = done + stride, -1
                    first, slot = first + outputs, last
                position, column, written = position + run, column + run, -1
                if column == row_length:
                    column = 0
                    advance(inner, row_counters, row)

            if along and written:
                gather_winners(held, width)
            first, slot = 0, slot_size
            while first < width:
                slots, outputs = _group(False, is_flat, width - first, height)
                output, count = get(item, operand_count + 1) + first, width - first
                for _ in range(slots):
                    words = load_fields(held, slot & written, LANES, parts)
                    if sizes.chunks > 1:
                        at = start * sizes.width * parts + slot - slot_size
                        if not merging:
                            store_fields(partials, at, LANES, words)
                        while merging and at < len(partials):
                            words = merge(words, load_fields(partials, at, LANES, parts))
                            at += sizes.tiles * sizes.width * parts
                    if merging or sizes.chunks == 1:
                        store_each(results, output, finish(words, length), count, False)
                    output += LANES if is_flat else get(items, 0)
                    slot += slot_size
                first += outputs
            advance(items, item_counters, item)
            start += 1

    return body


def _abreast(widest: int, parts: int) -> int:
    """As many vectors as leave room in the registers for their states."""
    return (4 if widest < 8 else 2) // min(parts, 2)


@device
def _group(along: bool, is_flat: bool, width: int, height: int) -> tuple[int, int]:
    """The next slots that have one count of lanes and one pitch, and the columns that they take."""
    if along:
        return width, width
    slots = max(width // LANES, 1) if is_flat else height
    return slots, slots * LANES if is_flat else LANES


@device
def _ask_for(arrays: tuple[Array, ...], first: int, length: int) -> None:
    for line in range(0, length, LINE_ELEMENTS):
        prefetch_each(arrays, first + line)


@device
def _move(cursors: Array, steps: Array, count: int) -> None:
    for k in range(len(cursors)):
        put(cursors, k, get(cursors, k) + count * get(steps, k))


def _regrouped(move: Callable[[Expr, Expr], State], a: State, b: State) -> Iterator[State]:
    return zip(*map(move, a, b, strict=True), strict=True)


@lanewise
def _in_first_lanes(count: Expr, new: State, old: State) -> State:
    is_live = lane_numbers() < cast(count, INT32)
    return tuple(select(is_live, a, b) for a, b in zip(new, old, strict=True))
