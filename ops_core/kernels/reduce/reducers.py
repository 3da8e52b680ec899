"""Reducers: the lane rules, on a tuple of state, that the reduce and scan loops run."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import BOOL, FLOAT64, INT64, DType, is_float, widened
from ops_core.kernels.lanes.basic import copysign, fma, sqrt
from ops_core.kernels.lanes.expr import Expr, cast, constant, select
from ops_core.kernels.lanes.formula import Formula, parameter

State = Sequence[Expr]


class Reducer(NamedTuple):
    """A state has one to three parts. `merge` must give the same for either order."""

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
) -> Reducer:
    """From rules on values of `dtype`, which `step` sees with 16-bit floats as float32."""
    state, other = ([parameter(part.dtype) for part in start] for _ in range(2))
    x, position, count = parameter(dtype), parameter(INT64), parameter(FLOAT64)
    return Reducer(
        Formula.of([], start),
        Formula.of([*state, x, position], step(state, cast(x, widened(dtype)), position)),
        Formula.of([*state, *other], merge(state, other)),
        Formula.of([*state, count], finish(state, count)),
    )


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


def _add_exactly(state: State, x: Expr) -> State:
    """Knuth's two-sum: the second part gathers what the first has lost to rounding."""
    total = state[0] + x
    taken = total - state[0]
    return [total, state[1] + ((state[0] - (total - taken)) + (x - taken))]


def _summing(dtype: DType, result: DType, finish: Callable[[Expr, Expr], Expr]) -> Reducer:
    """Floats are summed with about twice the digits that they, or the result, have."""
    zero = constant(0, FLOAT64 if is_float(result) else result)
    if not (result == FLOAT64 and dtype.itemsize == 8):
        return _folding(operator.add, dtype, zero, finish)
    return traced(
        dtype,
        [zero, zero],
        lambda state, x, _: _add_exactly(state, cast(x, FLOAT64)),
        lambda a, b: _add_exactly([a[0], a[1] + b[1]], b[0]),
        lambda state, n: [finish(select(is_finite(state[1]), state[0] + state[1], state[0]), n)],
    )


@functools.cache
def total(dtype: DType, result: DType) -> Reducer:
    return _summing(dtype, result, lambda sum_, _: cast(sum_, result))


@functools.cache
def mean(dtype: DType, result: DType) -> Reducer:
    summed_as = result if is_float(result) else FLOAT64
    return _summing(dtype, summed_as, lambda sum_, count: cast(sum_ / count, result))


@functools.cache
def product(dtype: DType, result: DType) -> Reducer:
    """A zero or an infinity decides a float product, even if its other factors leave the range."""
    if not is_float(result):
        return _folding(operator.mul, dtype, constant(1, result), lambda state, _: state)
    return traced(
        dtype,
        [constant(1, FLOAT64), constant(1, widened(result))],
        lambda state, x, _: _times(state, cast(x, widened(result))),
        _multiply_parts,
        lambda state, _: [cast(_decided(*state), result)],
    )


def _is_odd(x: Expr) -> Expr:
    return (x == 0) | ~is_finite(x)


def _times(state: State, x: Expr) -> State:
    """The second part has only the signs of the ordinary factors, so it never leaves the range."""
    return [state[0] * x, state[1] * select(_is_odd(x), x, copysign(cast(1, x.dtype), x))]


def _multiply_parts(a: State, b: State) -> State:
    return [first * second for first, second in zip(a, b, strict=True)]


def _decided(plain: Expr, signs: Expr) -> Expr:
    return select(abs(signs) == 1, plain, cast(signs, FLOAT64))


