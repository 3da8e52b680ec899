"""The one loop behind every reduction over axes, and the elementwise steps fused into it.

An item is a tile of neighbouring outputs and a chunk of their slices. It holds its states in slots
of one vector each. Lanes run either along a slice, with a slot for each of `LANES` outputs, or
across the outputs.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import FLOAT64, INT32, INT64, Array
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import Expr, cast, lane_numbers, select, shuffle
from ops_core.kernels.lanes.formula import Formula
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.reducers import Reducer, State
from ops_core.kernels.simd import load_each, splat, stack, store_each
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import advance, seek

WIDEST_TILE = 1024
_ITEM_RANK = MAX_RANK + 3


class Sizes(NamedTuple):
    along: bool
    outputs: int
    slice: int  # values in one output
    tile: int
    chunk: int
    chunks: int  # if more than one, items leave their states in `partials`
    longest_run: int  # values that one slot takes before the next has its turn


@kernel_family
def reduce_loop(formula: Formula, operand_count: int, reducer: Reducer) -> Callable[..., None]:
    """`items` walks the tiles. After the operands' strides it has those of the item's first
    column, first output and chunk. `inner` walks one slice. With `merging`, an item is instead a
    vector of outputs, to be finished from `partials`.
    """
    parts, merge = len(reducer.start.results), reducer.merge
    begin = lanewise(lambda _: reducer.start())
    finish = lanewise(lambda state, count: reducer.finish(state, cast(count, FLOAT64)))
    merge_neighbours = lanewise(lambda a, b: merge(_every_other(a, b, 0), _every_other(a, b, 1)))
    middle, tracked = parts // 2, operand_count + 3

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
        partials: tuple[Array, ...],
        results: tuple[Array, ...],
    ) -> None:
        fresh = begin(splat(0))
        held = (
            stack(WIDEST_TILE, fresh[0]),
            stack(WIDEST_TILE, fresh[middle]),
            stack(WIDEST_TILE, fresh[-1]),
        )[:parts]
        zeros, ones = stack(parts, items), stack(parts, items)
        for part in range(parts):
            zeros[part], ones[part] = 0, 1
        if merging:
            for output in range(start * LANES, stop * LANES, LANES):
                state, count = fresh, sizes.outputs - output
                for chunk in range(sizes.chunks):
                    at = chunk * sizes.outputs + output
                    state = merge(state, load_each(partials, zeros, ones, at, count))
                store_each(results, output, finish(state, sizes.slice), count, False)
            return

        item_counters, item = stack(_ITEM_RANK, items), stack(tracked, items)
        row_counters, row = stack(MAX_RANK, items), stack(operand_count, items)
        cursors = stack(operand_count, items)
        output_steps, value_steps = stack(operand_count, items), stack(operand_count, items)
        for k in range(operand_count):
            output_steps[k], value_steps[k] = items[0, 1 + k], inner[0, 1 + k]
        row_length, along = inner[0, 0], sizes.along
        slot_width = 1 if along else LANES
        seek(items, start, item_counters, item)
        for _ in range(start, stop):
            width = min(sizes.tile, items[0, 0] - item[operand_count])
            output, chunk = item[operand_count + 1], item[operand_count + 2]
            slots = width if along else (width + LANES - 1) // LANES
            for slot in range(LANES if along else slots):
                store_each(held, slot * LANES, fresh, LANES, False)

            position = chunk * sizes.chunk
            end = min(position + sizes.chunk, sizes.slice)
            row_number = position // row_length if position else 0
            column = position - row_number * row_length
            seek(inner, row_number, row_counters, row)
            while position < end:
                run = min(row_length - column, end - position, sizes.longest_run)
                for slot in range(slots):
                    first = slot * slot_width
                    for k in range(operand_count):
                        moved = column * value_steps[k] + first * output_steps[k]
                        cursors[k] = item[k] + row[k] + moved
                    state = load_each(held, zeros, ones, slot * LANES, LANES)
                    at = 0
                    while along and at + LANES <= run:
                        values = load_each(operands, cursors, value_steps, at, LANES)
                        state = step_along(state, values, uniforms, position + at)
                        at += LANES
                    if along and at < run:
                        values = load_each(operands, cursors, value_steps, at, run - at)
                        stepped = step_along(state, values, uniforms, position + at)
                        state = _in_first_lanes(run - at, stepped, state)
                    while not along and at < run:
                        values = load_each(operands, cursors, output_steps, 0, width - first)
                        state = step(state, values, uniforms, position + at)
                        for k in range(operand_count):
                            cursors[k] += value_steps[k]
                        at += 1
                    store_each(held, slot * LANES, state, LANES, False)
                position, column = position + run, column + run
                if column == row_length:
                    column = 0
                    advance(inner, row_counters, row)

            done = 0
            if along:
                # A tournament, whose last round leaves the state of output i in lane i.
                done = (2 * LANES - 2) * LANES
                for pair in range(LANES - 1):
                    left = load_each(held, zeros, ones, 2 * pair * LANES, LANES)
                    right = load_each(held, zeros, ones, (2 * pair + 1) * LANES, LANES)
                    winner = merge_neighbours(left, right)
                    store_each(held, (LANES + pair) * LANES, winner, LANES, False)
            for first in range(0, width, LANES):
                state, count = load_each(held, zeros, ones, done + first, LANES), width - first
                if sizes.chunks > 1:
                    at = chunk * sizes.outputs + output + first
                    store_each(partials, at, state, count, False)
                else:
                    store_each(results, output + first, finish(state, sizes.slice), count, False)
            advance(items, item_counters, item)

    return body


def _every_other(a: State, b: State, first: int) -> list[Expr]:
    lanes = range(first, 2 * LANES, 2)
    return [shuffle(left, right, lanes) for left, right in zip(a, b, strict=True)]


@lanewise
def _in_first_lanes(count: Expr, new: State, old: State) -> State:
    is_live = lane_numbers() < cast(count, INT32)
    return tuple(select(is_live, a, b) for a, b in zip(new, old, strict=True))
