"""The loop that reduces each run of rows that share an id."""

from collections.abc import Callable

from ops_core.dtypes import FLOAT64, INT64, Array
from ops_core.kernels.kernel import kernel, kernel_family
from ops_core.kernels.lanes.expr import Expr, cast, constant, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.reducers import Reducer, State
from ops_core.kernels.simd import (
    device,
    get,
    load,
    load_each,
    prefetch,
    put,
    splat,
    stack,
    store,
    store_each,
)
from ops_core.kernels.target import LANES

# Columns, and rows, that are taken together.
_TILE, _RUN = 1024, 8
_AHEAD = 256


@kernel
def find_descent(start: int, stop: int, ids: Array, found: Array) -> None:
    """An item is an id, which the next must not be below."""
    descents = 0
    for place in range(start, stop):
        descents |= get(ids, place + 1) < get(ids, place)
    if descents:
        found[0] = True


@device
def _first_row(ids: Array, segment: int) -> int:
    low, high = 0, len(ids)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ids[middle] < segment else (low, middle)
    return low


@kernel_family
def segment_loop(reducer: Reducer) -> Callable[..., None]:
    """An item is a segment. `ids` are in order, and `empty` holds one value."""
    dtype, parts = reducer.step.parameters[-2], len(reducer.start.results)
    begin = lanewise(lambda _: reducer.start())
    finish = lanewise(lambda state, count: reducer.finish(state, cast(count, FLOAT64))[0])

    @lanewise
    def step(state: State, x: Expr) -> State:
        return reducer.step(state, cast(x, dtype), constant(0, INT64))

    @lanewise
    def unless_new(state: State, is_new: Expr) -> State:
        return tuple(select(is_new, *pair) for pair in zip(reducer.start(), state, strict=True))

    @device
    def of_single_values(start: int, stop: int, x: Array, ids: Array, out: Array) -> None:
        """Every row writes its segment's result so far, so that no branch guesses at the ends."""
        state, count, last_id = begin(0), 0, -1
        for row in range(_first_row(ids, start), _first_row(ids, stop)):
            is_new, last_id = get(ids, row) != last_id, get(ids, row)
            state, count = step(unless_new(state, is_new), get(x, row)), count * (not is_new) + 1
            put(out, last_id, finish(state, count))

    def body(
        start: int, stop: int, width: int, empty: Array, x: Array, ids: Array, out: Array
    ) -> None:
        if width == 1:
            for segment in range(start, stop, LANES):
                store(out, segment, get(empty, 0), stop - segment)
            of_single_values(start, stop, x, ids, out)
            return
        fresh = begin(splat(0))
        held = (stack(_TILE, fresh[0]), stack(_TILE, fresh[-1]))[:parts]
        zeros, ones = stack(parts, start), stack(parts, start)
        for part in range(parts):
            zeros[part], ones[part] = 0, 1
        last = _first_row(ids, start)
        for segment in range(start, stop):
            first = last
            while last < len(ids) and get(ids, last) == segment:
                last += 1
            if first == last:
                for column in range(0, width, LANES):
                    store(out, segment * width + column, get(empty, 0), width - column)
            else:
                for left in range(0, width, _TILE):
                    for top in range(first, last, _RUN):
                        bottom = min(top + _RUN, last)
                        coming = bottom * width + _AHEAD
                        for column in range(left, min(left + _TILE, width), LANES):
                            state, count = fresh, width - column
                            if top > first:
                                state = load_each(held, zeros, ones, column - left, LANES)
                            for row in range(top, bottom):
                                state = step(state, load(x, row * width + column, count))
                                # In the order of memory, which this loop does not keep.
                                prefetch(x, coming)
                                coming += LANES
                            if bottom < last:
                                store_each(held, column - left, state, LANES, False)
                            else:
                                result = finish(state, last - first)
                                store(out, segment * width + column, result, count)

    return body
