"""The gradient for the factors or divisors of a scatter, with every exponent kept apart."""

from collections.abc import Callable

from ops_core.dtypes import FLOAT64, INT32, INT64, Array
from ops_core.kernels.gathering import Lookup, index_at
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import Expr, cast, constant
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.factors import apart, leave_out, whole
from ops_core.kernels.reduce.reducers import Reducer, State, joined, product, split
from ops_core.kernels.simd import address, device, get, get_fields, put

PARTS = 3  # of a state, which the table holds as float64


def _product() -> Reducer:
    return apart(product(FLOAT64, FLOAT64), FLOAT64)


def _times(state: State, x: Expr) -> State:
    kinds, *parts = state
    return _product().step(cast(kinds, INT32), parts, cast(x, FLOAT64), constant(0, INT64))


def _of_factor(state: State, x: Expr, base: Expr, grad: Expr) -> Expr:
    return leave_out(cast(x, FLOAT64), *_times(_times(state, base), grad))


def _of_divisor(state: State, x: Expr, base: Expr, grad: Expr) -> Expr:
    digits, power = whole(*_times(state, x))
    base_parts, grad_parts = split(cast(base, FLOAT64)), split(cast(grad, FLOAT64))
    return -joined(base_parts[0] * grad_parts[0] / digits, base_parts[1] + grad_parts[1] - power)


@device
def reach(place: int, lookup: Lookup, indices: Array) -> tuple[int, int]:
    """For the updates of one index, their first cell and their number."""
    slab, within = divmod(place, lookup.picks * lookup.width)
    index = index_at(indices, slab // lookup.sharing * lookup.picks * lookup.width + within, lookup)
    cell = (slab * lookup.extent + index) * lookup.inner + within % lookup.width
    return cell, lookup.inner // lookup.width if index >= 0 else 0


@kernel_family
def mend_factors(divides: bool) -> Callable[..., None]:
    """As one item. It gives `quick` unless that `is_wrong`. `base` may be one element.

    `table` has the states of one band of cells at a time.
    """
    blank = lanewise(lambda _: [cast(part, FLOAT64) for part in _product().start()])
    times = lanewise(lambda state, x: [cast(part, FLOAT64) for part in _times(state, x)])
    gradient = lanewise(_of_divisor if divides else _of_factor)

    def body(
        start: int,
        stop: int,
        lookup: Lookup,
        quick: Array,
        is_wrong: Array,
        base: Array,
        indices: Array,
        values: Array,
        grad: Array,
        out: Array,
        table: Array,
    ) -> None:
        if not get(is_wrong, 0):
            for at in range(0 if address(quick, 0) == address(out, 0) else len(out)):
                put(out, at, get(quick, at))
            return
        band, varies = len(table) // PARTS, int(len(base) > 1)
        places = lookup.outer * lookup.picks * lookup.width
        for low in range(0, len(grad), band):
            for part in range(PARTS):
                table[part * band : (part + 1) * band] = blank(start)[part]
            for is_complete in (False, True):
                for place in range(places):
                    first, length = reach(place, lookup, indices)
                    for cell in range(max(first, low), min(first + length, low + band)):
                        at = place * length + cell - first
                        state, x = get_fields(table, cell - low, band, PARTS), get(values, at)
                        if is_complete:
                            old = get(base, cell * varies)
                            put(out, at, gradient(state, x, old, get(grad, cell)))
                        else:
                            state = times(state, x)
                            for part in range(PARTS):
                                put(table, part * band + cell - low, state[part])

    return body
