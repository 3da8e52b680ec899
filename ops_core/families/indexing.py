"""Reading and writing tensors at indices, with gradients.

An index out of range is refused, and one below 0 counts from the end only with `negative`.
`take` and `scatter` move whole slices; their `_along` forms have an index for each element.
"""

import math
from typing import Literal

import numpy as np

from ops_core.dtypes import (
    BOOL,
    FLOAT64,
    INT64,
    UINT8,
    Array,
    DType,
    Shape,
    Spec,
    bits_of,
    is_float,
    widened,
)
from ops_core.errors import InvalidCallError, brief
from ops_core.families.sequences import arange
from ops_core.kernels import gathering, scattering
from ops_core.kernels.gathering import Lookup
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.trace import Tensor, axis_of, compute, compute_many, differentiable, full, where
from ops_core.trace.elementwise import copy
from ops_core.trace.nodes import Routine
from ops_core.trace.recording import current_trace

Combination = Literal["set", "max", "min", "add", "sub", "mul", "div"]
_CODES = {
    "set": scattering.SET,
    "max": scattering.MAX,
    "min": scattering.MIN,
    "add": scattering.ADD,
    "sub": scattering.SUB,
    "mul": scattering.MUL,
    "div": scattering.DIV,
}
_COMMON = (scattering.SET, scattering.ADD)
_ON_BOOLS: dict[Combination, Combination] = {"add": "max", "mul": "min"}
# With fewer updates than one for this many elements, only the places that they name are visited.
_SPARSE = 4
# A slab of this many elements is worth sharing out, though each thread reads every index.
_BANDED = 2**17
_ELEMENT_COST = 16


def take(
    x: Tensor, indices: Tensor, axis: int, *, batch_dims: int = 0, negative: bool = False
) -> Tensor:
    """As `np.take`. The first `batch_dims` axes, which lie before `axis`, are common to both."""
    lookup, shape = _slices(x.shape, indices.shape, axis, batch_dims, negative)
    return _gather(x, indices.astype(INT64), lookup, shape)


def take_along(x: Tensor, indices: Tensor, axis: int, *, negative: bool = False) -> Tensor:
    """As `np.take_along_axis`, for shapes that agree on every other axis."""
    lookup = _elements(x.shape, indices.shape, axis, negative)
    return _gather(x, indices.astype(INT64), lookup, indices.shape)


def scatter(
    base: Tensor,
    indices: Tensor,
    updates: Tensor,
    axis: int,
    how: Combination = "add",
    *,
    batch_dims: int = 0,
    negative: bool = False,
) -> Tensor:
    """`base` with `updates` combined, in order, into the slices that `take` would read.

    `base` may be a `full`, which is then never built. With "set", the last update wins.
    """
    lookup, shape = _slices(base.shape, indices.shape, axis, batch_dims, negative)
    check_updates(updates, shape)
    return _scatter(base, indices.astype(INT64), updates.astype(base.dtype), lookup, how)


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
    lookup = _elements(base.shape, indices.shape, axis, negative)
    check_updates(updates, indices.shape)
    return _scatter(base, indices.astype(INT64), updates.astype(base.dtype), lookup, how)


def flat_indices(coordinates: Tensor, extents: Shape, negative: bool = False) -> Tensor:
    """For coordinates along the last axis, their places in a C-order array of those extents."""
    spec, bounds = Spec(INT64, coordinates.shape[:-1]), np.array(extents, INT64)

    def run(listed: Array, out: Array) -> None:
        fault, cost = np.zeros(1, INT64), _ELEMENT_COST * (1 + len(extents))
        gathering.flatten(out.size, cost, bounds, negative, listed.ravel(), out.ravel(), fault)
        for axis, extent in enumerate(extents if fault[0] else ()):
            check_indices(listed[..., axis], extent, negative)

    return compute(run, [coordinates.astype(INT64)], spec, work=coordinates.size + spec.size)


def grouped(indices: Tensor, extent: int) -> tuple[Tensor, Tensor]:
    """`bounds` and `order`: `order[bounds[i]:bounds[i + 1]]` are the flat places that hold i."""
    bounds, order = _sorted(indices.astype(INT64), Lookup(1, extent, 1, indices.size, 1, 1, 0))
    return bounds, order


