"""Batches of matrices: their shapes, diagonals and bands."""

import math

import numpy as np

from ops_core.dtypes import BOOL, Array, DType, Spec
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.copying.structured import BLOCK_BYTES, set_diagonals
from ops_core.trace import Tensor, assemble, compute, constant, differentiable, full, where

# A mask up to this size is kept whole, so that one loop can run across a matrix's rows.
_MOST_KEPT_MASK = 2**14


def matrix_extents(x: Tensor, name: str = "x", square: bool = False) -> tuple[int, int]:
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        kind = "a square matrix" if square else "a matrix"
        raise InvalidCallError(
            f"The input {name} has shape {brief(x.shape)}, but must be {kind}, or a batch of them "
            "in its last two axes."
        )
    return x.shape[-2], x.shape[-1]


def stacked(array: Array, rank: int = 2) -> Array:
    """With exactly one batch axis before the last `rank`."""
    split = array.ndim - rank
    return array.reshape(math.prod(array.shape[:split]), *array.shape[split:])


def filled(target: Array, source: Array) -> Array:
    """`target` as a stack of matrices, holding `source`, whose memory it may already have."""
    if not np.may_share_memory(target, source):
        target[...] = source
    return stacked(target)


def band_mask(rows: int, columns: int, first: int | None, last: int | None) -> Tensor:
    """True on the diagonals from `first` to `last`, which count upwards from the main one."""
    if not rows or not columns:
        return full((rows, columns), False, BOOL)
    count, main = rows + columns - 1, rows - 1
    begin = 0 if first is None else min(max(main + first, 0), count)
    end = count if last is None else min(max(main + last + 1, begin), count)
    if rows * columns <= _MOST_KEPT_MASK:
        places = main + np.arange(columns) - np.arange(rows)[:, None]
        return constant((begin <= places) & (places < end))
    chosen = full((end - begin,), True, BOOL)
    diagonals = assemble(Spec(BOOL, (count,)), [(slice(begin, end), chosen)], fill=0).dense().view
    view = diagonals._replace(shape=(rows, columns), strides=(-1, 1))
    return Tensor(view._replace(offset=view.offset + main))


def band(x: Tensor, first: int | None = None, last: int | None = None) -> Tensor:
    """Zero outside the diagonals from `first` to `last`."""
    if not x.size:
        return x
    return where(band_mask(x.shape[-2], x.shape[-1], first, last), x, full((), 0, x.dtype))


def identity(rows: int, columns: int, dtype: DType) -> Tensor:
    if rows * columns <= _MOST_KEPT_MASK:
        return band_mask(rows, columns, 0, 0).astype(dtype)
    return from_diagonal(full((min(rows, columns),), 1, dtype), rows, columns)


def diagonal(x: Tensor) -> Tensor:
    *batch, rows, columns = x.shape
    *steps, down, across = x.view.strides
    view = x.view._replace(shape=(*batch, min(rows, columns)), strides=(*steps, down + across))
    return differentiable(Tensor(view), [x], lambda grad: [from_diagonal(grad, rows, columns)])


def from_diagonal(values: Tensor, rows: int, columns: int) -> Tensor:
    result = _with_diagonal(None, values, rows, columns)
    return differentiable(result, [values], lambda grad: [diagonal(grad)])


def with_diagonal(x: Tensor, values: Tensor) -> Tensor:
    def pullback(grad: Tensor) -> list[Tensor]:
        return [with_diagonal(grad, full(values.shape, 0, grad.dtype)), diagonal(grad)]

    return differentiable(_with_diagonal(x, values, *x.shape[-2:]), [x, values], pullback)


def _with_diagonal(x: Tensor | None, values: Tensor, rows: int, columns: int) -> Tensor:
    spec = Spec(values.dtype, (*values.shape[:-1], rows, columns))
    blocks, bits = -(-spec.nbytes // BLOCK_BYTES), np.dtype(f"u{spec.dtype.itemsize}")
    known, seen_as = ((rows, columns), x is not None), dict.fromkeys(range(3), bits)
    loop = BoundKernel(set_diagonals, blocks, BLOCK_BYTES // 4, *known, seen_as=seen_as)
    operands = [values if x is None else x, values]
    return compute(loop, operands, spec, work=spec.size, launches_only=True)
