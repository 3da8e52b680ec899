"""Reducers: the lane rules, on a tuple of state, that the reduce and scan loops run."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import BOOL, FLOAT64, INT64, DType, is_float, widened
from ops_core.kernels.lanes.basic import clamp, copysign, fma, sqrt
from ops_core.kernels.lanes.expr import Expr, bitcast, cast, constant, rarely, select, unfolded
from ops_core.kernels.lanes.floats import bits, exponent, scale, significand
from ops_core.kernels.lanes.formula import Formula, parameter
from ops_core.kernels.reduce.ordering import beats

State = Sequence[Expr]

_ROOM_OF_A_MEAN = 2.0**40  # its float64 sum is held this much smaller, so that it cannot overflow
_FAR_OUT = 1500.0  # an exponent beyond float64 that `scale` still takes
EXPONENT_BITS, ONE_BITS = 0x7FF << 52, 0x3FF << 52
_LEAST_UNIT, _GREATEST_UNIT = 2.0**-1022, 2.0**1022
_FEW_FACTORS = 1022 // 149  # the least exponents: of a normal float64, and of any float32


class Reducer(NamedTuple):
    """A state has one or more parts. `merge` must give the same for either order."""

    start: Formula  # () -> state
    step: Formula  # (state, values, their position in the slice) -> state
    merge: Formula  # (state, state) -> state
    finish: Formula  # (state, the count of values as float64) -> results

    @property
    def reads_position(self) -> bool:
        position = len(self.step.parameters) - 1
        return any(position in instruction.args for instruction in self.step.instructions)


def traced(
    dtype: DType,
    start: State,
    step: Callable[[State, Expr, Expr], State],
    merge: Callable[[State, State], State],
    finish: Callable[[State, Expr], State],
    counted_in: DType = INT64,
) -> Reducer:
    """From rules on values of `dtype`, which `step` sees with 16-bit floats as float32."""
    state, other = ([parameter(part.dtype) for part in start] for _ in range(2))
    x, position, count = parameter(dtype), parameter(counted_in), parameter(FLOAT64)
    return Reducer(
        Formula.of([], start),
        Formula.of([*state, x, position], step(state, cast(x, widened(dtype)), position)),
        Formula.of([*state, *other], merge(state, other)),
        Formula.of([*state, count], finish(state, count)),
    )


@functools.cache
def in_stages(reducer: Reducer) -> tuple[Reducer, Reducer]:
    """One whose results are its state and its count, and one that merges and finishes those."""
    dtypes = (*reducer.start.result_dtypes, FLOAT64)
    state, other = ([parameter(dtype) for dtype in dtypes] for _ in range(2))
    merged = [*reducer.merge(state[:-1], other[:-1]), state[-1] + other[-1]]
    second = Reducer(
        Formula.of([], [*reducer.start(), constant(0, FLOAT64)]),
        Formula.of([*state, *other, parameter(INT64)], merged),
        Formula.of([*state, *other], merged),
        Formula.of([*state, parameter(FLOAT64)], reducer.finish(state)),
    )
    return reducer._replace(finish=Formula.of(state, state)), second


def _folding(
    combine: Callable[[Expr, Expr], Expr],
    dtype: DType,
    start: Expr,
    finish: Callable[[Expr, Expr], Expr],
) -> Reducer:
    """With a state of one part, that values join as other states do."""
    return traced(
        dtype,
        [start],
        lambda state, x, _: [combine(state[0], cast(x, start.dtype))],
        lambda a, b: [combine(a[0], b[0])],
        lambda state, count: [finish(state[0], count)],
    )


def is_finite(x: Expr) -> Expr:
    return abs(x) < math.inf


def _add_exactly(state: State, x: Expr, shrunk: Expr, room: float) -> State:
    """Knuth's two-sum of `x / room`. The second part gathers, at full size, all that is lost."""
    total = state[0] + shrunk
    taken = total - state[0]
    minus_one, minus_room = (unfolded(constant(-factor, FLOAT64)) for factor in (1, room))
    lost = fma(fma(taken, minus_one, total) - state[0], minus_room, fma(taken, minus_room, x))
    return [total, state[1] + lost]


def _summing(dtype: DType, summed_as: DType, result: DType, divides: bool) -> Reducer:
    """Floats are summed with about twice the digits that they, or the result, have."""
    zero = constant(0, FLOAT64 if is_float(summed_as) else summed_as)
    if not (summed_as == FLOAT64 and dtype.itemsize == 8):
        return _folding(
            operator.add, dtype, zero, lambda sum_, n: cast(sum_ / n if divides else sum_, result)
        )
    room = _ROOM_OF_A_MEAN if divides else 1.0

    def step(state: State, x: Expr, _: Expr) -> State:
        return _add_exactly(state, cast(x, FLOAT64), cast(x, FLOAT64) * (1 / room), room)

    def merge(a: State, b: State) -> State:
        total, lost = _add_exactly([a[0], constant(-0.0, FLOAT64)], b[0], b[0], 1.0)
        return [total, fma(lost, room, a[1] + b[1])]

    def finish(state: State, count: Expr) -> State:
        lost = select(is_finite(state[1]), state[1], -0.0)
        whole = fma(state[0], room, lost)
        if not divides:
            return [whole]
        shrunk = fma(lost, 1 / room, state[0])
        return [cast(select(is_finite(whole), whole / count, shrunk / count * room), result)]

    return traced(dtype, [zero, zero], step, merge, finish)


