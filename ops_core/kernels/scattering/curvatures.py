"""Second derivatives of a scatter's products, with every exponent kept apart.

Each factor carries its change along a direction. The product of the others is then that of those
before it and of those after it, so a factor of 0 is like any other, and nothing cancels.
"""

import math
from collections.abc import Callable

from ops_core.dtypes import FLOAT64, Array
from ops_core.kernels.gathering import Lookup
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import maximum
from ops_core.kernels.lanes.expr import Expr, cast, constant, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.reduce.reducers import State, is_finite, joined, split
from ops_core.kernels.scattering.factors import reach
from ops_core.kernels.simd import device, get, get_fields, put

# A number is its digits and its power. A dual is two numbers: a value and its change.
DUAL_PARTS = 4


def _number(digits: Expr, power: Expr | float = 0.0) -> State:
    """Zero and infinity have an infinite power, and 1 or -1 for digits."""
    digits, shift = split(cast(digits, FLOAT64))
    return [select(is_finite(shift + power), digits, digits / abs(digits)), shift + power]


def _product(a: State, b: State) -> State:
    return _number(a[0] * b[0], a[1] + b[1])


def _scaled(change: State, value: State) -> State:
    """What does not change stays so, even beside an infinite value."""
    is_still = change[1] == -math.inf
    return [select(is_still, *both) for both in zip(change, _product(change, value), strict=True)]


def _sum(a: State, b: State) -> State:
    top = maximum(a[1], b[1])
    first, second = (select(x[1] == top, x[0], joined(x[0], x[1] - top)) for x in (a, b))
    return _number(first + second, top)


def _times(a: State, b: State) -> State:
    return [*_product(a[:2], b[:2]), *_sum(_scaled(a[2:], b[:2]), _scaled(b[2:], a[:2]))]


def _dual(value: Expr, change: Expr | None = None) -> State:
    return [*_number(value), *_number(constant(0, FLOAT64) if change is None else change)]


def _inverse(x: State) -> State:
    value = _number(1 / x[0], -x[1])
    return [*value, *_scaled([-x[2], x[3]], _product(value, value))]


@device
def _put_dual(duals: Array, place: int, dual: State) -> None:
    for part in range(DUAL_PARTS):
        put(duals, place * DUAL_PARTS + part, dual[part])


@device
def _dual_at(duals: Array, place: int) -> State:
    dual: State = get_fields(duals, place * DUAL_PARTS, 1, DUAL_PARTS)
    return dual


@kernel_family
def bend_factors(divides: bool) -> Callable[..., None]:
    """As one item: the gradients of `direction` times the gradient for `values`.

    `totals` has a dual for each cell, and `earlier` one for each value.
    """

    def factor(x: Expr, change: Expr) -> State:
        return _inverse(_dual(x, change)) if divides else _dual(x, change)

    @lanewise
    def bent(before: State, after: State, x: Expr, change: Expr) -> Expr:
        others, own = _times(before, after), factor(x, change)
        if divides:
            return -joined(*_times(others, _times(own, own))[2:])
        return joined(*others[2:])

    step = lanewise(lambda total, x, change: _times(total, factor(x, change)))
    change_times = lanewise(lambda total, x: joined(*_scaled(total[2:], _number(x))))
    of_two = lanewise(lambda a, b: _times(_dual(a), _dual(b)))

    def body(
        start: int,
        stop: int,
        lookup: Lookup,
        base: Array,
        indices: Array,
        values: Array,
        grad: Array,
        direction: Array,
        for_base: Array,
        for_values: Array,
        for_grad: Array,
        totals: Array,
        earlier: Array,
    ) -> None:
        places = lookup.outer * lookup.picks * lookup.width
        for cell in range(len(base)):
            _put_dual(totals, cell, of_two(1.0, 1.0))
        for place in range(places):
            first, length = reach(place, lookup, indices)
            for column in range(length):
                at, total = place * length + column, _dual_at(totals, first + column)
                _put_dual(earlier, at, total)
                _put_dual(totals, first + column, step(total, get(values, at), get(direction, at)))
        for cell in range(len(base)):
            put(for_base, cell, change_times(_dual_at(totals, cell), get(grad, cell)))
            put(for_grad, cell, change_times(_dual_at(totals, cell), get(base, cell)))
            _put_dual(totals, cell, of_two(get(base, cell), get(grad, cell)))
        for place in range(places - 1, -1, -1):
            first, length = reach(place, lookup, indices)
            for column in range(length):
                at, total = place * length + column, _dual_at(totals, first + column)
                x, change = get(values, at), get(direction, at)
                put(for_values, at, bent(_dual_at(earlier, at), total, x, change))
                _put_dual(totals, first + column, step(total, x, change))

    return body