def check_updates(updates: Tensor, shape: Shape) -> None:
    if updates.shape != shape:
        raise InvalidCallError(
            f"The updates have shape {brief(updates.shape)}, but these indices need {brief(shape)}."
        )


def check_indices(indices: Array, extent: int, negative: bool = False) -> None:
    lowest = -extent if negative else 0
    if indices.size and (indices.min() < lowest or indices.max() >= extent):
        index = indices.flat[np.argmax((indices < lowest) | (indices >= extent))]
        allowed = f"indices {lowest} to {extent - 1}" if extent else "no indices"
        raise InvalidCallError(
            f"Index {index} is out of range: an extent of {extent} has {allowed}."
        )


def require_indices(indices: Tensor, extent: int, negative: bool = False) -> None:
    """Refuse the call unless every index is in range."""

    def run(array: Array) -> None:
        check_indices(array, extent, negative)

    current_trace().checks.append(Routine(run, [indices.view], [], work=indices.size))


def _slices(
    table: Shape, listed: Shape, axis: int, batch_dims: int, negative: bool
) -> tuple[Lookup, Shape]:
    """The lookup, and the shape of the values."""
    axis = axis_of(axis, len(table))
    if not 0 <= batch_dims <= axis or table[:batch_dims] != listed[:batch_dims]:
        raise InvalidCallError(
            f"batch_dims is {batch_dims}, but must count axes that come before axis {axis} and "
            f"that the shapes {brief(table)} and {brief(listed)} have in common."
        )
    lookup = Lookup(
        outer=math.prod(table[:axis]),
        extent=table[axis],
        inner=math.prod(table[axis + 1 :]),
        picks=math.prod(listed[batch_dims:]),
        sharing=math.prod(table[batch_dims:axis]),
        width=1,
        wrap=table[axis] if negative else 0,
    )
    return lookup, (*table[:axis], *listed[batch_dims:], *table[axis + 1 :])


def _elements(table: Shape, listed: Shape, axis: int, negative: bool) -> Lookup:
    axis = axis_of(axis, len(table))
    if listed != (*table[:axis], *listed[axis : axis + 1], *table[axis + 1 :]) or (
        len(listed) != len(table)
    ):
        raise InvalidCallError(
            f"The indices have shape {brief(listed)}, but may differ from {brief(table)} only "
            f"on axis {axis}."
        )
    lookup, _ = _slices(table, listed[: axis + 1], axis, axis, negative)
    return lookup._replace(width=lookup.inner)


def _report(fault: Array, indices: Array, lookup: Lookup) -> None:
    if fault[0]:
        check_indices(indices, lookup.extent, lookup.wrap > 0)


