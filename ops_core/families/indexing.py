"""Reading and writing tensors at indices, with gradients.

An index out of range is refused, and one below 0 counts from the end only with `negative`.
`take` and `scatter` move whole slices; their `_along` forms have an index for each element.
"""

import functools
import math
import sys
from collections.abc import Callable, Sequence

import numpy as np

from ops_core.dtypes import BOOL, FLOAT64, INT64, UINT8, Array, DType, Shape, Spec, widened
from ops_core.errors import InvalidCallError, brief
from ops_core.families.factors import curved, mended
from ops_core.families.lookups import (
    INDEX_COST,
    as_indices,
    check_fault,
    check_indices,
    counting_dtype,
    of_elements,
    of_slices,
    require_indices,
)
from ops_core.families.partitions import stitched
from ops_core.families.scattering import scattered
from ops_core.families.sequences import arange
from ops_core.kernels import gathering
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.gathering import Lookup
from ops_core.kernels.scattering.inverting import invert
from ops_core.kernels.scattering.totals import Combination
from ops_core.kernels.target import LANES, PERMUTES
from ops_core.trace import Tensor, compute, concat, differentiable, full, require, where

_ON_BOOLS: dict[Combination, Combination] = {"add": "max", "mul": "min"}
# Rows from this length on go straight to their places, and are not joined first.
_STITCHED_ROW = 16
_WIDE_ROW = 256  # bytes


def take(
    x: Tensor, indices: Tensor, axis: int, *, batch_dims: int = 0, negative: bool = False
) -> Tensor:
    """As `np.take`. The first `batch_dims` axes, which lie before `axis`, are common to both."""
    lookup, shape = of_slices(x.shape, indices.shape, axis, batch_dims, negative)
    return _gather(x, as_indices(indices), lookup, shape)


