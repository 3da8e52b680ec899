"""How the values that meet in one place are combined. Floats are combined in float64."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ops_core.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType, is_float
from ops_core.kernels.lanes.basic import fma, maximum, minimum, sqrt
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, constant, select
from ops_core.kernels.lanes.floats import bits
from ops_core.kernels.reduce import reducers
from ops_core.kernels.reduce.reducers import EXPONENT_BITS, ONE_BITS, limits

Combination = Literal["set", "max", "min", "add", "sub", "mul", "div"]
# These have no base: it gives only the result of a place that no value reaches.
Summary = Literal["mean", "sqrt_n", "highest", "lowest"]
# Of floats. These may give up, and then "mul" or "div" must take over.
Attempt = Literal["plain mul", "plain div"]
Rule = Combination | Summary | Attempt
Parts = Sequence[Expr]

_NEARLY_SUBNORMAL = 2.0**-850  # in float64, if the next factor is the least float32

# The words of a call's `status`.
FAULT, GAVE_UP, SHARES_DONE = STATUS_WORDS = range(3)


class Total(NamedTuple):
    """A place's state has one or more parts of one dtype. A value joins it as a term."""

    blank: Parts
    begin: Callable[[Expr], Parts]  # from the base
    term: Callable[[Expr], Parts]
    step: Callable[[Parts, Parts], Parts]
    merge: Callable[[Parts, Parts], Parts] | None  # of states, unless the order of steps matters
    finish: Callable[[Parts, Expr], Expr]  # also given the result for no values
    gave_up: Callable[[Parts], Expr] = lambda _: constant(False, BOOL)


@functools.cache
def total_of(how: Rule, dtype: DType) -> Total:
    if how in ("mean", "sqrt_n"):
        return _average(dtype, sqrt if how == "sqrt_n" else lambda count: count)
    if how in ("max", "min", "highest", "lowest"):
        return _extreme(dtype, how in ("max", "highest"), how in ("max", "min"))
    if how in ("add", "sub"):
        total = _sum(dtype, reducers.total)
        return total if how == "add" else total._replace(term=lambda x: total.term(-x))
    if how == "set":
        return _folding(lambda _, new: new, constant(0, dtype))._replace(merge=None)
    combine = operator.mul if how.endswith("mul") else operator.truediv
    if how.startswith("plain"):
        total = _plain_product(combine, dtype)
    else:
        total = _product(combine) if is_float(dtype) else _folding(combine, constant(1, dtype))
    return total if combine is operator.mul else total._replace(merge=None)


def _folding(combine: Callable[[Expr, Expr], Expr], blank: Expr) -> Total:
    def alone(x: Expr) -> Parts:
        return [cast(x, blank.dtype)]

    def step(state: Parts, term: Parts) -> Parts:
        return [combine(state[0], term[0])]

    return Total([blank], alone, alone, step, step, lambda state, _: state[0])


def _sum(dtype: DType, summing: Callable[[DType, DType], reducers.Reducer]) -> Total:
    """A sum of float64 keeps what rounding has lost, in a second part."""
    zero = constant(-0.0, FLOAT64) if is_float(dtype) else constant(0, dtype)
    if dtype != FLOAT64:
        return _folding(operator.add, zero)
    exact = summing(dtype, dtype)
    return Total(
        [zero, zero],
        lambda base: [base, zero],
        lambda x: [x],
        lambda state, term: exact.step(state, term[0], constant(0, INT64)),
        exact.merge,
        lambda state, divisor: exact.finish(state, divisor)[0],
    )


def _average(dtype: DType, divisor_of: Callable[[Expr], Expr]) -> Total:
    """The last part counts the values."""
    summed = _sum(dtype, reducers.mean)
    blank, merge = [constant(0, FLOAT64)] * (len(summed.blank) + 1), summed.merge
    assert merge

    def finish(state: Parts, _: Expr) -> Expr:
        divisor = divisor_of(maximum(state[-1], 1))
        return summed.finish(state[:-1], divisor) if dtype == FLOAT64 else state[0] / divisor

    return Total(
        blank,
        lambda _: blank,
        summed.term,
        lambda state, term: [*summed.step(state[:-1], term), state[-1] + 1],
        lambda a, b: [*merge(a[:-1], b[:-1]), a[-1] + b[-1]],
        finish,
    )


