"""Factorisations, and the solutions, inverses and determinants that come from them."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from ops_core.declare import Args, BArg, DArg, Example, IArg, Output, Real, Sample, op
from ops_core.declare.values import DTypeName
from ops_core.dtypes import INT32, INT64, DType
from ops_core.families import orthogonal, solving
from ops_core.families.bands import diagonal, matrix_extents
from ops_core.families.matmul import transposed
from ops_core.kernels.lanes.exponential import log
from ops_core.trace import Tensor, apply

_REGULAR = np.array([[[1, 4, -1], [5, 1, 0.5], [-1, 2, 6]], [[3, 0.5, 1], [1, -1, 4], [2, 5, 1]]])
_DEFINITE = _REGULAR @ _REGULAR.transpose(0, 2, 1)
_FOR_LAPACK = np.kron(np.eye(6), _DEFINITE[0]) / 20
_REGULAR_SAMPLES = [Sample([_REGULAR]), Sample([_FOR_LAPACK])]
_DEFINITE_SAMPLES = [Sample([_DEFINITE]), Sample([_FOR_LAPACK])]


@op(
    java="MatrixInverse",
    tensorflow=["MatrixInverse", "BatchMatrixInverse"],
    in_place=True,
    widen=True,
    examples=[Example([[[2, 0], [4, 8]]], [[[0.5, 0], [-0.25, 0.125]]])],
    samples=_REGULAR_SAMPLES,
)
def matrix_inverse(x: Real) -> Tensor:
    """The inverse of each square matrix.

    A matrix is refused as singular if a pivot is zero or lost in rounding. ND4J also refuses every
    matrix whose determinant is under 1e-6 in size.
    """
    matrix_extents(x, square=True)
    return solving.inverse(x)


class SolveArgs(Args):
    adjoint: Annotated[bool, BArg(0)] = Field(False, description="Solve with the transpose of a.")


@op(
    java="LinearSolve",
    tensorflow="MatrixSolve",
    widen=True,
    examples=[Example([[[2, 0], [4, 8]], [[2], [20]]], [[[1], [2]]])],
    samples=[Sample([_REGULAR, (2, 3, 4)]), Sample([_REGULAR, (3, 1)], adjoint=True)],
)
def solve(a: Real, b: Real, args: SolveArgs) -> Tensor:
    """The matrix x for which a x = b.

    Batch axes broadcast. A singular matrix is refused, as in `matrix_inverse`.
    """
    matrix_extents(a, "a", square=True)
    return solving.solve(transposed(a) if args.adjoint else a, b)


class TriangularArgs(Args):
    lower: Annotated[bool, BArg(0)] = Field(True, description="Read the lower triangle of a.")
    adjoint: Annotated[bool, BArg(1)] = Field(
        False, description="Solve with the transpose of that triangle."
    )


@op(
    java="TriangularSolve",
    tensorflow="MatrixTriangularSolve",
    widen=True,
    examples=[Example([[[2, 9], [4, 8]], [[2], [20]]], [[[1], [2]]])],
    samples=[Sample([_DEFINITE, (2, 3, 4)]), Sample([_DEFINITE, (3, 2)], adjoint=True)],
)
def triangular_solve(a: Real, b: Real, args: TriangularArgs) -> Tensor:
    """The matrix x for which a x = b, reading one triangle of a.

    Batch axes broadcast. A zero on the diagonal is refused, where ND4J divides by it.
    """
    matrix_extents(a, "a", square=True)
    left = transposed(a) if args.adjoint else a
    return solving.triangular_solve(left, b, lower=args.lower != args.adjoint)


@op(
    java="MatrixDeterminant",
    onnx="Det",
    tensorflow=["MatrixDeterminant", "BatchMatrixDeterminant"],
    widen=True,
    examples=[Example([[[1, 2], [4, 3]]], [-5])],
    samples=_REGULAR_SAMPLES,
)
def matrix_determinant(x: Real) -> Tensor:
    """The determinant of each square matrix.

    The gradient is the matrix of cofactors, for singular matrices too.
    """
    matrix_extents(x, square=True)
    return solving.determinant(x)


@op(
    java="LogMatrixDeterminant",
    tensorflow="LogMatrixDeterminant",
    widen=True,
    examples=[Example([[[1, 2], [4, 3]]], [1.6094379])],
    samples=_REGULAR_SAMPLES,
)
def log_matrix_determinant(x: Real) -> Tensor:
    """The logarithm of the absolute determinant of each square matrix.

    A determinant of zero gives minus infinity, where ND4J gives 0, and its gradient is refused.
    """
    matrix_extents(x, square=True)
    return solving.log_abs_determinant(x)


@op(
    java="Cholesky",
    tensorflow="Cholesky",
    in_place=True,
    widen=True,
    examples=[Example([[[4, 2], [2, 10]]], [[[2, 0], [1, 3]]])],
    samples=_DEFINITE_SAMPLES,
)
def cholesky(x: Real) -> Tensor:
    """The lower triangular L with L Lᵀ = x, for each symmetric positive definite matrix.

    Any other matrix is refused. Mirrored entries that differ by under a thousandth of the
    geometric mean of their diagonal entries are averaged, where ND4J wants them equal.
    """
    matrix_extents(x, square=True)
    return solving.cholesky(x)


@op(
    java="Logdet",
    widen=True,
    examples=[Example([[[4, 2], [2, 10]]], [3.5835189])],
    samples=_DEFINITE_SAMPLES,
)
def logdet(x: Real) -> Tensor:
    """The logarithm of the determinant of each symmetric positive definite matrix.

    Any other matrix is refused, as in `cholesky`.
    """
    matrix_extents(x, square=True)
    return apply(log, diagonal(solving.cholesky(x))).sum(-1) * 2


def _index_dtype(dtype: DType) -> DType:
    if dtype not in (INT32, INT64):
        raise ValueError("it must be int32 or int64")
    return dtype


class LuArgs(Args):
    index_dtype: Annotated[DTypeName, AfterValidator(_index_dtype), IArg(0), DArg(0)] = Field(
        INT32, description="The permutation's dtype, int32 or int64."
    )


@op(
    java="Lu",
    tensorflow="Lu",
    outputs=["lu", Output("permutation", lambda known: known.args.index_dtype)],
    widen=True,
    examples=[Example([[[1, 2], [4, 4]]], [[[4, 4], [0.25, 1]], [1, 0]])],
    samples=_REGULAR_SAMPLES,
)
def lu(x: Real, args: LuArgs) -> tuple[Tensor, Tensor]:
    """The LU factors of each square matrix, with partial pivoting.

    `lu` holds U, and below it L without its diagonal of ones. Row i of L U is row `permutation[i]`
    of x. A singular matrix is refused, as in `matrix_inverse`.
    """
    matrix_extents(x, square=True)
    return solving.lu(x)


class QrArgs(Args):
    full_matrices: Annotated[bool, BArg(0)] = Field(False, description="Make q square.")


@op(
    java="Qr",
    tensorflow="Qr",
    outputs=["q", "r"],
    widen=True,
    examples=[Example([[[3], [4]]], [[[0.6], [0.8]], [[5]]])],
    samples=[Sample([_REGULAR]), Sample([_REGULAR[..., :2]]), Sample([_REGULAR[:, :2]])],
)
def qr(x: Real, args: QrArgs) -> list[Tensor]:
    """For each matrix, q with orthonormal columns and an upper triangular r, whose product is x.

    As in ND4J, r[k, k] is positive where x[k, k] is, and otherwise negative; but in the last row
    of x, its sign makes det q that of one reflection for each row above. The gradient needs the
    leading columns of x to be independent. A cancelled call stops only between matrices.
    """
    matrix_extents(x)
    return orthogonal.qr(x, args.full_matrices)


class SvdArgs(Args):
    full_matrices: Annotated[bool, BArg(0), IArg(0)] = Field(
        False, description="Make u and v square."
    )
    compute_uv: Annotated[bool, BArg(1), IArg(1)] = Field(
        True, description="Give u and v as well as s."
    )
    ignored = (IArg(2),)


@op(
    java="Svd",
    tensorflow="Svd",
    outputs=["s", *(Output(name, count=lambda known: known.args.compute_uv) for name in "uv")],
    widen=True,
    examples=[Example([[[0, 2], [3, 0]]], [[3, 2]], compute_uv=False)],
    samples=[
        Sample([_REGULAR], compute_uv=False),
        Sample([_REGULAR[..., :2]]),
        Sample([_REGULAR[:, :2]]),
    ],
)
def svd(x: Real, args: SvdArgs) -> list[Tensor]:
    """The singular values s of each matrix, largest first, and u and v with x = u diag(s) vᵀ.

    The signs of the columns of u and v are LAPACK's, and may differ from ND4J's. A matrix that
    holds NaN or infinity is refused. The gradient through u and v needs distinct singular values.
    A cancelled call stops only between matrices.
    """
    matrix_extents(x)
    if args.compute_uv:
        return orthogonal.svd(x, args.full_matrices)
    return [orthogonal.singular_values(x)]
