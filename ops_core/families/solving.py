"""Square systems: LU and Cholesky factors, solutions, inverses and determinants.

Everything takes batches of float32 or float64 matrices.
"""

import numpy as np

from ops_core.dtypes import FLOAT64, Array, Spec
from ops_core.errors import InvalidCallError, brief
from ops_core.families.bands import band, diagonal, identity, stacked, with_diagonal
from ops_core.families.factoring import Factors, factorised, lower_factor
from ops_core.families.matmul import matmul, spread, transposed
from ops_core.families.substitution import substituted
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.linalg import pivots
from ops_core.kernels.linalg.small_matrices import Method
from ops_core.kernels.target import LANES
from ops_core.trace import (
    Tensor,
    broadcast_shape,
    compute,
    compute_many,
    detached,
    differentiable,
    where,
)


def _right_sides(a: Tensor, b: Tensor) -> Tensor:
    """`b` with the batch axes of both."""
    if b.ndim < 2 or b.shape[-2] != a.shape[-1]:
        raise InvalidCallError(
            f"The right side has shape {brief(b.shape)}, but must be a matrix with as many rows as "
            f"the left side, whose shape is {brief(a.shape)}."
        )
    return spread(b, broadcast_shape(a.shape[:-2], b.shape[:-2]))


def solve(a: Tensor, b: Tensor) -> Tensor:
    """The x for which `a @ x` is `b`."""
    return _solved(a, b, factorised(a), True)


def _solved(a: Tensor, b: Tensor, factors: Factors, of_transpose: bool) -> Tensor:
    b = _right_sides(a, b)
    found = substituted(Method(True, False, of_transpose), b, *factors)

    def pullback(grad: Tensor) -> list[Tensor]:
        b_grad = _solved(transposed(a), grad, factors, not of_transpose)
        return [matmul(-b_grad, transposed(x)), b_grad]

    x = differentiable(found, [spread(a, b.shape[:-2]), b], pullback)
    return x


def triangular_solve(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    """As `solve`, reading only one triangle of `a`."""
    b = _right_sides(a, b)
    if transposed(a).view.is_dense:
        found = substituted(Method(False, lower, False), b, transposed(a))
    else:
        found = substituted(Method(False, not lower, True), b, a)

    def pullback(grad: Tensor) -> list[Tensor]:
        b_grad = triangular_solve(transposed(a), grad, not lower)
        a_grad = matmul(-b_grad, transposed(x))
        return [band(a_grad, last=0) if lower else band(a_grad, first=0), b_grad]

    x = differentiable(found, [spread(a, b.shape[:-2]), b], pullback)
    return x


def right_solve(b: Tensor, a: Tensor, lower: bool) -> Tensor:
    """`b` times the inverse of the triangular `a`."""
    return transposed(triangular_solve(transposed(a), transposed(b), not lower))


def inverse(a: Tensor) -> Tensor:
    return _inverted(a, factorised(a))


def _inverted(a: Tensor, factors: Factors) -> Tensor:
    ones = identity(a.shape[-1], a.shape[-1], a.dtype).broadcast_to(a.shape)
    result = differentiable(
        substituted(Method(True, False, True), ones, *factors),
        [a],
        lambda grad: [matmul(matmul(transposed(result), -grad), transposed(result))],
    )
    return result


def _determinants(factors: Factors) -> list[Tensor]:
    """In float64: the determinants, and the logarithms of their sizes."""
    *batch, size = factors.swaps.shape

    def run(columns: Array, swaps: Array, values: Array, logarithms: Array) -> None:
        arrays = (stacked(columns), stacked(swaps, 1), values.reshape(-1), logarithms.reshape(-1))
        pivots.determinants(values.size, 200 + 40 * size, *arrays)

    specs = [Spec(FLOAT64, tuple(batch))] * 2
    return compute_many(run, [detached(x) for x in factors], specs, work=factors.swaps.size)


def _determinants_of(a: Tensor, as_logarithms: bool) -> Tensor:
    spec, size = Spec(a.dtype, a.shape[:-2]), a.shape[-1]
    if not 0 < size <= pivots.LARGEST_TINY:
        return _determinants(factorised(a, refuse_singular=False))[as_logarithms].astype(a.dtype)
    kernel = pivots.tiny_determinants(size, as_logarithms)
    loop = BoundKernel(kernel, -(-spec.size // LANES), 20 * size * LANES)
    return compute(loop, [a], spec, work=a.size * size, launches_only=True)


def determinant(a: Tensor) -> Tensor:
    def pullback(grad: Tensor) -> list[Tensor]:
        if not a.size:
            return [a]
        factors = factorised(a, refuse_singular=False)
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

    return differentiable(_determinants_of(a, as_logarithms=False), [a], pullback)


def log_abs_determinant(a: Tensor) -> Tensor:
    value = _determinants_of(a, as_logarithms=True)
    return differentiable(value, [a], lambda grad: [grad[..., None, None] * transposed(inverse(a))])


def lu(a: Tensor) -> tuple[Tensor, Tensor]:
    """L and U in one matrix, and for each of its rows the row of `a` that it came from."""
    size = a.shape[-1]
    factors = factorised(transposed(a))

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

    def pullback(grad: Tensor) -> list[Tensor]:
        inner = matmul(transposed(factor), band(grad, last=0))
        left = triangular_solve(transposed(factor), mirrored(inner) * 0.5, lower=False)
        return [right_solve(left, factor, lower=True)]

    factor = differentiable(lower_factor(a), [a], pullback)
    return factor


def mirrored(x: Tensor) -> Tensor:
    """The symmetric matrix that has the lower triangle of `x`."""
    return band(x, last=0) + transposed(band(x, last=-1))
