"""The loop behind cumulative ops, on tensors seen as [outer, length, inner]."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import INT32, Array
from ops_core.kernels.alignment import prefetch_vector
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lane_runs import collect_from_lanes, spread_over_lanes
from ops_core.kernels.lanes.expr import Expr, cast, constant, lane_numbers, select, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.reducers import Reducer, State
from ops_core.kernels.simd import (
    device,
    get,
    load,
    load_each,
    load_strided,
    put,
    splat,
    stack,
    store,
    store_each,
)
from ops_core.kernels.target import LANES

WIDEST_TILE = 2048
_AHEAD = 1024  # elements; some processors never prefetch masked accesses
ACROSS, ALONG, ONE_BY_ONE, SIDE_BY_SIDE = range(4)
LONGEST_RUN = 8 * LANES  # that a lane has on the stage
_STAGE = LONGEST_RUN * LANES


class Scan(NamedTuple):
    # An item is `tile` columns for ACROSS, and `tile` blocks in each lane for SIDE_BY_SIDE.
    # Else `inner` is 1, and it is a row.
    way: int
    length: int
    inner: int
    tile: int
    band: int  # rows that a column of vectors goes down before the next has its turn
    head: int  # from a slice's start to its first value
    stride: int  # from each value to the next
    # An exclusive scan skips the last value, and writes each result one place further on. On
    # a stage it writes the state before each step instead.
    taken: int
    shift: int


@kernel_family
def scan_loop(reducer: Reducer) -> Callable[..., None]:
    """The reducer takes one value from `first` or, if it takes two, one from `second` too."""
    parts = len(reducer.start.results)
    dtypes = reducer.step.parameters[parts:]
    takes_two = len(dtypes) > 2
    begin = lanewise(lambda _: reducer.start())

    @lanewise
    def step(state: State, first: Expr, second: Expr) -> State:
        values = [*[first, second][: len(dtypes) - 1], constant(0, dtypes[-1])]
        return reducer.step(
            state, [cast(x, dtype) for x, dtype in zip(values, dtypes, strict=True)]
        )

    @lanewise
    def finish(state: State) -> Expr:
        result: Expr = reducer.finish(state, constant(1, reducer.finish.parameters[-1]))[0]
        return result

    @lanewise
    def lifted(first: Expr, second: Expr, count: Expr) -> State:
        is_live, fresh = lane_numbers() < cast(count, INT32), reducer.start()
        return [
            select(is_live, *pair) for pair in zip(step(fresh, first, second), fresh, strict=True)
        ]

    forwards = lanewise(lambda carry, states: _running(reducer, carry, states, -1))
    backwards = lanewise(lambda carry, states: _running(reducer, carry, states, 1))

    @device
    def ask_for(first: Array, second: Array, out: Array, at: int) -> None:
        prefetch_vector(first, at)
        prefetch_vector(out, at)
        if takes_two:
            prefetch_vector(second, at)

    @device
    def side_by_side(
        scan: Scan, outer: int, end: int, first: Array, second: Array, out: Array
    ) -> None:
        """Each lane takes whole blocks of [length, inner] onto a stage, or a long row in pieces."""
        firsts, seconds = stack(_STAGE, first), stack(_STAGE, second)
        state, area, stride = begin(splat(0)), scan.length * scan.inner, scan.stride * LANES
        while outer < end:
            blocks, live = min(scan.tile, max((end - outer) // LANES, 1)), min(LANES, end - outer)
            run = blocks * area
            for done in range(0, run, LONGEST_RUN):
                count = min(LONGEST_RUN, run - done)
                at = outer * area + (run - done - count if stride < 0 else done)
                spread_over_lanes(first, at, run, count, live, firsts, False)
                if takes_two:
                    spread_over_lanes(second, at, run, count, live, seconds, False)
                steps, visited = min(scan.length, count), 0
                top = (1 - steps) * stride if stride < 0 else 0
                block = column = 0
                while visited < count:
                    place = top + (block + column) * LANES
                    state = state if done else begin(splat(0))
                    for _ in range(steps):
                        after = step(state, load(firsts, place), load(seconds, place))
                        store(firsts, place, finish(state if scan.shift else after))
                        ask_for(first, second, out, at + _to_ask_for(visited, run, scan.stride))
                        state, place, visited = after, place + stride, visited + 1
                    column += 1
                    if column == scan.inner:
                        block, column = visited, 0
                collect_from_lanes(out, at, run, count, live, firsts, False)
            outer += blocks * live

    @device
    def across(scan: Scan, start: int, stop: int, first: Array, second: Array, out: Array) -> None:
        fresh = begin(splat(0))
        held = (stack(WIDEST_TILE, fresh[0]), stack(WIDEST_TILE, fresh[-1]))[:parts]
        zeros, ones = stack(parts, start), stack(parts, start)
        for part in range(parts):
            zeros[part], ones[part] = 0, 1
        ahead = scan.stride * max(_AHEAD // min(scan.inner, scan.tile) + 1, scan.band)
        tiles = (scan.inner + scan.tile - 1) // scan.tile
        if tiles > 1 and scan.length <= scan.band:  # there are no rows below to ask for
            ahead = _AHEAD // 2
        outer, left = start // tiles, start % tiles * scan.tile
        for _ in range(start, stop):
            at, done = outer * scan.length * scan.inner + left + scan.head, 0
            width = min(scan.tile, scan.inner - left)
            for column in range(0, width, LANES):
                store_each(held, column, fresh, LANES, False)
                if scan.shift:
                    store(out, at + column, finish(fresh), width - column)
            while done < scan.taken:
                rows = min(scan.band, scan.taken - done)
                for column in range(0, width, LANES):
                    here, count = at + column, width - column
                    state = load_each(held, zeros, ones, column, LANES)
                    while here != at + column + rows * scan.stride:
                        values = load_strided(first, here, 1, count)
                        state = step(state, values, load_strided(second, here, 1, count))
                        store(out, here + scan.shift, finish(state), count)
                        ask_for(first, second, out, here + ahead)
                        here += scan.stride
                    store_each(held, column, state, LANES, False)
                at, done = at + rows * scan.stride, done + rows
            left += scan.tile
            if left >= scan.inner:
                outer, left = outer + 1, 0

    @device
    def one_by_one(scan: Scan, at: int, first: Array, second: Array, out: Array) -> None:
        state, end = begin(0), at + scan.taken * scan.stride
        while at != end:
            state = step(state, get(first, at), get(second, at))
            put(out, at + scan.shift, finish(state))
            at += scan.stride

    @device
    def along(scan: Scan, at: int, first: Array, second: Array, out: Array) -> None:
        carry = begin(splat(0))
        for done in range(0, scan.taken, LANES):
            count = min(LANES, scan.taken - done)
            here = at - done - count + 1 if scan.stride < 0 else at + done
            state = lifted(load(first, here, count), load(second, here, count), count)
            state, carry = backwards(carry, state) if scan.stride < 0 else forwards(carry, state)
            store(out, here + scan.shift, finish(state), count)
            ask_for(first, second, out, here + _AHEAD * scan.stride)

    def body(start: int, stop: int, scan: Scan, first: Array, second: Array, out: Array) -> None:
        if scan.way == ACROSS:
            across(scan, start, stop, first, second, out)
        elif scan.way == SIDE_BY_SIDE:
            each, blocks = LANES * scan.tile, len(out) // (scan.length * scan.inner)
            side_by_side(scan, start * each, min(stop * each, blocks), first, second, out)
        else:
            for row in range(start, stop):
                at = row * scan.length + scan.head
                if scan.shift:
                    put(out, at, finish(begin(0)))
                if scan.way == ONE_BY_ONE:
                    one_by_one(scan, at, first, second, out)
                else:
                    along(scan, at, first, second, out)

    return body


@device
def _to_ask_for(visited: int, run: int, direction: int) -> int:
    """One vector of what will be staged next: the following runs, or more of these."""
    if run <= LONGEST_RUN:
        return (run + visited) * LANES
    lane = visited & (LANES - 1)
    return lane * run + visited - lane + direction * LONGEST_RUN


def _running(reducer: Reducer, carry: State, states: State, earlier: int) -> tuple[State, State]:
    """Each lane merged with all on its `earlier` side and the carry, and the next carry."""
    fresh, distance = reducer.start(), 1
    while distance < LANES:
        sources = [lane + earlier * distance for lane in range(LANES)]
        lanes = [source if 0 <= source < LANES else LANES for source in sources]
        moved = [shuffle(part, none, lanes) for part, none in zip(states, fresh, strict=True)]
        states, distance = reducer.merge(moved, states), distance * 2
    last = [LANES - 1 if earlier < 0 else 0] * LANES
    whole = [shuffle(part, part, last) for part in states]
    return reducer.merge(carry, states), reducer.merge(carry, whole)
