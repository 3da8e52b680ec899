"""Leaving one factor out of a product, wherever the result fits.

Factors that are 0, infinite or NaN cannot be divided out. They give the product only their sign,
and `kinds` has a bit for each kind that occurs, and three places higher, if it occurs again.
"""

import functools
import math

from ops_core.dtypes import FLOAT64, INT32, DType
from ops_core.kernels.lanes.basic import copysign
from ops_core.kernels.lanes.expr import Expr, cast, constant, select
from ops_core.kernels.lanes.floats import exponent
from ops_core.kernels.reduce.reducers import (
    Reducer,
    State,
    is_finite,
    joined,
    split,
    traced,
)

_ZERO, _INFINITE, _NAN = 1, 2, 4
_ANY, _AGAIN = 7, 3


def _kind(x: Expr) -> Expr:
    unbounded = select(x == x, constant(_INFINITE, INT32), _NAN)
    return select(x == 0, _ZERO, select(is_finite(x), 0, unbounded))


def _divisible(x: Expr) -> Expr:
    return select((x != 0) & is_finite(x), x, copysign(1.0, x))


def _together(a: Expr, b: Expr) -> Expr:
    return a | b | (a & b & _ANY) << _AGAIN


def _times_kinds(product: Expr, kinds: Expr) -> Expr:
    kinds = kinds & _ANY
    size = select(kinds == _ZERO, 0.0, select(kinds == _INFINITE, math.inf, math.nan))
    return select(kinds == 0, product, copysign(size, product))


@functools.cache
def apart(product: Reducer, dtype: DType) -> Reducer:
    """Its state and its results are `kinds`, and the state of a reducer that multiplies."""

    def step(state: State, x: Expr, position: Expr) -> State:
        factor = cast(_divisible(x), dtype)
        return [_together(state[0], _kind(x)), *product.step(state[1:], factor, position)]

    return traced(
        dtype,
        [constant(0, INT32), *product.start()],
        step,
        lambda a, b: [_together(a[0], b[0]), *product.merge(a[1:], b[1:])],
        lambda state, _: state,
    )


def leave_out(x: Expr, kinds: Expr, digits: Expr, power: Expr | None = None) -> Expr:
    """From the results of `apart`, of factors among which is `x`. A few factors have no power."""
    if power is None:
        others = digits / _divisible(x)
    else:
        own_digits, own_power = split(_divisible(x))
        others = joined(digits / own_digits, power - own_power)
    return _times_kinds(others, kinds & ~_kind(x) | kinds >> _AGAIN)


def whole(kinds: Expr, digits: Expr, power: Expr) -> State:
    """The product of all factors, as digits and a power for `joined`."""
    return [digits, power + exponent(_times_kinds(constant(1, FLOAT64), kinds))]
