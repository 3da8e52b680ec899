"""Reductions of the rows that share an id.

Each is a scatter, which gives its gradient. Its values come from a kernel that takes one segment
at a time, unless single values would first have to be sorted for that.
"""

import math
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT64, INT64, Array, is_float, widened
from ops_core.families.indexing import Combination, scatter, sorted_by_index, take
from ops_core.families.selection import occurrences
from ops_core.kernels.lanes.basic import maximum, sqrt
from ops_core.kernels.reduce import reducers
from ops_core.kernels.reduce.reducers import Reducer, limits
from ops_core.kernels.reduce.segments import segment_loop
from ops_core.trace import Tensor, apply, compute, constant, detached, differentiable, full, where
from ops_core.trace.reductions import is_extreme

_SORTED_ROW = 4


class Segments(NamedTuple):
    x: Tensor
    ids: Tensor  # int64, one for each row of `x`
    number: int
    are_sorted: bool  # then the caller has checked their order and range

    def sum(self) -> Tensor:
        reducer = reducers.total(self.x.dtype, self.x.dtype)
        return self._faster(self._scattered("add", 0), reducer, 0, is_sum=True)

    def prod(self) -> Tensor:
        reducer = reducers.product(self.x.dtype, self.x.dtype)
        return self._faster(self._scattered("mul", 1), reducer, 1)

    def mean(self) -> Tensor:
        sums = self._widened()._scattered("add", 0)
        means = (sums / apply(maximum, self._sizes(), 1)).astype(self.x.dtype)
        return self._faster(means, reducers.mean(self.x.dtype, self.x.dtype), 0, is_sum=True)

    def sum_over_root(self) -> Tensor:
        sums = self._widened().sum()
        return sums / apply(sqrt, apply(maximum, self._sizes(), 1).astype(sums.dtype))

    def max(self) -> Tensor:
        reducer = reducers.largest(self.x.dtype, self.x.dtype)
        return self._extreme("max", reducer, limits(self.x.dtype)[0])

    def min(self) -> Tensor:
        reducer = reducers.smallest(self.x.dtype, self.x.dtype)
        return self._extreme("min", reducer, limits(self.x.dtype)[1])

    def _extreme(self, how: Combination, reducer: Reducer, start: float) -> Tensor:
        """ND4J's conventions: a finite value for no rows, and the whole gradient for each tie."""
        empty = np.array(0 if self.are_sorted else start, self.x.dtype)
        if is_float(empty.dtype):
            empty = np.nextafter(empty, np.zeros_like(empty))
        scattered = where(self._sizes() == 0, constant(empty), self._scattered(how, start))
        extremes = detached(self._faster(scattered, reducer, empty))

        def pullback(grad: Tensor) -> list[Tensor]:
            wins = apply(is_extreme, self.x, take(extremes, self.ids, 0))
            return [where(wins, take(grad, self.ids, 0), 0)]

        return differentiable(extremes, [self.x], pullback)

    def _widened(self) -> "Segments":
        return self._replace(x=self.x.astype(widened(self.x.dtype)))

    def _sizes(self) -> Tensor:
        return occurrences(self.ids, self.number).reshape((self.number, *[1] * (self.x.ndim - 1)))

    def _scattered(self, how: Combination, start: float) -> Tensor:
        base = full((self.number, *self.x.shape[1:]), start, self.x.dtype)
        return scatter(base, self.ids, self.x, 0, how)

    def _faster(
        self, scattered: Tensor, reducer: Reducer, empty: float | Array, is_sum: bool = False
    ) -> Tensor:
        x, number = self.x, self.number
        width = math.prod(x.shape[1:])
        would_drift = is_sum and x.dtype == FLOAT64
        is_better = self.are_sorted or width >= _SORTED_ROW or would_drift
        if not (is_better and x.size and number):
            return scattered
        loop, filler = segment_loop(reducer), np.full(1, empty, x.dtype)
        work = x.size + scattered.size

        def run(rows: Array, index: Array, order: Array, out: Array) -> None:
            cost = (2 * work + 30 * len(rows)) // number + 60
            loop(number, cost, rows, index, order, filler, out.reshape(-1))

        no_order = constant(np.empty(0, INT64))
        grouping = [self.ids, no_order] if self.are_sorted else sorted_by_index(self.ids, number)
        rows = x.reshape((x.shape[0], width))
        result = compute(run, [rows, *grouping], scattered.spec, work=work)
        return differentiable(result, [scattered], lambda grad: [grad])
