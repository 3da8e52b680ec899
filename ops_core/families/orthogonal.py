"""The QR and singular value decompositions, mostly on LAPACK, for float32 and float64."""

import math

import numpy as np

from ops_core.dtypes import INT32, Array, Spec
from ops_core.errors import InvalidCallError
from ops_core.families.bands import band, filled, from_diagonal, identity, stacked
from ops_core.families.factoring import check_size
from ops_core.families.matmul import matmul, transposed
from ops_core.families.solving import mirrored, right_solve
from ops_core.kernels import pool
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.linalg import jacobi
from ops_core.kernels.linalg.lapack import Workspace, call_each
from ops_core.kernels.reduce.reducers import is_finite
from ops_core.kernels.target import LANES
from ops_core.trace import (
    Tensor,
    apply,
    compute,
    compute_many,
    concat,
    differentiable,
    differentiable_many,
    full,
    require,
    where,
)

_BLOCK = 64  # columns that LAPACK may work on at once, given the workspace
_LEAST_BLOCKED_WORK, _WIDEST_STRIP = 2**26, 128
_FEWEST_BY_JACOBI = 4096  # elements
_NOT_FINITE = "A matrix that holds NaN or infinity has no singular values."


def _leading_columns(grad: Tensor, count: int) -> Tensor:
    if grad.shape[-1] > count:
        require(
            grad[..., count:] == 0,
            "The columns that full_matrices adds are not unique and have no derivative, so their "
            "upstream gradient must be zero.",
        )
    return grad[..., :count]


def _basis(batch: list[int], rows: int, columns: int, like: Tensor) -> Tensor:
    return identity(rows, columns, like.dtype).broadcast_to((*batch, rows, columns))


def _reflect(matrices: Array, bases: Array, work: int, room: int) -> Array:
    """As `geqrf` and `orgqr`, on transposes. Gives the scales of the reflections."""
    (count, columns, rows), dtype = matrices.shape, matrices.dtype
    rank = min(rows, columns)
    scales, status = np.empty((count, rank), dtype), np.empty(count, INT32)
    rest = (rows, scales, Workspace(room), room, status)
    call_each("geqrf", dtype, count, work, rows, columns, matrices, *rest)
    bases[:, :rank] = matrices[:, :rank]
    call_each("orgqr", dtype, count, work, rows, bases.shape[1], rank, bases, *rest)
    return scales


