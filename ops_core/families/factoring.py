"""The LU and Cholesky factors of batches of float32 or float64 matrices, without gradients."""

import math
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import INT32, Array, Spec
from ops_core.errors import InvalidCallError, LimitError, brief
from ops_core.families.bands import band, diagonal, filled, stacked
from ops_core.families.matmul import transposed
from ops_core.kernels.kernel import scratch
from ops_core.kernels.lanes.basic import isnan, sqrt
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.linalg import panels, pivots, small_matrices
from ops_core.kernels.linalg.lapack import call_each
from ops_core.kernels.pool import thread_count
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
_ALWAYS_IN_LANES, _ROWS_A_LIVE_LANE, _LARGEST_STAGE = 16, 4, 600_000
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


def in_lanes(count: int, size: int, blocks: int = 1) -> tuple[int, int]:
    """The number of items of a kernel of `small_matrices`, and the cost of one."""
    return -(-count // LANES) * blocks, 4 * size * size * (size + 2 * LANES)


def _stage_for(x: Tensor) -> Spec | None:
    """A thread's scratch, if the matrices are small and many enough to take a lane each."""
    size, count = x.shape[-1], math.prod(x.shape[:-2])
    stage = Spec(x.dtype, (small_matrices.stage_size(size),))
    is_worth_it = size <= _ALWAYS_IN_LANES or count >= size // _ROWS_A_LIVE_LANE
    return stage if is_worth_it and stage.nbytes <= _LARGEST_STAGE else None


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
    stage = _stage_for(columns)

    def run(source: Array, factors: Array, swaps: Array) -> None:
        flags, swaps = np.zeros(count, bool), stacked(swaps, 1)
        if stage:
            arrays = (scratch(stage.size, stage.dtype), stacked(factors), swaps, flags)
            small_matrices.lu(*in_lanes(count, size), stacked(source), epsilon, *arrays)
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
            [detached(columns) if stage else copy(detached(columns))],
            specs,
            work=work,
            scratch_bytes=thread_count() * stage.nbytes if stage else 0,
            overwrites=(0,),
        )
    )


def lower_factor(a: Tensor) -> Tensor:
    """Cholesky's, of a matrix that is symmetric but for rounding."""
    check_size(*a.shape[-2:])
    stage = _stage_for(a)
    return _small_cholesky(a, stage) if stage else _large_cholesky(a)


def _small_cholesky(a: Tensor, stage: Spec) -> Tensor:
    size, batch = a.shape[-1], a.shape[:-2]

    def run(source: Array, out: Array) -> None:
        faults = np.zeros(batch, INT32)
        small_matrices.cholesky(
            *in_lanes(faults.size, size),
            *(stacked(source), _ROUNDING_ASYMMETRY, scratch(stage.size, stage.dtype)),
            *(stacked(out), faults.reshape(-1)),
        )
        _refuse_any(faults == small_matrices.ASYMMETRIC, _ASYMMETRIC)
        _refuse_any(faults == small_matrices.INDEFINITE, "not positive definite")

    room = thread_count() * stage.nbytes
    return compute(run, [a], a.spec, work=a.size * size, scratch_bytes=room, overwrites=(0,))


def _is_asymmetric(entry: Expr, opposite: Expr, row_root: Expr, column_root: Expr) -> Expr:
    return abs(entry - opposite) > _ROUNDING_ASYMMETRY * row_root * column_root


def _large_cholesky(a: Tensor) -> Tensor:
    size, batch = a.shape[-1], a.shape[:-2]

    def run(source: Array, is_asymmetric: Array, has_nan: Array, out: Array) -> None:
        _refuse_any(is_asymmetric, _ASYMMETRIC)
        out = filled(out, source)
        status = np.zeros(len(out), INT32)
        if _goes_by_panels(len(out), size):
            panels.cholesky(out, status)
        else:
            call_each("potrf", out.dtype, len(out), size**3, "U", size, out, size, status)
        _refuse_any((status.reshape(batch) != 0) & ~has_nan, "not positive definite")
        # LAPACK stops at a pivot that is NaN, where every other op would pass it on.
        for failed in np.flatnonzero(status):
            np.copyto(out[failed], np.nan, where=np.tri(size, dtype=bool))

    roots, opposite = apply(sqrt, diagonal(a)), transposed(a).dense()
    differs = apply(_is_asymmetric, a, opposite, roots[..., None], roots[..., None, :])
    verdicts = differs.any((-2, -1)), apply(isnan, a).any((-2, -1))
    operands = [band(a * 0.5 + opposite * 0.5, last=0), *verdicts]
    return compute(run, operands, a.spec, work=a.size * size, overwrites=(0,))
