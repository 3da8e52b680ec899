"""LU and Cholesky factors of large matrices, a panel of columns at a time.

After each panel, the later ones are updated as separate items, so that threads share one matrix
and the work can be cancelled. The first of them goes on to factorise its own panel meanwhile.
"""

from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.kernel import Kernel, kernel, launch
from ops_core.kernels.lanes.basic import as_int32
from ops_core.kernels.linalg.lapack import (
    BY_COLUMNS,
    BY_ROWS,
    LEFT,
    LOWER,
    NON_UNIT,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    UNIT,
    routine,
)
from ops_core.kernels.runtime.signature import signature_of
from ops_core.kernels.simd import address, call_native, device, get, put, scalar_like, stack

_UPPER_LETTER = ord("U")


class _Routines(NamedTuple):
    factorise: int
    prepare: int  # swaps rows for LU, and updates the diagonal block for Cholesky
    trsm: int
    gemm: int


def lu(matrices: Array, swaps: Array) -> None:
    """In place, as `getrf` on each."""
    _by_panels(_lu_step, "getrf", "laswp", matrices, swaps)


def cholesky(matrices: Array, status: Array) -> None:
    """In place, on each lower triangle. `status` must be zero, and stays so for a definite one."""
    _by_panels(_cholesky_step, "potrf", "cblas_syrk", matrices, status)


def _by_panels(step: Kernel, factorise: str, prepare: str, matrices: Array, report: Array) -> None:
    count, size, _ = matrices.shape
    width = 32 if size < 400 else 64 if size < 1500 else 128
    names = factorise, prepare, "cblas_trsm", "cblas_gemm"
    known = _Routines(*(routine(name, matrices.dtype) for name in names)), matrices, report, width
    code, panels = step.code(signature_of((*known, 0, 0))), -(-size // width)
    turns = [(-1, 1), *((done, panels - 1 - done) for done in range(panels - 1))]
    # LU has a last turn, in which each panel takes the swaps of the later ones.
    for done, later in turns + [(panels - 1, panels - 1)] * (step is _lu_step):
        launch(code, count * later, size * width * width, (*known, done, later), forwards=True)


@device
def _swap_rows(
    laswp: int, at: int, columns: int, size: int, first: int, last: int, swaps: int
) -> None:
    ints = stack(5, as_int32(0))
    ints[0], ints[1], ints[2], ints[3], ints[4] = columns, size, first + 1, last, 1
    call_native(
        laswp, address(ints, 0), at, address(ints, 1), address(ints, 2), address(ints, 3), swaps,
        address(ints, 4),
    )  # fmt: skip


@kernel
def _lu_step(
    start: int,
    stop: int,
    blas: _Routines,
    a: Array,
    swaps: Array,
    width: int,
    done: int,
    later: int,
) -> None:
    size, ints, one = a.shape[1], stack(4, swaps), scalar_like(a, 1)
    for item in range(start, stop):
        origin, listed, top = item // later * size * size, item // later * size, done * width
        if top + width >= size:
            left = item % later * width
            own = address(a, origin + left * size)
            _swap_rows(blas.prepare, own, width, size, left + width, size, address(swaps, listed))
            continue
        left = (done + 1 + item % later) * width
        columns, own, panel = min(width, size - left), origin + left * size, origin + top * size
        if done >= 0:
            below, pivots = top + width, address(swaps, listed)
            _swap_rows(blas.prepare, address(a, own), columns, size, top, below, pivots)
            call_native(
                blas.trsm, BY_COLUMNS, LEFT, LOWER, PLAIN, UNIT, width, columns, one,
                address(a, panel + top), size, address(a, own + top), size,
            )  # fmt: skip
            call_native(
                blas.gemm, BY_COLUMNS, PLAIN, PLAIN, size - below, columns, width, -one,
                address(a, panel + below), size, address(a, own + top), size, one,
                address(a, own + below), size,
            )  # fmt: skip
        if item % later == 0:
            ints[0], ints[1], ints[2] = size - left, columns, size
            call_native(
                blas.factorise, address(ints, 0), address(ints, 1), address(a, own + left),
                address(ints, 2), address(swaps, listed + left), address(ints, 3),
            )  # fmt: skip
            for place in range(listed + left, listed + left + columns):
                put(swaps, place, get(swaps, place) + left)


@kernel
def _cholesky_step(
    start: int,
    stop: int,
    blas: _Routines,
    a: Array,
    status: Array,
    width: int,
    done: int,
    later: int,
) -> None:
    size, ints, one = a.shape[1], stack(4, status), scalar_like(a, 1)
    for item in range(start, stop):
        left = (done + 1 + item % later) * width
        columns, row = min(width, size - left), (item // later * size + left) * size
        rest, square = size - left - columns, address(a, row + left)
        below, beside = address(a, row + columns * size + left), address(a, row + done * width)
        if done >= 0:
            call_native(
                blas.prepare, BY_ROWS, LOWER, PLAIN, columns, width, -one, beside, size, one,
                square, size,
            )  # fmt: skip
            call_native(
                blas.gemm, BY_ROWS, PLAIN, TRANSPOSED, rest, columns, width, -one,
                beside + columns * size * a.itemsize, size, beside, size, one, below, size,
            )  # fmt: skip
        if item % later == 0:
            ints[0], ints[1], ints[2] = _UPPER_LETTER, columns, size
            call_native(
                blas.factorise, address(ints, 0), address(ints, 1), square, address(ints, 2),
                address(ints, 3), 1,
            )  # fmt: skip
            status[item // later] |= ints[3]
            call_native(
                blas.trsm, BY_ROWS, RIGHT, LOWER, TRANSPOSED, NON_UNIT, rest, columns, one, square,
                size, below, size,
            )  # fmt: skip
