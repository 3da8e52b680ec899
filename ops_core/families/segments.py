"""Reductions of the rows that share an id.

Each is a scatter, which gives its gradient. For sorted ids, its values come from a kernel that
takes one segment at a time.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT32, FLOAT64, INT32, INT64, Array, DType, Spec, is_float, widened
from ops_core.errors import InvalidCallError
from ops_core.families.indexing import occurrences, scatter, take
from ops_core.families.lookups import check_indices
from ops_core.families.scattering import Combination
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.lanes import expr
from ops_core.kernels.lanes.basic import maximum, sqrt
from ops_core.kernels.lanes.expr import Expr, bitcast, select
from ops_core.kernels.reduce import reducers
from ops_core.kernels.reduce.reducers import Reducer, limits
from ops_core.kernels.reduce.segments import find_descent, segment_loop
from ops_core.trace import Tensor, apply, compute, constant, detached, differentiable, full, where
from ops_core.trace.reductions import is_extreme

# Below this length of a row, counting the ids costs more than a pass over the rows.
_COUNTED_ROW = 4
_BRIEF_SEGMENT = 24  # elements
_ReducerOf = Callable[[DType, DType], Reducer]


class Segments(NamedTuple):
    x: Tensor
    ids: Tensor  # int64, one for each row of `x`
    number: int
    are_sorted: bool  # then the caller has checked their order and range

    def sum(self) -> Tensor:
        return self._faster(self._scattered("add", 0), reducers.total, 0)

    def prod(self) -> Tensor:
        return self._faster(self._scattered("mul", 1), _product, 1)

    def mean(self) -> Tensor:
        sums = self._widened()._scattered("add", 0)
        means = (sums / apply(maximum, self._sizes(), 1)).astype(self.x.dtype)
        return self._faster(means, reducers.mean, 0)

    def sum_over_root(self) -> Tensor:
        sums = self._widened().sum()
        return sums / apply(sqrt, apply(maximum, self._sizes(), 1).astype(sums.dtype))

    def max(self) -> Tensor:
        return self._extreme("max", reducers.largest, limits(self.x.dtype)[0])

    def min(self) -> Tensor:
        return self._extreme("min", reducers.smallest, limits(self.x.dtype)[1])

    def _extreme(self, how: Combination, reducer: _ReducerOf, start: float) -> Tensor:
        """ND4J's conventions: a finite value for no rows, and the whole gradient for each tie."""
        empty = np.array(0 if self.are_sorted else start, self.x.dtype)
        if is_float(empty.dtype):
            empty = np.nextafter(empty, np.zeros_like(empty))
        if is_float(empty.dtype) and self.x.size < _COUNTED_ROW * self.ids.size:
            scattered = self._by_keys(1.0 if how == "max" else -1.0, constant(empty))
        elif empty == start:
            scattered = self._scattered(how, start)
        else:
            scattered = where(self._sizes() == 0, constant(empty), self._scattered(how, start))
        extremes = detached(self._faster(scattered, reducer, empty))

        def pullback(grad: Tensor) -> list[Tensor]:
            wins = apply(is_extreme, self.x, take(extremes, self.ids, 0))
            return [where(wins, take(grad, self.ids, 0), 0)]

        return differentiable(extremes, [self.x], pullback)

    def _by_keys(self, sign: float, empty: Tensor) -> Tensor:
        """As integers, of which the lowest is no float's, so that it tells an empty segment."""
        keys = apply(_key, self.x, sign)
        lowest = limits(keys.dtype)[0]
        best = self._replace(x=keys)._scattered("max", lowest)
        return where(best == lowest, empty, apply(_float_of_key, best, dtype=empty.dtype) * sign)

    def _widened(self) -> "Segments":
        return self._replace(x=self.x.astype(widened(self.x.dtype)))

    def _sizes(self) -> Tensor:
        return occurrences(self.ids, self.number).reshape((self.number, *[1] * (self.x.ndim - 1)))

    def _scattered(self, how: Combination, start: float) -> Tensor:
        base = full((self.number, *self.x.shape[1:]), start, self.x.dtype)
        return scatter(base, self.ids, self.x, 0, how)

    def _faster(self, scattered: Tensor, reducer: _ReducerOf, empty: float | Array) -> Tensor:
        x, number = self.x, self.number
        width, work = math.prod(x.shape[1:]), x.size + scattered.size
        # Brief runs of short rows leave lanes idle. Only in float64 does a scatter cost more.
        are_brief = width > 1 and x.size < _BRIEF_SEGMENT * number and x.dtype != FLOAT64
        if are_brief or not (self.are_sorted and x.size and number):
            return scattered
        cost, filler = (2 * work + 30 * self.ids.size) // number + 60, np.full(1, empty, x.dtype)
        loop = BoundKernel(segment_loop(reducer(x.dtype, x.dtype)), number, cost, width, filler)
        result = compute(loop, [x, self.ids], scattered.spec, work=work, launches_only=True)
        return differentiable(result, [scattered], lambda grad: [grad])


def sorted_count(ids: Tensor) -> int:
    """How many segments a vector of ids has. Ids out of order, or negative, are refused."""
    if not ids.size:
        return 0
    loop = BoundKernel(find_descent, ids.size - 1, 2)

    def run(listed: Array, last: Array) -> None:
        descends = np.zeros(1, bool)
        loop(listed, descends)
        if descends[0]:
            raise InvalidCallError("segment_ids must not decrease; else use the unsorted_ op.")
        if listed[0] < 0:
            check_indices(listed, max(0, int(listed[-1]) + 1))
        last[()] = listed[-1]

    # The plan depends on the last id alone, so it can be kept.
    return compute(run, [ids], Spec(INT64, ()), work=ids.size).ints()[0] + 1


@functools.cache
def _product(dtype: DType, result: DType) -> Reducer:
    """Narrower floats are multiplied in float64, as a scatter does it."""
    if not is_float(dtype) or dtype == FLOAT64:
        return reducers.product(dtype, result)
    return reducers.traced(
        dtype,
        [expr.constant(1, FLOAT64)],
        lambda state, x, _: [state[0] * x],
        lambda a, b: [a[0] * b[0]],
        lambda state, _: [expr.cast(state[0], result)],
    )


def _in_order(bits: Expr) -> Expr:
    """Between a float's bits and an integer that sorts as it does, in either direction."""
    return select(bits < 0, bits ^ limits(bits.dtype)[1], bits)


def _key(x: Expr, sign: Expr) -> Expr:
    bits = bitcast(x * sign, INT64 if x.dtype == FLOAT64 else INT32)
    return select(x != x, limits(bits.dtype)[1], _in_order(bits))


def _float_of_key(key: Expr) -> Expr:
    return bitcast(_in_order(key), FLOAT64 if key.dtype == INT64 else FLOAT32)
