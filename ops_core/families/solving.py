"""Square systems: LU and Cholesky factors, solutions, inverses and determinants.

Everything takes batches of float32 or float64 matrices.
"""

import math
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT64, INT32, Array, Spec
from ops_core.errors import InvalidCallError, LimitError, brief
from ops_core.families.bands import band, diagonal, filled, identity, stacked, with_diagonal
from ops_core.families.matmul import matmul, spread, transposed
from ops_core.kernels import pivots, small_matrices
from ops_core.kernels.lanes.basic import sqrt
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.lapack import call_each
from ops_core.kernels.target import LANES
from ops_core.trace import (
    Tensor,
    apply,
    broadcast_shape,
    compute,
    compute_many,
    detached,
    differentiable,
    require,
    where,
)

# LAPACK counts in int32, and some workspaces are several times the matrix.
_MOST_ELEMENTS = 2**28
_RIGHT_SIDES_A_CALL = 128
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


def _in_lanes(count: int, size: int, side_count: int) -> tuple[int, int]:
    """The number of items of a kernel of `small_matrices`, and the cost of one."""
    blocks = -(-side_count // small_matrices.LARGEST)
    return -(-count // LANES) * blocks, 8 * size * size * (size + LANES)


class _Factors(NamedTuple):
    columns: Tensor  # L and U in one matrix, transposed
    swaps: Tensor


def _factorised(columns: Tensor, refuse_singular: bool = True) -> _Factors:
    """The LU factors of the transpose of `columns`."""
    size, batch = columns.shape[-1], columns.shape[:-2]
    count, epsilon = math.prod(batch), float(np.finfo(columns.dtype).eps)
    check_size(size, size)

    def run(source: Array, factors: Array, swaps: Array) -> None:
        flags, swaps = np.zeros(count, bool), stacked(swaps, 1)
        if size <= small_matrices.LARGEST:
            arrays = (stacked(factors), swaps, flags)
            small_matrices.lu(*_in_lanes(count, size, size), stacked(source), epsilon, *arrays)
        else:
            factors, status = filled(factors, source), np.empty(count, INT32)
            arguments = (size, size, factors, size, swaps, status)
            call_each("getrf", factors.dtype, count, size**3, *arguments)
            if refuse_singular:
                pivots.find_singular(count, 8 * size * size, factors, epsilon, flags)
        if refuse_singular:
            _refuse_any(flags.reshape(batch), "singular, to the precision of its dtype")

    specs = [columns.spec, Spec(INT32, columns.shape[:-1])]
    work = columns.size * size
    return _Factors(*compute_many(run, [detached(columns)], specs, work=work, overwrites=(0,)))


def _solve_rows(routine: str, modes: str, operands: list[Tensor], sides: Tensor) -> Tensor:
    """`getrs` or `trtrs` for each row of `sides`, a few at a time, so that threads can share."""
    *batch, side_count, size = sides.shape
    count = math.prod(batch)
    check_size(size, size)
    width = _RIGHT_SIDES_A_CALL

    def solve_block(known: list[Array], block: Array) -> None:
        calls, height = block.shape[:2]
        status = np.empty(calls, INT32)
        arguments = (*modes, size, height, known[0], size, *known[1:], block, size, status)
        call_each(routine, block.dtype, calls, size * size * height, *arguments)

    def run(source: Array, matrices: Array, *rest: Array) -> None:
        known = [stacked(matrices), *(stacked(swaps, 1) for swaps in rest[:-1])]
        out = filled(rest[-1], source)
        if count * width >= side_count or side_count <= width:
            for first in range(0, side_count, width):
                solve_block(known, out[:, first : first + width])
            return
        whole = side_count // width * width
        for item in range(count):
            own = [array[item : item + 1] for array in known]
            solve_block(own, out[item, :whole].reshape(-1, width, size))
        if whole < side_count:
            solve_block(known, out[:, whole:])

    method = small_matrices.Method(routine == "getrs", "L" in modes, "T" in modes)

    def run_in_lanes(source: Array, matrices: Array, *rest: Array) -> None:
        swaps = rest[0].reshape(-1) if method.is_lu else np.empty(0, INT32)
        arrays = (stacked(matrices), swaps, stacked(source), stacked(rest[-1]))
        small_matrices.solve(*_in_lanes(count, size, side_count), method, *arrays)

    fills_lanes = count >= LANES // 2 or side_count <= small_matrices.LARGEST
    chosen = run_in_lanes if size <= small_matrices.LARGEST and fills_lanes else run
    tensors = [detached(x) for x in (sides, *operands)]
    return compute(chosen, tensors, sides.spec, work=sides.size * size, overwrites=(0,))


def _system(a: Tensor, b: Tensor) -> tuple[tuple[int, ...], Tensor]:
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise InvalidCallError(
            f"The right side has shape {brief(b.shape)}, but must be a matrix with as many rows as "
            f"the left side, whose shape is {brief(a.shape)}."
        )
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    return batch, spread(b, batch)


def solve(a: Tensor, b: Tensor) -> Tensor:
    """The x for which `a @ x` is `b`."""
    return _solved(a, b, _factorised(a), True)


def _solved(a: Tensor, b: Tensor, factors: _Factors, of_transpose: bool) -> Tensor:
    batch, b = _system(a, b)
    a = spread(a, batch)
    known = [spread(factors.columns, batch), spread(factors.swaps, batch, 1)]
    rows = _solve_rows("getrs", "T" if of_transpose else "N", known, transposed(b))

    def pullback(grad: Tensor) -> list[Tensor]:
        b_grad = _solved(transposed(a), grad, factors, not of_transpose)
        return [matmul(-b_grad, transposed(x)), b_grad]

    x = differentiable(transposed(rows), [a, b], pullback)
    return x


def triangular_solve(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """As `solve`, reading only one triangle of `a`."""
    batch, b = _system(a, b)
    require(diagonal(a) != 0, "The triangular matrix is singular: its diagonal holds a zero.")
    a = spread(a, batch)
    if transposed(a).view.is_dense:
        rows = _solve_rows("trtrs", "LNN" if lower else "UNN", [transposed(a)], transposed(b))
    else:
        rows = _solve_rows("trtrs", "UTN" if lower else "LTN", [a], transposed(b))

    def pullback(grad: Tensor) -> list[Tensor]:
        b_grad = triangular_solve(transposed(a), grad, not lower)
        a_grad = matmul(-b_grad, transposed(x))
        return [band(a_grad, last=0) if lower else band(a_grad, first=0), b_grad]

    x = differentiable(transposed(rows), [a, b], pullback)
    return x


def right_solve(b: Tensor, a: Tensor, lower: bool) -> Tensor:
    """`b` times the inverse of the triangular `a`."""
    return transposed(triangular_solve(transposed(a), transposed(b), not lower))


def inverse(a: Tensor) -> Tensor:
    return _inverted(a, _factorised(a))


def _inverted(a: Tensor, factors: _Factors) -> Tensor:
    ones = identity(a.shape[-1], a.shape[-1], a.dtype).broadcast_to(a.shape)
    result = differentiable(
        _solve_rows("getrs", "N", list(factors), ones),
        [a],
        lambda grad: [matmul(matmul(transposed(result), -grad), transposed(result))],
    )
    return result


def _determinants(factors: _Factors) -> list[Tensor]:
    """In float64: the determinants, and the logarithms of their sizes."""
    *batch, size = factors.swaps.shape

    def run(columns: Array, swaps: Array, values: Array, logarithms: Array) -> None:
        arrays = (stacked(columns), stacked(swaps, 1), values.reshape(-1), logarithms.reshape(-1))
        pivots.determinants(values.size, 200 + 40 * size, *arrays)

    specs = [Spec(FLOAT64, tuple(batch))] * 2
    return compute_many(run, [detached(x) for x in factors], specs, work=factors.swaps.size)


def determinant(a: Tensor) -> Tensor:
    factors = _factorised(a, refuse_singular=False)

    def pullback(grad: Tensor) -> list[Tensor]:
        if not a.size:
            return [a]
        # The cofactors are continuous, so a tiny pivot in place of a zero one gives them too.
        found = diagonal(factors.columns)
        largest = abs(found).max(-1, keep_dims=True)
        tiny = where(largest > 0, largest, 1) * float(np.finfo(a.dtype).eps) ** 2
        regular = factors._replace(
            columns=with_diagonal(factors.columns, where(found == 0, tiny, found))
        )
        value = differentiable(_determinants(regular)[0], [a], pullback)
        scale = (grad.astype(FLOAT64) * value)[..., None, None]
        return [scale * transposed(_inverted(a, regular))]

    return differentiable(_determinants(factors)[0].astype(a.dtype), [a], pullback)


def log_abs_determinant(a: Tensor) -> Tensor:
    value = _determinants(_factorised(a, refuse_singular=False))[1].astype(a.dtype)
    return differentiable(value, [a], lambda grad: [grad[..., None, None] * transposed(inverse(a))])


def lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """L and U in one matrix, and for each of its rows the row of `a` that it came from."""
    size = a.shape[-1]
    factors = _factorised(transposed(a))

    def run(swaps: Array, orders: Array) -> None:
        pivots.row_orders(swaps.size // size, 20 * size, stacked(swaps, 1), stacked(orders, 1))

    def pullback(grad: Tensor) -> list[Tensor]:
        lower, upper = band(packed, last=-1) + identity(size, size, a.dtype), band(packed, first=0)
        inner = band(matmul(transposed(lower), band(grad, last=-1)), last=-1)
        inner += band(matmul(band(grad, first=0), transposed(upper)), first=0)
        # With A = P L U, the factor P L^-T in front is A^-T U^T.
        middle = matmul(transposed(upper), right_solve(inner, transposed(upper), lower=True))
        return [_solved(transposed(a), middle, factors, True)]

    packed = differentiable(transposed(factors.columns), [a], pullback)
    return packed, compute(run, [factors.swaps], factors.swaps.spec, work=factors.swaps.size)


def cholesky(a: Tensor) -> Tensor:
    """The lower factor of a matrix that is symmetric but for rounding."""
    check_size(*a.shape[-2:])

    def pullback(grad: Tensor) -> list[Tensor]:
        inner = matmul(transposed(factor), band(grad, last=0))
        left = triangular_solve(transposed(factor), mirrored(inner) * 0.5, lower=False)
        return [right_solve(left, factor, lower=True)]

    factorise = _small_cholesky if a.shape[-1] <= small_matrices.LARGEST else _large_cholesky
    factor = differentiable(factorise(a), [a], pullback)
    return factor


def mirrored(x: Tensor) -> Tensor:
    """The symmetric matrix that has the lower triangle of `x`."""
    return band(x, last=0) + transposed(band(x, last=-1))


def _small_cholesky(a: Tensor) -> Tensor:
    size, batch = a.shape[-1], a.shape[:-2]

    def run(source: Array, out: Array) -> None:
        faults = np.zeros(batch, INT32)
        arguments = (stacked(source), _ROUNDING_ASYMMETRY, stacked(out), faults.reshape(-1))
        small_matrices.cholesky(*_in_lanes(faults.size, size, size), *arguments)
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
        call_each("potrf", out.dtype, len(out), size**3, "U", size, out, size, status)
        _refuse_any(status.reshape(batch) != 0, "not positive definite")

    roots, opposite = apply(sqrt, diagonal(a)), transposed(a).dense()
    differs = apply(_is_asymmetric, a, opposite, roots[..., None], roots[..., None, :])
    operands = [band(a * 0.5 + opposite * 0.5, last=0), differs.any((-2, -1))]
    return compute(run, operands, a.spec, work=a.size * size, overwrites=(0,))