def _reflect_in_blocks(matrices: Array, bases: Array, work: int, room: int) -> Array:
    """As `_reflect`. The blocks are kept, so that threads can make strips of one basis."""
    (count, columns, rows), width, dtype = matrices.shape, bases.shape[1], matrices.dtype
    rank = min(rows, columns)
    block, strip = min(rank, _BLOCK), min(-(-width // 4), _WIDEST_STRIP)
    blocks, status = np.empty((count, rank, block), dtype), np.empty(count, INT32)
    rest = (matrices, rows, blocks, block, Workspace(room), status)
    call_each("geqrt", dtype, count, work, rows, columns, block, *rest)
    lefts = np.arange(0, width, strip, dtype=INT32)
    widths, status = np.minimum(strip, width - lefts), np.empty_like(lefts)
    reflections = np.clip(lefts + widths, block, rank)  # the later ones meet only zeros
    for matrix, own_blocks, basis in zip(matrices, blocks, bases, strict=True):
        basis.fill(0)
        np.fill_diagonal(basis, 1)
        call_each(
            *("gemqrt", dtype, len(lefts), work // len(lefts), "L", "N", rows, widths, reflections),
            *(block, matrix[None], rows, own_blocks[None], block, basis[::strip], rows),
            *(Workspace(room), status),
        )
    return blocks[:, np.arange(rank), np.arange(rank) % block]


def qr(a: Tensor, full_matrices: bool) -> list[Tensor]:
    *batch, rows, columns = a.shape
    rank = min(rows, columns)
    width = rows if full_matrices else rank
    if not a.size:
        return [_basis(batch, rows, width, a), full((*batch, width, columns), 0, a.dtype)]
    check_size(rows, max(width, columns))
    count, work = math.prod(batch), 4 * rows * max(width, columns) * rank
    is_large = rank >= _BLOCK // 2 and work >= _LEAST_BLOCKED_WORK
    room = _BLOCK * max(columns, _WIDEST_STRIP * is_large) + width

    def run(source: Array, reflectors: Array, basis: Array, signs: Array) -> None:
        was_positive = np.diagonal(stacked(source), axis1=1, axis2=2) > 0
        reflectors, basis = filled(reflectors, source), stacked(basis)
        scales = (_reflect_in_blocks if is_large else _reflect)(reflectors, basis, work, room)
        flips = was_positive != (np.diagonal(reflectors, axis1=1, axis2=2) > 0)
        if rank == rows:
            # The last column has no reflection of its own, so det Q decides its sign.
            turns = flips[:, :-1].sum(1) + np.count_nonzero(scales, axis=1)
            flips[:, -1] = (turns + rows - 1) % 2
        signs.fill(1)
        stacked(signs, 1)[:, :rank] = np.where(flips, -1, 1)

    def pullback(q_grad: Tensor, r_grad: Tensor) -> list[Tensor]:
        q_grad, r_grad = _leading_columns(q_grad, rank), r_grad[..., :rank, :]
        thin, square = q[..., :rank], r[..., :rank, :rank]
        if columns == rank:
            return [_tall_qr_gradient(thin, square, q_grad, r_grad)]
        q_grad += matmul(a[..., rank:], transposed(r_grad[..., rank:]))
        left = _tall_qr_gradient(thin, square, q_grad, r_grad[..., :rank])
        return [concat([left, matmul(thin, r_grad[..., rank:])], -1)]

    shapes = [(columns, rows), (width, rows), (width,)]
    reflectors, basis, signs = compute_many(
        run,
        [transposed(a)],
        [Spec(a.dtype, (*batch, *shape)) for shape in shapes],
        work=count * work,
        scratch_bytes=8 * (room * pool.thread_count() + (3 + _BLOCK * is_large) * count * rank),
        overwrites=(0,),
    )
    upper = band(transposed(reflectors)[..., :width, :] * signs[..., None], first=0)
    q, r = differentiable_many([transposed(basis) * signs[..., None, :], upper], [a], pullback)
    return [q, r]


def _tall_qr_gradient(q: Tensor, r: Tensor, q_grad: Tensor, r_grad: Tensor) -> Tensor:
    inner = matmul(r, transposed(band(r_grad, first=0))) - matmul(transposed(q_grad), q)
    return right_solve(q_grad + matmul(q, mirrored(inner)), transposed(r), lower=True)


def singular_values(a: Tensor) -> Tensor:
    def pullback(grad: Tensor) -> list[Tensor]:
        _, u, v = svd(a, full_matrices=False)
        return [matmul(u * grad[..., None, :], transposed(v))]

    is_tiny = min(a.shape[-2:]) > 1 and max(a.shape[-2:]) <= jacobi.LONGEST_SIDE
    is_worth_a_kernel = is_tiny and a.size >= _FEWEST_BY_JACOBI
    values = _by_jacobi(a) if is_worth_a_kernel else _decomposed(a, "N", 0, 0)[0]
    return differentiable(values, [a], pullback)


def _by_jacobi(a: Tensor) -> Tensor:
    """LAPACK's own overhead would outweigh the work on such matrices."""
    require(apply(is_finite, a), _NOT_FINITE)
    a = transposed(a) if a.shape[-2] > a.shape[-1] else a
    *batch, rank, length = a.shape
    count, work = math.prod(batch), 64 * rank * rank * length
    run = BoundKernel(jacobi.tiny_singular_values(rank, length), -(-count // LANES), LANES * work)
    values = compute(run, [a], Spec(a.dtype, (rank, count)), work=count * work, launches_only=True)
    return transposed(values).reshape((*batch, rank))


def svd(a: Tensor, full_matrices: bool) -> list[Tensor]:
    """s, u and v, for which `a` is `u @ diag(s) @ v.T`."""
    rows, columns = a.shape[-2:]
    rank = min(rows, columns)

    def pullback(s_grad: Tensor, u_grad: Tensor, v_grad: Tensor) -> list[Tensor]:
        u_grad, v_grad = _leading_columns(u_grad, rank), _leading_columns(v_grad, rank)
        return [_svd_gradient(s, u[..., :rank], v[..., :rank], s_grad, u_grad, v_grad)]

    mode = ("A", rows, columns) if full_matrices else ("S", rank, rank)
    s, u, v = differentiable_many(_decomposed(a, *mode), [a], pullback)
    return [s, u, v]


def _decomposed(a: Tensor, job: str, u_width: int, v_width: int) -> list[Tensor]:
    *batch, rows, columns = a.shape
    rank, count = min(rows, columns), math.prod(batch)
    if not a.size:
        bases = [_basis(batch, rows, u_width, a), _basis(batch, columns, v_width, a)]
        return [full((*batch, rank), 0, a.dtype), *bases]
    check_size(max(rows, v_width), max(columns, u_width))
    room = 4 * rank * rank * (job != "N") + (2 * _BLOCK + 10) * rank + rows + columns
    work = 8 * rank * max(rows, v_width) * max(columns, u_width) + 4000 * rank

    def run(source: Array, spent: Array, s: Array, u: Array, v_rows: Array) -> None:
        if not np.isfinite(source).all():
            raise InvalidCallError(_NOT_FINITE)
        status = np.zeros(count, INT32)
        # LAPACK decomposes the transpose, so its two bases change places.
        call_each(
            *("gesdd", a.dtype, count, work, job, columns, rows, filled(spent, source), columns),
            *(stacked(s, 1), stacked(v_rows), columns, stacked(u), max(u_width, 1)),
            *(Workspace(room), room, Workspace(8 * rank), status),
        )
        if status.any():
            raise InvalidCallError("The singular value decomposition did not converge.")

    shapes = [(rows, columns), (rank,), (rows, u_width), (v_width, columns)]
    _, s, u, v_rows = compute_many(
        run,
        [a],
        [Spec(a.dtype, (*batch, *shape)) for shape in shapes],
        work=count * work,
        scratch_bytes=8 * (room + 8 * rank) * pool.thread_count() + a.size,
        overwrites=(0,),
    )
    return [s, u, transposed(v_rows)]


def _ratio(top: Tensor, bottom: Tensor) -> Tensor:
    """0/0 is 0, so that equal or zero singular values matter only to what depends on them."""
    return top / where((top == 0) & (bottom == 0), 1, bottom)


def _svd_gradient(
    s: Tensor, u: Tensor, v: Tensor, s_grad: Tensor, u_grad: Tensor, v_grad: Tensor
) -> Tensor:
    rank = s.shape[-1]
    across, down = s[..., None, :], s[..., None]
    along_u, along_v = matmul(transposed(u), u_grad), matmul(transposed(v), v_grad)
    u_turn, v_turn = along_u - transposed(along_u), along_v - transposed(along_v)
    turns = _ratio(u_turn + v_turn, across - down) + _ratio(u_turn - v_turn, across + down)
    left = matmul(u, turns * 0.5 + from_diagonal(s_grad, rank, rank))
    if u.shape[-2] > rank:
        left += _ratio(u_grad - matmul(u, along_u), across)
    grad = matmul(left, transposed(v))
    if v.shape[-2] > rank:
        grad += matmul(u, transposed(_ratio(v_grad - matmul(v, along_v), across)))
    return grad
