"""Reductions of the rows that share an id. Each is a scatter."""

from typing import NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array, Spec, is_float, widened
from ops_core.errors import InvalidCallError
from ops_core.families.indexing import occurrences, scatter, take
from ops_core.families.lookups import as_indices, check_indices, of_slices, require_indices
from ops_core.families.scattering import scattered
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.lanes.basic import maximum, sqrt
from ops_core.kernels.reduce.reducers import limits
from ops_core.kernels.scattering.buckets import find_descent
from ops_core.kernels.scattering.totals import Combination, Summary
from ops_core.trace import Tensor, apply, compute, constant, detached, differentiable, full, where
from ops_core.trace.reductions import is_extreme


class Segments(NamedTuple):
    x: Tensor
    ids: Tensor  # one for each row of `x`
    number: int
    are_sorted: bool  # then the caller has checked their order

    def sum(self) -> Tensor:
        return self._combined("add", 0)

    def prod(self) -> Tensor:
        return self._combined("mul", 1)

    def mean(self) -> Tensor:
        return self._average("mean")

    def sum_over_root(self) -> Tensor:
        return self._average("sqrt_n")

    def max(self) -> Tensor:
        return self._extreme("highest", limits(self.x.dtype)[0])

    def min(self) -> Tensor:
        return self._extreme("lowest", limits(self.x.dtype)[1])

    def _combined(self, how: Combination, start: float) -> Tensor:
        base = full(self._shape(), start, self.x.dtype)
        return scatter(base, self.ids, self.x, 0, how, are_sorted=self.are_sorted)

    def _average(self, how: Summary) -> Tensor:
        def pullback(grad: Tensor) -> list[Tensor]:
            sizes = apply(maximum, occurrences(self.ids, self.number), 1).astype(
                widened(grad.dtype)
            )
            divisors = sizes if how == "mean" else apply(sqrt, sizes)
            shares = grad / divisors.reshape((self.number, *[1] * (self.x.ndim - 1)))
            return [take(shares.astype(grad.dtype), self.ids, 0)]

        return differentiable(self._summary(how, np.zeros((), self.x.dtype)), [self.x], pullback)

    def _extreme(self, how: Summary, worst: float) -> Tensor:
        """ND4J's conventions: a finite value for no rows, and the whole gradient for each tie."""
        empty = np.array(0 if self.are_sorted else worst, self.x.dtype)
        if is_float(empty.dtype):
            empty = np.nextafter(empty, np.zeros_like(empty))
        extremes = self._summary(how, empty)

        def pullback(grad: Tensor) -> list[Tensor]:
            wins = apply(is_extreme, self.x, take(detached(extremes), self.ids, 0))
            return [where(wins, take(grad, self.ids, 0), 0)]

        return differentiable(extremes, [self.x], pullback)

    def _shape(self) -> tuple[int, ...]:
        return self.number, *self.x.shape[1:]

    def _summary(self, how: Summary, empty: Array) -> Tensor:
        base = constant(empty).broadcast_to(self._shape())
        if not (base.size and self.x.size):
            require_indices(self.ids, self.number)
            return base
        lookup, _ = of_slices(base.shape, self.ids.shape, 0, 0, False)
        return scattered(base, as_indices(self.ids), self.x, lookup, how, self.are_sorted)


def sorted_count(ids: Tensor) -> int:
    """How many segments a vector of ids has. Ids out of order, or negative, are refused."""
    if not ids.size:
        return 0
    ids = as_indices(ids)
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
