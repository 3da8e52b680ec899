"""The LU and Cholesky factors of batches of float32 or float64 matrices, without gradients."""

import math
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import INT32, Array, Spec
from ops_core.errors import InvalidCallError, LimitError, brief
from ops_core.families.bands import band, diagonal, filled, stacked
from ops_core.families.matmul import transposed
from ops_core.kernels import panels, pivots, small_matrices
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.lapack import call_each
from ops_core.kernels.target import LANES
from ops_core.trace import (
    Tensor,
    apply,
    compute,
    compute_many,
    detached,
)
from ops_core.trace.elementwise import copy

# LAPACK counts in int32, and some workspaces are several times the matrix.
_MOST_ELEMENTS = 2**28
# From this size on, a few matrices are cut into panels; and from that one, any number of them.
_SHARED_SIZE, _FEW, _CANCELLED_SIZE = 192, 4, 1500
_ROUNDING_ASYMMETRY = 1e-3
_ASYMMETRIC = "not symmetric, but must be symmetric and positive definite"


def check_size(rows: int, columns: int) -> None:
    if max(rows * columns, rows, columns) > _MOST_ELEMENTS:
        raise LimitError(
            f"A matrix of shape {brief((rows, columns))} is too large to factorise or solve "
            "with: the limit is 2^28 elements."
        )


def _refuse_any(faulty: Array, fault: str) -> None:
    if faulty.any():
        place = [int(k) for k in np.unravel_index(faulty.argmax(), faulty.shape)]
        which = f" at batch index {brief(place)}" if place else ""
        raise InvalidCallError(f"The matrix{which} is {fault}.")


def in_lanes(count: int, size: int, side_count: int) -> tuple[int, int]:
    """The number of items of a kernel of `small_matrices`, and the cost of one."""
    blocks = -(-side_count // small_matrices.LARGEST)
    return -(-count // LANES) * blocks, 8 * size * size * (size + LANES)


def _goes_by_panels(count: int, size: int) -> bool:
    return count > 0 and size >= (_SHARED_SIZE if count < _FEW else _CANCELLED_SIZE)


class Factors(NamedTuple):
    columns: Tensor  # L and U in one matrix, transposed
    swaps: Tensor


def factorised(columns: Tensor, refuse_singular: bool = True) -> Factors:
    """The LU factors of the transpose of `columns`."""
    size, batch = columns.shape[-1], columns.shape[:-2]
    count, epsilon = math.prod(batch), float(np.finfo(columns.dtype).eps)
    check_size(size, size)

    def run(source: Array, factors: Array, swaps: Array) -> None:
        flags, swaps = np.zeros(count, bool), stacked(swaps, 1)
        if size <= small_matrices.LARGEST:
            arrays = (stacked(factors), swaps, flags)
            small_matrices.lu(*in_lanes(count, size, size), stacked(source), epsilon, *arrays)
        else:
            factors = filled(factors, source)
            if _goes_by_panels(count, size):
                panels.lu(factors, swaps)
            else:
                arguments = (size, size, factors, size, swaps, np.empty(count, INT32))
                call_each("getrf", factors.dtype, count, size**3, *arguments)
            if refuse_singular:
                pivots.find_singular(count, 8 * size * size, factors, epsilon, flags)
        if refuse_singular:
            _refuse_any(flags.reshape(batch), "singular, to the precision of its dtype")

    specs = [columns.spec, Spec(INT32, columns.shape[:-1])]
    work = columns.size * size
    return Factors(
        *compute_many(
            run,
            [copy(detached(columns)) if size > small_matrices.LARGEST else detached(columns)],
            specs,
            work=work,
            overwrites=(0,),
        )
    )


def lower_factor(a: Tensor) -> Tensor:
    """Cholesky's, of a matrix that is symmetric but for rounding."""
    check_size(*a.shape[-2:])
    return _small_cholesky(a) if a.shape[-1] <= small_matrices.LARGEST else _large_cholesky(a)


def _small_cholesky(a: Tensor) -> Tensor:
    size, batch = a.shape[-1], a.shape[:-2]

    def run(source: Array, out: Array) -> None:
        faults = np.zeros(batch, INT32)
        arguments = (stacked(source), _ROUNDING_ASYMMETRY, stacked(out), faults.reshape(-1))
        small_matrices.cholesky(*in_lanes(faults.size, size, size), *arguments)
        _refuse_any(faults == small_matrices.ASYMMETRIC, _ASYMMETRIC)
        _refuse_any(faults == small_matrices.INDEFINITE, "not positive definite")

    return compute(run, [a], a.spec, work=a.size * size, overwrites=(0,))


def _is_asymmetric(entry: Expr, opposite: Expr, row_root: Expr, column_root: Expr) -> Expr:
    return abs(entry - opposite) > _ROUNDING_ASYMMETRY * row_root * column_root


def _large_cholesky(a: Tensor) -> Tensor:
    size, batch = a.shape[-1], a.shape[:-2]

    def run(source: Array, is_asymmetric: Array, out: Array) -> None:
        _refuse_any(is_asymmetric, _ASYMMETRIC)
        out = filled(out, source)
        status = np.zeros(len(out), INT32)
        if _goes_by_panels(len(out), size):
            panels.cholesky(out, status)
        else:
            call_each("potrf", out.dtype, len(out), size**3, "U", size, out, size, status)
        _refuse_any(status.reshape(batch) != 0, "not positive definite")

    roots, opposite = apply(sqrt, diagonal(a)), transposed(a).dense()
    differs = apply(_is_asymmetric, a, opposite, roots[..., None], roots[..., None, :])
    operands = [band(a * 0.5 + opposite * 0.5, last=0), differs.any((-2, -1))]
    return compute(run, operands, a.spec, work=a.size * size, overwrites=(0,))