@functools.cache
def total(dtype: DType, result: DType) -> Reducer:
    return _summing(dtype, result, result, divides=False)


@functools.cache
def mean(dtype: DType, result: DType) -> Reducer:
    return _summing(dtype, result if is_float(result) else FLOAT64, result, divides=True)


@functools.cache
def product(dtype: DType, result: DType) -> Reducer:
    """Floats set their exponent apart when it grows, so only the result can leave the range.

    0, infinity and NaN may stand in the digits or in the power; `finish` unites the two.
    """
    if not is_float(result):
        return _folding(operator.mul, dtype, constant(1, result), lambda state, _: state)

    def step(state: State, x: Expr, _: Expr) -> State:
        plain = [state[0] * cast(x, FLOAT64), state[1]]
        is_special = _strays(plain[0])
        if x.dtype.itemsize == 8:
            x = cast(x, FLOAT64)
            is_special |= (_band(x) != 2) & (x != 0)  # idle lanes hold 0 at every step
        return rarely(is_special, _multiply_parts(state, split(x)), plain)

    def merge(a: State, b: State) -> State:
        plain = [a[0] * b[0], a[1] + b[1]]
        return rarely(_strays(plain[0]), _multiply_parts(a, b), plain)

    def finish(state: State, _: Expr) -> State:
        whole = joined(*_multiply_parts(state, one))
        return [cast(rarely(state[1] != 0, [whole], state[:1])[0], result)]

    one = [constant(1, FLOAT64), constant(0, FLOAT64)]
    return traced(dtype, one, step, merge, finish)


def _band(x: Expr) -> Expr:
    """By size: 2 within about 2^±256, 1 and 3 out to 2^±768, and 0 beyond that or for NaN."""
    return (bits(x) + (256 << 52)) >> 61 & 3


def _strays(digits: Expr) -> Expr:
    """Of a product of two values from the middle band, which can reach only the odd ones."""
    return _band(digits) & 1 != 0


def product_of(count: int, dtype: DType, result: DType) -> Reducer:
    """`product` of so many values. float64 has the range for a few narrower floats."""
    are_few = is_float(dtype) and dtype.itemsize < 8 and count <= _FEW_FACTORS
    return _product_of_few(dtype, result) if are_few else product(dtype, result)


@functools.cache
def _product_of_few(dtype: DType, result: DType) -> Reducer:
    return _folding(operator.mul, dtype, constant(1, FLOAT64), lambda state, _: cast(state, result))


def split(x: Expr) -> State:
    """In float64, a signed significand and an exponent, which is infinite at 0 and infinity."""
    if x.dtype.itemsize < 8:  # float64 has the range for a product with it
        return [cast(x, FLOAT64), constant(-0.0, FLOAT64)]
    x = cast(x, FLOAT64)
    return [copysign(significand(abs(x)), x), exponent(x)]


def joined(digits: Expr, power: Expr) -> Expr:
    return select(power != power, power, scale(digits, clamp(power, -_FAR_OUT, _FAR_OUT)))


def _multiply_parts(a: State, b: State) -> State:
    digits = a[0] * b[0]
    normalised = bitcast(bits(digits) & ~EXPONENT_BITS | ONE_BITS, FLOAT64)
    return [normalised, a[1] + (b[1] + exponent(digits))]


