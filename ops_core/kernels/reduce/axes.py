"""The one loop behind every reduction over axes, and the elementwise steps fused into it.

An item is a tile of neighbouring outputs and a chunk of their slices. It holds its states in slots
of one vector each. Lanes run either along a slice, with a slot for each of `LANES` outputs, or
across the outputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import BOOL, FLOAT64, INT32, INT64, Array, DType, bits_of
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, lane_numbers, select, shuffle
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.reducers import Reducer, State
from ops_core.kernels.simd import (
    get,
    load_each,
    load_fields,
    prefetch_each,
    put,
    splat,
    stack,
    store_each,
    store_fields,
)
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import advance, seek

WIDEST_TILE = 2048
_ITEM_RANK = MAX_RANK + 3


class Sizes(NamedTuple):
    along: bool
    slice: int  # values in one output
    tile: int
    tiles: int
    chunk: int
    chunks: int  # if more than one, each item leaves its tile of states in `partials`
    longest_run: int  # values that one slot takes before the next has its turn
    leader: int  # the place of an operand that is streamed
    ahead: int  # from the values being read to those to ask for


def carrier_of(reducer: Reducer) -> DType:
    """The unsigned integers that hold any part of a state in memory."""
    return bits_of(max(reducer.start.result_dtypes, key=lambda dtype: dtype.itemsize))


@kernel_family
def reduce_loop(formula: Formula, operand_count: int, reducer: Reducer) -> Callable[..., None]:
    """`items` walks the tiles. After the operands' strides it has those of the item's first
    column, first output and chunk. `inner` walks one slice. With `merging`, an item is instead a
    whole tile, to be finished from `partials`. `streamed` are the operands to prefetch.
    """
    dtypes, carrier = reducer.start.result_dtypes, carrier_of(reducer)
    parts, tracked = len(dtypes), operand_count + 3
    held_size, slot_size = parts * WIDEST_TILE, parts * LANES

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
    def step(state: State, values: State, uniforms: State, position: Expr) -> Any:
        return reducer.step(state, formula(values, uniforms), position)

    @lanewise
    def step_along(state: State, values: State, uniforms: State, position: Expr) -> Any:
        return step(state, values, uniforms, position + cast(lane_numbers(), INT64))

    def body(
        start: int,
        stop: int,
        merging: bool,
        sizes: Sizes,
        items: Array,
        inner: Array,
        uniforms: tuple[Any, ...],
        operands: tuple[Array, ...],
        streamed: tuple[Array, ...],
        partials: Array,
        results: tuple[Array, ...],
    ) -> None:
        along, length, tile, tiles, chunk, chunks, longest_run, leader, ahead = sizes
        fresh, held = begin(splat(0)), stack(held_size, partials)
        item_counters, item = stack(_ITEM_RANK, items), stack(tracked, items)
        row_counters, row = stack(MAX_RANK, items), stack(operand_count, items)
        cursors = stack(operand_count, items)
        output_steps, value_steps = stack(operand_count, items), stack(operand_count, items)
        for k in range(operand_count):
            put(output_steps, k, get(items, 1 + k))
            put(value_steps, k, get(inner, 1 + k))
        row_length, pitch = get(inner, 0), get(inner, 1 + leader)
        slot_width = 1 if along else LANES
        seek(items, start, item_counters, item)
        while start < stop:
            width = min(tile, get(items, 0) - get(item, operand_count))
            slot = 0
            while slot < (LANES * LANES if along else width):
                store_fields(held, slot * parts, LANES, fresh)
                slot += LANES

            position = get(item, operand_count + 2) * chunk
            end = 0 if merging else min(position + chunk, length)
            row_number = position // row_length if position else 0
            column = position - row_number * row_length
            seek(inner, row_number, row_counters, row)
            while position < end:
                run, first, slot = min(row_length - column, end - position, longest_run), 0, 0
                while first < width:
                    for k in range(operand_count):
                        moved = column * get(value_steps, k) + first * get(output_steps, k)
                        put(cursors, k, get(item, k) + get(row, k) + moved)
                    state, at = unpacked(load_fields(held, slot, LANES, parts)), 0
                    asked = get(item, leader) + get(row, leader) + column * pitch + ahead
                    asked += first * get(items, 1 + leader)
                    if along:
                        while at + LANES <= run:
                            values = load_each(operands, cursors, value_steps, at, LANES)
                            state = step_along(state, values, uniforms, position + at)
                            prefetch_each(streamed, asked + at * pitch)
                            at += LANES
                        if at < run:
                            values = load_each(operands, cursors, value_steps, at, run - at)
                            stepped = step_along(state, values, uniforms, position + at)
                            state = _in_first_lanes(run - at, stepped, state)
                            prefetch_each(streamed, asked + at * pitch)
                    else:
                        while at < run:
                            values = load_each(operands, cursors, output_steps, 0, width - first)
                            state = step(state, values, uniforms, position + at)
                            prefetch_each(streamed, asked + at * pitch)
                            for k in range(operand_count):
                                put(cursors, k, get(cursors, k) + get(value_steps, k))
                            at += 1
                    store_fields(held, slot, LANES, packed(state))
                    first, slot = first + slot_width, slot + slot_size
                position, column = position + run, column + run
                if column == row_length:
                    column = 0
                    advance(inner, row_counters, row)

            # Along, a tournament's last round leaves the state of output i in lane i.
            slot = 0
            while along and slot < (2 * LANES - 2) * slot_size:
                left = load_fields(held, slot, LANES, parts)
                right = load_fields(held, slot + slot_size, LANES, parts)
                winner = merge_neighbours(left, right)
                store_fields(held, LANES * slot_size + (slot >> 1), LANES, winner)
                slot += 2 * slot_size
            first = 0
            while first < width:
                words = load_fields(held, slot + first * parts, LANES, parts)
                at = (start * tile + first) * parts
                while merging and at < len(partials):
                    words = merge(words, load_fields(partials, at, LANES, parts))
                    at += tiles * tile * parts
                if merging or chunks == 1:
                    output = get(item, operand_count + 1) + first
                    store_each(results, output, finish(words, length), width - first, False)
                else:
                    store_fields(partials, at, LANES, words)
                first += LANES
            advance(items, item_counters, item)
            start += 1

    return body


def _every_other(a: State, b: State, first: int) -> list[Expr]:
    lanes = range(first, 2 * LANES, 2)
    return [shuffle(left, right, lanes) for left, right in zip(a, b, strict=True)]


@lanewise
def _in_first_lanes(count: Expr, new: State, old: State) -> State:
    is_live = lane_numbers() < cast(count, INT32)
    return tuple(select(is_live, a, b) for a, b in zip(new, old, strict=True))
