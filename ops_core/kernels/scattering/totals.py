"""How a value meets what its place holds.

Floats are combined in float64. A sum of float64 is exact: it keeps what rounding has lost.
"""

from typing import Any

from ops_core.dtypes import FLOAT64, INT64, Array
from ops_core.kernels.lanes.basic import cast_like, maximum, minimum
from ops_core.kernels.lanes.expr import Expr, cast, constant, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce import reducers
from ops_core.kernels.simd import device, get, load, put, store
from ops_core.kernels.target import LANES

# Those from ADD on round at each step.
SET, MAX, MIN, ADD, SUB, MUL, DIV = range(7)

# A sum, and what it has lost.
Exact = tuple[Any, Any]
_EXACT_SUM = reducers.total(FLOAT64, FLOAT64)

_add = lanewise(lambda a, b: a + b)
_subtract = lanewise(lambda a, b: a - b)
_multiply = lanewise(lambda a, b: a * b)
_divide = lanewise(lambda a, b: a / b)
_is_float64 = lanewise(lambda x: constant(x.dtype == FLOAT64, INT64) != 0)
zero_like = lanewise(lambda x: constant(-0.0, x.dtype))


@device
def combined(how: int, old: Any, value: Any) -> Any:
    new = cast_like(value, old)
    if how == ADD:
        return _add(old, new)
    if how == SET:
        return new
    if how == MAX:
        return maximum(old, new)
    if how == MIN:
        return minimum(old, new)
    if how == SUB:
        return _subtract(old, new)
    return _multiply(old, new) if how == MUL else _divide(old, new)


@device
def sums_exactly(how: int, values: Array) -> bool:
    return bool(_is_float64(get(values, 0)) and ADD <= how <= SUB)


# Kernels of other dtypes hold calls of these rules too, which they never reach.
@lanewise
def _added(state: Exact, value: Expr) -> Exact:
    if value.dtype != FLOAT64:
        return state
    total, lost = _EXACT_SUM.step(state, value, constant(0, INT64))
    return total, lost


@lanewise
def joined(state: Exact, other: Exact) -> Exact:
    total, lost = _EXACT_SUM.merge(state, other) if state[0].dtype == FLOAT64 else state
    return total, lost


@lanewise
def rounded(state: Exact) -> Expr:
    total: Expr = state[0]
    return _EXACT_SUM.finish(state, cast(1, FLOAT64))[0] if total.dtype == FLOAT64 else total


_negated = lanewise(lambda x: -x)


@device
def added_exactly(how: int, state: Exact, value: Any) -> Exact:
    result: Exact = _added(state, value if how == ADD else _negated(value))
    return result


@lanewise
def _zipped(a: Expr, b: Expr) -> Exact:
    low = [lane // 2 + lane % 2 * LANES for lane in range(LANES)]
    return shuffle(a, b, low), shuffle(a, b, [lane + LANES // 2 for lane in low])


@lanewise
def _unzipped(low: Expr, high: Expr) -> Exact:
    return shuffle(low, high, range(0, 2 * LANES, 2)), shuffle(low, high, range(1, 2 * LANES, 2))


@device
def store_exact(totals: Array, cell: int, state: Exact, count: int) -> None:
    """In a table of exact sums the two parts lie side by side, so an update meets one line."""
    low, high = _zipped(state[0], state[1])
    store(totals, 2 * cell, low, 2 * count)
    store(totals, 2 * cell + LANES, high, 2 * count - LANES)


@device
def load_exact(totals: Array, cell: int, count: int) -> Exact:
    low, high = load(totals, 2 * cell, 2 * count), load(totals, 2 * cell + LANES, 2 * count - LANES)
    state: Exact = _unzipped(low, high)
    return state


@device
def combine_at(totals: Array, cell: int, how: int, values: Array, place: int) -> None:
    value = get(values, place)
    if sums_exactly(how, values):
        total, lost = added_exactly(how, (get(totals, 2 * cell), get(totals, 2 * cell + 1)), value)
        put(totals, 2 * cell, total)
        put(totals, 2 * cell + 1, lost)
    else:
        put(totals, cell, combined(how, get(totals, cell), value))


@device
def combine_vector(
    totals: Array, cell: int, how: int, values: Array, place: int, count: int
) -> None:
    value = load(values, place, count)
    if sums_exactly(how, values):
        store_exact(totals, cell, added_exactly(how, load_exact(totals, cell, count), value), count)
    else:
        store(totals, cell, combined(how, load(totals, cell, count), value), count)