def limits(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value."""
    if is_float(dtype):
        return -math.inf, math.inf
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _extreme(
    is_better: Callable[[Expr, Expr], Expr], dtype: DType, worst: float, result: DType
) -> Reducer:
    def better(best: Expr, x: Expr) -> Expr:
        chosen = select(is_better(x, best), x, best)  # nothing beats a NaN
        return select(x == x, chosen, x) if is_float(dtype) else chosen

    start = constant(worst, widened(dtype))
    return _folding(better, dtype, start, lambda best, _: cast(best, result))


@functools.cache
def largest(dtype: DType, result: DType) -> Reducer:
    return _extreme(operator.gt, dtype, limits(dtype)[0], result)


@functools.cache
def smallest(dtype: DType, result: DType) -> Reducer:
    return _extreme(operator.lt, dtype, limits(dtype)[1], result)


@functools.cache
def first_largest(dtype: DType, counted_in: DType) -> Reducer:
    """The position, as int64, of the first of the highest rank."""

    def step(state: State, x: Expr, position: Expr) -> State:
        wins = beats(x, state[0])
        return [select(wins, x, state[0]), select(wins, position, state[1])]

    def merge(a: State, b: State) -> State:
        wins = beats(b[0], a[0]) | (~beats(a[0], b[0]) & (b[1] < a[1]))
        return [select(wins, b[0], a[0]), select(wins, b[1], a[1])]

    start = [constant(limits(dtype)[0], dtype), constant(0, counted_in)]
    return traced(dtype, start, step, merge, lambda state, _: [cast(state[1], INT64)], counted_in)


def _add_parts(a: State, b: State) -> State:
    return [first + second for first, second in zip(a, b, strict=True)]


def _squaring(dtype: DType, finish: Callable[[Expr, Expr, Expr], Expr]) -> Reducer:
    """`finish` takes the sum of the squares of `x / unit`, that unit, and the count."""
    zero = constant(0, FLOAT64)
    if dtype != FLOAT64:
        return traced(
            dtype,
            [zero],
            lambda state, x, _: [fma(cast(x, FLOAT64), cast(x, FLOAT64), state[0])],
            _add_parts,
            lambda state, count: [finish(state[0], constant(1, FLOAT64), count)],
        )

    def finish_parts(state: State, count: Expr) -> State:
        unit, sum_, lost = state
        return [finish(select(is_finite(lost), sum_ + lost, sum_), unit, count)]

    start = [constant(_LEAST_UNIT, FLOAT64), zero, zero]
    return traced(dtype, start, _add_square, _merge_squares, finish_parts)


def _inverse(unit: Expr) -> Expr:
    return bitcast(2 * ONE_BITS - bits(unit), FLOAT64)


def _in_units(state: State, unit: Expr) -> State:
    ratio = state[0] * _inverse(unit)
    return [part * (ratio * ratio) for part in state[1:]]


def _add_square(state: State, x: Expr, _: Expr) -> State:
    """Kahan's sum, whose unit is the power of two below the largest value so far."""
    own = bitcast(bits(x) & EXPONENT_BITS, FLOAT64)
    own = select(own < _GREATEST_UNIT, own, _GREATEST_UNIT)
    unit = select(own > state[0], own, state[0])
    (sum_, lost), x = _in_units(state, unit), x * _inverse(unit)
    total = fma(x, x, sum_)
    return [unit, total, lost + fma(x, x, sum_ - total)]


def _merge_squares(a: State, b: State) -> State:
    unit = select(a[0] > b[0], a[0], b[0])
    first, second = _in_units(a, unit), _in_units(b, unit)
    total, is_first = first[0] + second[0], first[0] > second[0]
    lost = select(is_first, first[0] - total + second[0], second[0] - total + first[0])
    return [unit, total, first[1] + second[1] + lost]


@functools.cache
def norm(dtype: DType, result: DType) -> Reducer:
    """The root of the sum of squares, wherever that root fits."""
    return _squaring(dtype, lambda sum_, unit, _: cast(sqrt(sum_) * unit, result))


@functools.cache
def root_mean_square(dtype: DType, result: DType) -> Reducer:
    return _squaring(dtype, lambda sum_, unit, count: cast(sqrt(sum_ / count) * unit, result))


@functools.cache
def mean_square(dtype: DType) -> Reducer:
    """As float64."""
    return _squaring(dtype, lambda sum_, unit, count: sum_ / count * unit * unit)


@functools.cache
def spread() -> Reducer:
    """The mean and the variance of float64 values that are already near their mean."""

    def finish(state: State, count: Expr) -> State:
        centre = state[0] / count
        variance = state[1] / count - centre * centre
        return [centre, select(variance < 0, 0.0, variance)]

    return traced(
        FLOAT64,
        [constant(0, FLOAT64)] * 2,
        lambda state, x, _: [state[0] + x, fma(x, x, state[1])],
        _add_parts,
        finish,
    )


@functools.cache
def recurrence(dtype: DType) -> Reducer:
    """For scans only: from 0, `r = factor * r + term`. A state is one such step for many."""
    state, later = ([parameter(FLOAT64), parameter(FLOAT64)] for _ in range(2))
    values = [parameter(dtype), parameter(dtype)]

    def followed_by(factor: Expr, term: Expr) -> State:
        return [factor * state[0], select(state[1] == 0, term, fma(factor, state[1], term))]

    return Reducer(
        Formula.of([], [constant(1, FLOAT64), constant(0, FLOAT64)]),
        Formula.of([*state, *values, parameter(INT64)], followed_by(*values)),
        Formula.of([*state, *later], followed_by(*later)),
        Formula.of([*state, parameter(FLOAT64)], [cast(state[1], dtype)]),
    )
