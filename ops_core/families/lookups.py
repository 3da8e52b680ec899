"""How indices address a tensor, and the refusal of those that are out of range."""

import math

import numpy as np

from ops_core.dtypes import INT32, INT64, Array, DType, Shape, Spec, bits_of
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.gathering import Lookup, flatten
from ops_core.trace import Tensor, axis_of, compute
from ops_core.trace.nodes import Routine
from ops_core.trace.recording import current_trace

# Of following one index.
INDEX_COST = 16
_MANY_INDICES = 256


def as_indices(indices: Tensor) -> Tensor:
    """As kernels read them: int64, but for int32 so many that they repay kernels of their own."""
    is_kept = indices.dtype == INT32 and indices.size >= _MANY_INDICES
    return indices if is_kept else indices.astype(INT64)


def counting_dtype(highest: int) -> DType:
    return INT32 if highest < 2**31 else INT64


def of_slices(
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


def of_elements(table: Shape, listed: Shape, axis: int, negative: bool) -> Lookup:
    axis = axis_of(axis, len(table))
    if listed != (*table[:axis], *listed[axis : axis + 1], *table[axis + 1 :]) or (
        len(listed) != len(table)
    ):
        raise InvalidCallError(
            f"The indices have shape {brief(listed)}, but may differ from {brief(table)} only "
            f"on axis {axis}."
        )
    lookup, _ = of_slices(table, listed[: axis + 1], axis, axis, negative)
    return lookup._replace(width=lookup.inner)


def spanned(indices: Tensor) -> int:
    """The least extent that none of them is above."""
    return max(0, indices.max().ints()[0] + 1) if indices.size else 0


def check_indices(indices: Array, extent: int, negative: bool = False) -> None:
    lowest = -extent if negative else 0
    # Read without its sign, an index below 0 is above any extent that its dtype can span.
    if not indices.size or indices.view(bits_of(indices.dtype)).max() < min(extent, 2**31):
        return
    if indices.min() < lowest or indices.max() >= extent:
        index = indices.flat[np.argmax((indices < lowest) | (indices >= extent))]
        allowed = f"indices {lowest} to {extent - 1}" if extent else "no indices"
        raise InvalidCallError(
            f"Index {index} is out of range: an extent of {extent} has {allowed}."
        )


def require_indices(indices: Tensor, extent: int, negative: bool = False) -> None:
    """Refuse the call unless every index is in range."""

    def run(array: Array) -> None:
        check_indices(array, extent, negative)

    indices = as_indices(indices)
    current_trace().checks.append(Routine(run, [indices.view], [], work=indices.size))


def check_fault(fault: Array, indices: Array, lookup: Lookup) -> None:
    """A kernel only flags that some index was out of range."""
    if fault[0]:
        check_indices(indices, lookup.extent, lookup.wrap > 0)


def flat_indices(coordinates: Tensor, extents: Shape, negative: bool = False) -> Tensor:
    """For coordinates along the last axis, their places in a C-order array of those extents."""
    spec, cost = Spec(INT64, coordinates.shape[:-1]), INDEX_COST * (1 + len(extents))
    loop = BoundKernel(flatten, spec.size, cost, np.array(extents, INT64), negative)

    def run(listed: Array, out: Array) -> None:
        fault = np.zeros(1, INT64)
        loop(listed, out, fault)
        for axis, extent in enumerate(extents if fault[0] else ()):
            check_indices(listed[..., axis], extent, negative)

    return compute(run, [coordinates.astype(INT64)], spec, work=coordinates.size + spec.size)