def _product(combine: Callable[[Expr, Expr], Expr]) -> Total:
    """The exponent is kept apart, so that only the result can leave the range."""
    grows = combine is operator.mul

    def apart(x: Expr) -> Parts:
        return reducers.split(cast(x, FLOAT64))

    def step(state: Parts, term: Parts) -> Parts:
        # Of two significands, so the power of two below it is 1 or 2, or for a quotient 1/2 or 1.
        digits = bits(combine(state[0], term[0]))
        unit = bitcast(digits & EXPONENT_BITS, FLOAT64)
        power = term[1] + (unit - 1) if grows else fma(unit, 2, -2) - term[1]
        return [bitcast(digits & ~EXPONENT_BITS | ONE_BITS, FLOAT64), state[1] + power]

    blank = [constant(1, FLOAT64), constant(0, FLOAT64)]
    return Total(blank, apart, apart, step, step, lambda state, _: reducers.joined(*state))


def _plain_product(combine: Callable[[Expr, Expr], Expr], dtype: DType) -> Total:
    """In half the room of `_product`. One that comes near the ends of float64 stays non-finite."""

    def with_narrow(a: Expr, b: Expr) -> Expr:
        result = combine(a, b)
        return select((abs(result) < _NEARLY_SUBNORMAL) & (result != 0), math.nan, result)

    def with_wide(a: Expr, b: Expr) -> Expr:
        result = combine(a, b)
        return select((abs(result) < _NEARLY_SUBNORMAL) & (a != 0) & (b != 0), math.nan, result)

    total = _folding(with_wide if dtype == FLOAT64 else with_narrow, constant(1, FLOAT64))
    return total._replace(
        merge=lambda a, b: [with_wide(a[0], b[0])],
        gave_up=lambda state: ~reducers.is_finite(state[0]),
    )


def _extreme(dtype: DType, is_highest: bool, has_base: bool) -> Total:
    if is_float(dtype):
        total = _extreme_by_keys(FLOAT64 if dtype == FLOAT64 else FLOAT32, is_highest)
    else:
        worst = constant(limits(dtype)[not is_highest], dtype)
        total = _folding(maximum if is_highest else minimum, worst)
        total = total if has_base else _marking(total)
    return total if has_base else total._replace(begin=lambda _: total.blank)


def _marking(total: Total) -> Total:
    """With a second part that tells whether any value came."""
    no, yes = (constant(flag, total.blank[0].dtype) for flag in (0, 1))
    return total._replace(
        blank=[*total.blank, no],
        step=lambda state, term: [*total.step(state, term), yes],
        merge=lambda a, b: [*total.step(a, b), a[1] | b[1]],
        finish=lambda state, empty: select(state[1] == 0, empty, state[0]),
    )


def _extreme_by_keys(dtype: DType, is_highest: bool) -> Total:
    """Of integers that sort as the floats do. NaN's is the highest, and no float has the lowest."""
    keys = INT64 if dtype == FLOAT64 else INT32
    lowest, highest = limits(keys)

    def in_order(bits: Expr) -> Expr:
        return select(bits < 0, bits ^ highest, bits)

    def key(x: Expr) -> Parts:
        return [select(x != x, highest, in_order(bitcast(x if is_highest else -x, keys)))]

    def finish(state: Parts, empty: Expr) -> Expr:
        best = bitcast(in_order(state[0]), dtype)
        return select(state[0] == lowest, empty, best if is_highest else -best)

    return _folding(maximum, constant(lowest, keys))._replace(begin=key, term=key, finish=finish)
