"""The one loop behind every reduction over axes, and the elementwise steps fused into it.

An item is a tile of neighbouring outputs and a chunk of their slices. It holds its states in slots
of one vector each. Lanes run either along a slice, with a slot for each output, or
across the outputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import BOOL, FLOAT64, INT32, Array, DType, bits_of
from ops_core.kernels.alignment import LINE_ELEMENTS
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, constant, lane_numbers, select, shuffle
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.maps import widest_bytes
from ops_core.kernels.reduce.reducers import Reducer, State
from ops_core.kernels.simd import (
    device,
    get,
    load_burst,
    load_each,
    load_fields,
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
_FEWEST_STEPS, _LONGEST_REPEATED_STEP = 4, 12
_WORTH_LEAVING_REGISTERS = 3
_ITEM_RANK = MAX_RANK + 3


class Sizes(NamedTuple):
    along: bool
    stride: int  # values in a step. Were it a constant, short runs would pay for unrolling.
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

    # Narrow vectors go through the formula several at a time, as in `map_loop`. The steps, and so
    # the results, are the same.
    has_bursts = not HAS_AVX512 and len(reducer.step.instructions) <= _LONGEST_REPEATED_STEP
    has_bursts_across = has_bursts and formula.cost >= _WORTH_LEAVING_REGISTERS
    burst = (4 if widest_bytes(formula, operand_count) < 8 else 2) * LANES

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
    merge_neighbours = lanewise(lambda a, b: merge(_every_other(a, b, 0), _every_other(a, b, 1)))
    finish = lanewise(lambda words, count: reducer.finish(unpacked(words), cast(count, FLOAT64)))

    @lanewise
    def step(state: State, terms: State, position: Expr, along: Expr) -> Any:
        counted_in = reducer.step.parameters[-1]
        positions = cast(position, counted_in) + select(along, cast(lane_numbers(), counted_in), 0)
        return reducer.step(state, terms, positions)

    @lanewise
    def step_along(state: State, vectors: tuple[State, ...], position: Expr) -> Any:
        for place, terms in enumerate(vectors):
            state = step(state, terms, position + place * LANES, constant(True, BOOL))
        return state

    @device
    def step_across(held: Array, slot: int, filled: int, terms: Any, position: int) -> None:
        for place in range(burst // LANES):
            here = slot + place * slot_size
            state = unpacked(load_fields(held, here & filled, LANES, parts))
            store_fields(held, here, LANES, packed(step(state, terms[place], position, False)))

    @device
    def take_burst(rows: tuple[Array, ...], cursors: Array, steps: Array, uniforms: Any) -> Any:
        """The terms of several vectors, from what `rows_at` gave. The cursors move on."""
        places = stack(operand_count, cursors)
        for k in range(operand_count):
            put(places, k, get(cursors, k) & -get(steps, k))
            put(cursors, k, get(cursors, k) + burst * get(steps, k))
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
                store_fields(rounds, pair * slot_size, LANES, merge_neighbours(left, right))
            for pair in range(LANES // 2 - 1):
                left = load_fields(rounds, 2 * pair * slot_size, LANES, parts)
                right = load_fields(rounds, (2 * pair + 1) * slot_size, LANES, parts)
                winner = merge_neighbours(left, right)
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
            is_dense &= 0 <= (down if along else across) <= 1
            put(lane_steps, k, down if along else across)
            put(turns, k, down * LANES if along else down)
            pitch = across if along else across * LANES
            put(pitches, k, pitch if is_flat else row_pitches[k])
        row_length, stride = get(inner, 0), sizes.stride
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
                bursts_across = has_bursts_across and is_dense and not along and width >= burst
                if bursts_across:
                    long_run = 0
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
                        if has_bursts and is_dense and along:
                            rows = rows_at(operands, cursors, lane_steps, burst)
                            while done + burst <= long_run:
                                terms = take_burst(rows, cursors, lane_steps, uniforms)
                                state = step_along(state, terms, position + done)
                                _ask_for(streamed, wanted, burst)
                                wanted, done = wanted + burst, done + burst
                        while done < long_run:
                            values = load_each(operands, cursors, lane_steps, 0, count)
                            state = step(state, formula(values, uniforms), position + done, along)
                            prefetch_each(streamed, wanted)
                            _move(cursors, turns)
                            wanted, done = wanted + sizes.turn, done + stride
                        store_fields(held, here, LANES, packed(state))
                        here, filled, number = here + slot_size, -1, number + 1

                    # What is too short for that goes step by step, through all slots.
                    while done < run:
                        for k in range(operand_count):
                            put(cursors, k, get(origins, k) + done * get(inner, 1 + k))
                        here, wanted = slot, asked + done * get(inner, 1 + leader)
                        count = run - done if along else count
                        if has_bursts_across and bursts_across:
                            rows = rows_at(operands, cursors, lane_steps, burst)
                            while here + burst * parts <= last:
                                terms = take_burst(rows, cursors, lane_steps, uniforms)
                                step_across(held, here, filled, terms, position + done)
                                _ask_for(streamed, wanted, burst)
                                here, wanted = here + burst * parts, wanted + burst
                        while here < last:
                            values = load_each(operands, cursors, lane_steps, 0, count)
                            state = unpacked(load_fields(held, here & filled, LANES, parts))
                            stepped = step(state, formula(values, uniforms), position + done, along)
                            state = _in_first_lanes(count, stepped, state)
                            store_fields(held, here, LANES, packed(state))
                            prefetch_each(streamed, wanted)
                            _move(cursors, pitches)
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
def _move(cursors: Array, steps: Array) -> None:
    for k in range(len(cursors)):
        put(cursors, k, get(cursors, k) + get(steps, k))


def _every_other(a: State, b: State, first: int) -> list[Expr]:
    lanes = range(first, 2 * LANES, 2)
    return [shuffle(left, right, lanes) for left, right in zip(a, b, strict=True)]


@lanewise
def _in_first_lanes(count: Expr, new: State, old: State) -> State:
    is_live = lane_numbers() < cast(count, INT32)
    return tuple(select(is_live, a, b) for a, b in zip(new, old, strict=True))