def limits(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value."""
    if is_float(dtype):
        return -math.inf, math.inf
    return (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _extreme(
    beats: Callable[[Expr, Expr], Expr], dtype: DType, worst: float, result: DType
) -> Reducer:
    def better(best: Expr, x: Expr) -> Expr:
        return select(beats(x, best), x, best)

    start = constant(worst, widened(dtype))
    if not is_float(dtype):
        return _folding(better, dtype, start, lambda best, _: cast(best, result))
    # A NaN waits in a second part, so that neither part's chain of steps is long.
    return traced(
        dtype,
        [start, start],
        lambda state, x, _: [better(state[0], x), select(x != x, x, state[1])],
        lambda a, b: [better(a[0], b[0]), select(b[1] != b[1], b[1], a[1])],
        lambda state, _: [cast(select(state[1] != state[1], state[1], state[0]), result)],
    )


@functools.cache
def largest(dtype: DType, result: DType) -> Reducer:
    return _extreme(operator.gt, dtype, limits(dtype)[0], result)


@functools.cache
def smallest(dtype: DType, result: DType) -> Reducer:
    return _extreme(operator.lt, dtype, limits(dtype)[1], result)


@functools.cache
def first_largest(dtype: DType, counted_in: DType) -> Reducer:
    """The position, as int64, of the first largest of integers."""

    def step(state: State, x: Expr, position: Expr) -> State:
        wins = x > state[0]
        return [select(wins, x, state[0]), select(wins, cast(position, counted_in), state[1])]

    def merge(a: State, b: State) -> State:
        wins = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
        return [select(wins, b[0], a[0]), select(wins, b[1], a[1])]

    start = [constant(limits(dtype)[0], dtype), constant(0, counted_in)]
    return traced(dtype, start, step, merge, lambda state, _: [cast(state[1], INT64)])


def _add_parts(a: State, b: State) -> State:
    return [first + second for first, second in zip(a, b, strict=True)]


@functools.cache
def norm(dtype: DType, result: DType) -> Reducer:
    """The root of the sum of squares, wherever that root fits."""
    zero = constant(0, FLOAT64)
    if dtype == FLOAT64:
        return traced(
            dtype,
            [zero] * 3,
            _add_scaled_square,
            _add_parts,
            lambda state, _: [cast(_root_of_scaled(*state), result)],
        )
    return traced(
        dtype,
        [zero],
        lambda state, x, _: [fma(cast(x, FLOAT64), cast(x, FLOAT64), state[0])],
        _add_parts,
        lambda state, _: [cast(sqrt(state[0]), result)],
    )


# Blue's method: the squares of tiny and of huge values are summed apart, scaled into range.
_TINY, _HUGE, _SCALE = 2.0**-400, 2.0**400, 2.0**600


def _add_scaled_square(state: State, x: Expr, _: Expr) -> State:
    is_tiny, is_huge = abs(x) < _TINY, abs(x) > _HUGE
    scaled = x * select(is_tiny, _SCALE, select(is_huge, 1 / _SCALE, 1.0))
    belongs = [is_tiny, ~(is_tiny | is_huge), is_huge]
    parts = zip(belongs, state, strict=True)
    return [select(here, fma(scaled, scaled, part), part) for here, part in parts]


def _root_of_scaled(tiny: Expr, middling: Expr, huge: Expr) -> Expr:
    has_huge, only_tiny = huge > 0, middling == 0
    below_huge = select(only_tiny, tiny, middling + tiny / _SCALE / _SCALE)
    root: Expr = sqrt(select(has_huge, huge + middling / _SCALE / _SCALE, below_huge))
    return root * select(has_huge, _SCALE, select(only_tiny, 1 / _SCALE, 1.0))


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
def product_apart(dtype: DType) -> Reducer:
    """In float64: one zero or non-finite factor, or else 1; the product of the rest; and of all."""

    def join(rest: State, odd: Expr, x: Expr) -> State:
        is_first_odd = _is_odd(x) & (odd == 1)
        return [*_times(rest, select(is_first_odd, 1, x)), select(is_first_odd, x, odd)]

    def finish(state: State, _: Expr) -> State:
        *rest, odd = state
        return [cast(odd, FLOAT64), _decided(*rest), _decided(*_times(rest, odd))]

    return traced(
        dtype,
        [constant(1, FLOAT64), constant(1, widened(dtype)), constant(1, widened(dtype))],
        lambda state, x, _: join(state[:2], state[2], x),
        lambda a, b: join(_multiply_parts(a[:2], b[:2]), a[2], b[2]),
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