def _gather(x: Tensor, indices: Tensor, lookup: Lookup, shape: Shape) -> Tensor:
    size, bits = math.prod(shape), bits_of(x.dtype)
    by_rows = lookup.width < lookup.inner
    loop = gathering.gather_rows if by_rows else gathering.gather_elements
    cost = gathering.BLOCK * (2 + 2 * _ELEMENT_COST // (lookup.inner if by_rows else 2))

    def run(table: Array, listed: Array, out: Array) -> None:
        fault = np.zeros(1, INT64)
        arrays = table.ravel().view(bits), listed.ravel(), out.ravel().view(bits)
        loop(-(-size // gathering.BLOCK), cost, lookup, *arrays, fault)
        _report(fault, listed, lookup)

    def pullback(grad: Tensor) -> list[Tensor]:
        return [_scatter(full(x.shape, 0, grad.dtype), indices, grad, lookup, "add")]

    if not size:
        require_indices(indices, lookup.extent, lookup.wrap > 0)
    result = compute(run, [x, indices], Spec(x.dtype, shape), work=size)
    return differentiable(result, [x], pullback)


def _scatter(
    base: Tensor, indices: Tensor, updates: Tensor, lookup: Lookup, how: Combination
) -> Tensor:
    if base.dtype == BOOL:
        how = _ON_BOOLS.get(how, how)
        return _scatter(base.astype(UINT8), indices, updates.astype(UINT8), lookup, how) != 0
    if not (base.size and updates.size):
        require_indices(indices, lookup.extent, lookup.wrap > 0)
        return base
    by_rows = lookup.width == 1 and lookup.inner >= scattering.SORTED_ROW
    result = (_by_rows if by_rows else _by_elements)(base, indices, updates, lookup, _CODES[how])

    def pullback(grad: Tensor) -> list[Tensor]:
        return _Gradient(indices, lookup, updates.shape).of(how, base, updates, output, grad)

    output = differentiable(result, [base, updates], pullback)
    return output


def _wide(dtype: DType) -> DType:
    return FLOAT64 if is_float(dtype) else dtype


def sorted_by_index(indices: Tensor, extent: int) -> list[Tensor]:
    """`bounds` and `order`, where `order[bounds[i]:bounds[i + 1]]` are the places that hold i."""
    return _sorted(indices, _slices((extent,), indices.shape, 0, 0, False)[0])


def _sorted(indices: Tensor, lookup: Lookup) -> list[Tensor]:
    groups = lookup.outer // lookup.sharing
    specs = [Spec(INT64, (groups * (lookup.extent + 1),)), Spec(INT64, (indices.size,))]
    cost = _ELEMENT_COST * (1 + lookup.extent + 4 * lookup.picks)

    def run(listed: Array, bounds: Array, order: Array) -> None:
        fault = np.zeros(1, INT64)
        scattering.sort_by_index(groups, cost, lookup, listed.ravel(), bounds, order, fault)
        _report(fault, listed, lookup)

    return compute_many(run, [indices], specs, work=specs[0].size + 2 * indices.size)


def _by_rows(base: Tensor, indices: Tensor, updates: Tensor, lookup: Lookup, how: int) -> Tensor:
    items = lookup.outer * lookup.extent * -(-lookup.inner // scattering.SPAN)
    work, wide = base.size + updates.size, np.empty(0, _wide(base.dtype))

    def run(old: Array, values: Array, bounds: Array, order: Array, out: Array) -> None:
        arrays = old.ravel(), values.ravel(), bounds, order, wide, out.ravel()
        scattering.scatter_rows(items, 64 + 2 * work // items, lookup, how, *arrays)

    operands = [_unless_uniform(base), updates, *_sorted(indices, lookup)]
    return compute(run, operands, base.spec, work=work, overwrites=(0,))


def _unless_uniform(base: Tensor) -> Tensor:
    return base if any(base.view.strides) else base[(0,) * base.ndim]


def _by_elements(
    base: Tensor, indices: Tensor, updates: Tensor, lookup: Lookup, how: int
) -> Tensor:
    wide = _wide(base.dtype) if how >= scattering.ADD else base.dtype
    span = min(lookup.inner, max(16, min(256, 2**16 // lookup.extent // 16 * 16)))
    is_sparse = lookup.picks * _SPARSE < lookup.extent
    is_banded = lookup.outer == lookup.width == 1 and base.size >= _BANDED and not is_sparse
    band = -(-lookup.extent // thread_count()) if is_banded else lookup.extent
    is_staged = wide != base.dtype or not is_sparse
    items = lookup.outer * -(-lookup.inner // span) * -(-lookup.extent // band)
    total_count, work = (band + scattering.SPARE_ROWS) * span * is_staged, base.size + updates.size
    loop = scattering.scatter_elements(how if how in _COMMON else None, is_staged)

    def run(old: Array, listed: Array, values: Array, out: Array) -> None:
        if is_sparse and not np.may_share_memory(old, out):
            out[...] = old
        fault, totals = np.zeros(1, INT64), scratch(total_count, wide)
        arrays = old.ravel(), listed.ravel(), values.ravel(), totals, out.ravel(), fault
        loop(items, _ELEMENT_COST * work // items, lookup, how, span, band, is_sparse, *arrays)
        _report(fault, listed, lookup)

    return compute(
        run,
        [copy(base) if is_sparse else _unless_uniform(base), indices, updates],
        base.spec,
        work=work,
        scratch_bytes=wide.itemsize * total_count * thread_count(),
        overwrites=(0,),
    )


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
        if how == "div":
            return [self._write(grad, updates, "div"), -self._read(grad * output) / updates]
        if how == "mul":
            return [self._write(grad, updates, "mul"), self._of_factors(base, updates, grad)]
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
        is_zero = (updates == 0).astype(widened(grad.dtype))
        nonzero = where(is_zero, 1, updates)
        zeros = self._read(self._write(full(base.shape, 0, is_zero.dtype), is_zero, "add"))
        product = self._read(grad * self._write(base, nonzero, "mul"))
        return where(zeros == is_zero, product / nonzero, 0)