def take_known(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """`take` at int64 indices that we made ourselves, so that no Python need look for a fault."""
    return _gather(x, indices, *of_slices(x.shape, indices.shape, axis, 0, False), are_known=True)


def take_along(x: Tensor, indices: Tensor, axis: int, *, negative: bool = False) -> Tensor:
    """As `np.take_along_axis`, for shapes that agree on every other axis."""
    lookup = of_elements(x.shape, indices.shape, axis, negative)
    return _gather(x, as_indices(indices), lookup, indices.shape)


def scatter(
    base: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: int,
    how: Combination = "add",
    *,
    batch_dims: int = 0,
    negative: bool = False,
    are_sorted: bool = False,
) -> Tensor:
    """`base` with `updates` combined, in order, into the slices that `take` would read.

    `base` may be a `full`, which is then never built. With "set", the last update wins.
    """
    lookup, shape = of_slices(base.shape, indices.shape, axis, batch_dims, negative)
    _check_updates(updates, shape)
    return _scatter(base, as_indices(indices), updates, lookup, how, are_sorted)


def scatter_along(
    base: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: int,
    how: Combination = "add",
    *,
    negative: bool = False,
) -> Tensor:
    """As `scatter`, into the elements that `take_along` would read."""
    lookup = of_elements(base.shape, indices.shape, axis, negative)
    _check_updates(updates, indices.shape)
    return _scatter(base, as_indices(indices), updates, lookup, how)


def occurrences(indices: Tensor, extent: int, dtype: DType = INT64) -> Tensor:
    """How often each of 0 to `extent - 1` stands in `indices`."""
    return scatter(full((extent,), 0, dtype), indices, full(indices.shape, 1, dtype), 0)


def inverted(x: Tensor) -> Tensor:
    """The inverse of a permutation. Anything else is refused."""
    x = as_indices(x)
    loop = BoundKernel(invert, 1, INDEX_COST * x.size)

    def run(listed: Array, out: Array) -> None:
        fault = np.zeros(1, INT64)
        loop(listed, out, fault)
        if fault[0]:
            check_indices(listed, listed.size)
            raise InvalidCallError(
                f"x must hold each index from 0 to {listed.size - 1} once, but repeats one."
            )

    return compute(run, [x], x.spec, work=3 * x.size)


def stitch(places: Sequence[Tensor], parts: Sequence[Tensor], extent: int) -> Tensor:
    """`extent` rows of zeros, but for `result[places[k]] = parts[k]`, in order."""
    zeros = full((extent, *parts[0].shape[1:]), 0, parts[0].dtype)
    result = scatter(zeros, concat(places, 0), concat(parts, 0), 0, "set")
    if not extent or zeros.size < extent * _STITCHED_ROW:
        return result
    return differentiable(stitched(places, parts, zeros.spec), [result], lambda grad: [grad])


def _check_updates(updates: Tensor, shape: Shape) -> None:
    if updates.shape != shape:
        raise InvalidCallError(
            f"The updates have shape {brief(updates.shape)}, but these indices need {brief(shape)}."
        )


def _gathering_loop(lookup: Lookup, dtype: DType) -> Callable[..., None]:
    """Rows move as words of whatever width suits them: one word, or enough to fill a vector."""
    row_bytes, rows = lookup.inner * dtype.itemsize, lookup.outer * lookup.picks
    if lookup.width == lookup.inner:
        kernel, word = gathering.gather_elements, dtype.itemsize
    elif row_bytes in (2, 4, 8):
        kernel, word = gathering.gather_elements, row_bytes
    else:
        fitting = (
            width for width in (4, 2) if not row_bytes % width and row_bytes >= width * LANES
        )
        kernel, word = gathering.gather_rows, next(fitting, 1)
    inner, bits = row_bytes // word, np.dtype(f"u{word}")
    together = gathering.JOINED // (lookup.picks * lookup.width or 1)
    fit_a_vector = 0 < max(lookup.extent, lookup.picks) * inner <= LANES and word in PERMUTES
    if fit_a_vector and lookup.width == 1 and lookup.sharing == lookup.outer > together:
        kernel, items, cost = gathering.permute_slabs, lookup.outer, LANES
    elif (
        2 < together < lookup.outer
        and lookup.sharing in (1, lookup.outer)
        and row_bytes <= _WIDE_ROW * lookup.width
    ):
        kernel, items = gathering.gather_slabs, -(-lookup.outer // together)
        cost = gathering.JOINED * (INDEX_COST + row_bytes // (2 * lookup.width or 1))
    elif kernel is gathering.gather_rows:
        spans = -(-inner // gathering.SPAN)
        items, cost = rows * spans, 2 * INDEX_COST + row_bytes // (2 * spans or 1)
    else:
        items, cost = -(-rows * inner // gathering.BLOCK), gathering.BLOCK * INDEX_COST
    loop = BoundKernel(
        kernel, items, cost, lookup._replace(inner=inner), seen_as={0: bits, 2: bits}
    )
    if word >= dtype.itemsize:
        return loop
    return lambda table, listed, out, fault: loop(
        table.ravel().view(bits), listed, out.ravel().view(bits), fault
    )


def _gather(
    x: Tensor, indices: Tensor, lookup: Lookup, shape: Shape, are_known: bool = False
) -> Tensor:
    size = math.prod(shape)
    loop = _gathering_loop(lookup, x.dtype)

    def run(table: Array, listed: Array, out: Array) -> None:
        fault = np.zeros(1, INT64)
        loop(table, listed, out, fault)
        check_fault(fault, listed, lookup)

    def pullback(grad: Tensor) -> list[Tensor]:
        return [_scatter(full(x.shape, 0, grad.dtype), indices, grad, lookup, "add")]

    if not size:
        require_indices(indices, lookup.extent, lookup.wrap > 0)
    result = compute(run, [x, indices], Spec(x.dtype, shape), work=size, launches_only=are_known)
    return differentiable(result, [x], pullback)


def _scatter(
    base: Tensor,
    indices: Tensor,
    updates: Tensor,
    lookup: Lookup,
    how: Combination,
    are_sorted: bool = False,
) -> Tensor:
    updates = updates.astype(base.dtype)
    if base.dtype == BOOL:
        how = _ON_BOOLS.get(how, how)
        return _scatter(base.astype(UINT8), indices, updates.astype(UINT8), lookup, how) != 0
    if not (base.size and updates.size):
        require_indices(indices, lookup.extent, lookup.wrap > 0)
        return base

    def pullback(grad: Tensor) -> list[Tensor]:
        return _Gradient(indices, lookup, updates.shape).of(how, base, updates, output, grad)

    output = differentiable(
        scattered(base, indices, updates, lookup, how, are_sorted), [base, updates], pullback
    )
    return output


class _Gradient:
    """Of a scatter, for its base and its updates."""

    def __init__(self, indices: Tensor, lookup: Lookup, shape: Shape) -> None:
        self.indices, self.lookup, self.shape = indices, lookup, shape

    def of(
        self, how: Combination, base: Tensor, updates: Tensor, output: Tensor, grad: Tensor
    ) -> list[Tensor]:
        if how in ("add", "sub"):
            return [grad, self._read(grad) if how == "add" else -self._read(grad)]
        if how == "set":
            cleared = self._write(grad, full(self.shape, 0, grad.dtype), "set")
            return [cleared, where(self._is_last(), self._read(grad), 0)]
        if how in ("mul", "div"):
            divides, operands = how == "div", (base, self.indices, updates)
            slopes = (
                self._of_divisors(base, updates, output, grad)
                if divides
                else self._of_factors(base, updates, grad)
            )
            by_division = functools.partial(self._by_division, how)
            slopes = curved(slopes, grad, operands, self.lookup, divides, by_division)
            return [self._write(grad, updates, how), slopes]
        base_wins, wins = base == output, updates == self._read(output)
        counted = widened(grad.dtype)
        share = grad / self._write(base_wins.astype(counted), wins.astype(counted), "add")
        return [where(base_wins, share, 0), where(wins, self._read(share), 0)]

    def _read(self, x: Tensor) -> Tensor:
        return _gather(x, self.indices, self.lookup, self.shape)

    def _write(self, base: Tensor, updates: Tensor, how: Combination) -> Tensor:
        return _scatter(base, self.indices, updates, self.lookup, how)

    def _is_last(self) -> Tensor:
        """Whether no later update names the same place."""
        outer, extent, inner, count, _, width, _ = self.lookup
        narrow, shape = self.lookup._replace(inner=width), (outer, count, width)
        places = arange(count)[:, None].broadcast_to(shape)
        last = _scatter(full((outer, extent, width), 0, INT64), self.indices, places, narrow, "set")
        is_last = _gather(last, self.indices, narrow, shape) == places
        return is_last.broadcast_to((outer, count, inner)).reshape(self.shape)

    def _of_factors(self, base: Tensor, updates: Tensor, grad: Tensor) -> Tensor:
        """The product of the other factors, without dividing by a zero."""
        is_zero = (updates == 0).astype(counting_dtype(self.lookup.picks))
        nonzero = where(updates == 0, 1, updates)
        zeros = self._read(self._write(full(base.shape, 0, is_zero.dtype), is_zero, "add"))
        product = self._write(base.astype(FLOAT64), nonzero.astype(FLOAT64), "mul")
        scaled = grad * product
        quick = where(zeros == is_zero, self._read(scaled) / nonzero, 0).astype(updates.dtype)
        operands = base, self.indices, updates
        return mended(quick, product, scaled, grad, operands, self.lookup, divides=False)

    def _by_division(self, how: Combination, base: Tensor, updates: Tensor, grad: Tensor) -> Tensor:
        """The gradient for factors or divisors in plain steps, which have derivatives."""
        wide = updates.astype(FLOAT64)
        product = self._write(full(base.shape, 1, FLOAT64), wide, how)
        require(
            (abs(product) >= sys.float_info.min) & (abs(product) < math.inf),
            "Third derivatives of a product are offered only where it is not 0, NaN or beyond the "
            "range of float64.",
        )
        slopes = self._read(product * base * grad) / wide
        return (slopes if how == "mul" else -slopes).astype(updates.dtype)

    def _of_divisors(self, base: Tensor, updates: Tensor, output: Tensor, grad: Tensor) -> Tensor:
        scaled, operands = grad * output, (base, self.indices, updates)
        quick = -self._read(scaled) / updates
        return mended(quick, output, scaled, grad, operands, self.lookup, divides=True)
