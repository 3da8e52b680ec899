"""Diagonals, triangles and bands, and the cross product."""

import math
from typing import Annotated, Any

from pydantic import Field

from ops_core.declare import (
    Anything,
    Args,
    DArg,
    Example,
    IArg,
    Index,
    Number,
    Output,
    Sample,
    TArg,
    backward,
    op,
)
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Count, Counts, DTypeName, Int
from ops_core.dtypes import FLOAT32
from ops_core.errors import InvalidCallError, brief
from ops_core.families import bands, contraction
from ops_core.families.bands import matrix_extents
from ops_core.trace import Tensor

_SQUARE = [[1, 2], [3, 4]]
_WIDE = [Sample([(2, 3, 5)])]
_AS_ASKED = [Output("output", lambda known: known.args.dtype)]
_ND4J_ORDERS = (-ord("c"), -ord("f"))


def _refuse_scalar(x: Tensor) -> None:
    if not x.ndim:
        raise InvalidCallError("The input x is a scalar, but must have at least one axis.")


@op(
    java="Diag",
    synonyms="MatrixDiag",
    tensorflow="Diag",
    examples=[Example([[1, 2]], [[[1, 0], [0, 2]]])],
    samples=[Sample([(2, 3)])],
)
def diag(x: Anything) -> Tensor:
    """A tensor with the shape of x twice over, x on its diagonal, and zeros elsewhere.

    As in ND4J, a scalar and the shapes [1, n] and [n, 1] count as vectors, and give a matrix.
    """
    matrix = bands.from_diagonal(x.reshape((x.size,)), x.size, x.size)
    return matrix if x.ndim < 2 or (x.ndim == 2 and 1 in x.shape) else matrix.reshape(x.shape * 2)


@op(
    java="DiagPart",
    tensorflow="DiagPart",
    examples=[Example([_SQUARE], [[1, 4]])],
    samples=[Sample([(2, 3, 2, 3)])],
)
def diag_part(x: Anything) -> Tensor:
    """The diagonal of a tensor whose shape is another shape twice over."""
    half = x.shape[: x.ndim // 2]
    if not half or x.shape != half * 2:
        raise InvalidCallError(
            f"The input x has shape {brief(x.shape)}, but must have two equal halves, such as "
            "[2, 3, 2, 3]."
        )
    return bands.diagonal(x.reshape((math.prod(half),) * 2)).reshape(half)


@op(
    java="MatrixDiag",
    tensorflow="MatrixDiag",
    examples=[Example([[[1, 2]]], [[[[1, 0], [0, 2]]]])],
    samples=_WIDE,
)
def matrix_diag(x: Anything) -> Tensor:
    """For each vector along the last axis, the diagonal matrix that holds it."""
    _refuse_scalar(x)
    return bands.from_diagonal(x, x.shape[-1], x.shape[-1])


@op(
    java="MatrixDiagPart",
    tensorflow="MatrixDiagPart",
    examples=[Example([[_SQUARE]], [[[1, 4]]])],
    samples=_WIDE,
)
def matrix_diag_part(x: Anything) -> Tensor:
    """The main diagonal of each matrix."""
    matrix_extents(x)
    return bands.diagonal(x)


@op(
    java="MatrixSetDiag",
    tensorflow=["MatrixSetDiag", "BatchMatrixSetDiag"],
    examples=[Example([_SQUARE, [8, 9]], [[[8, 2], [3, 9]]])],
    samples=[Sample([(2, 5, 3), (2, 3)])],
)
def matrix_set_diag(x: Anything, diagonal: Anything) -> Tensor:
    """Each matrix with its main diagonal replaced."""
    wanted = (*x.shape[:-2], min(matrix_extents(x)))
    if diagonal.shape != wanted:
        raise InvalidCallError(
            f"The diagonal has shape {brief(diagonal.shape)}, but x of shape {brief(x.shape)} "
            f"needs {brief(wanted)}."
        )
    return bands.with_diagonal(x, diagonal)


@op(java="Trace", examples=[Example([_SQUARE], [5])], samples=_WIDE)
def trace(x: Number) -> Tensor:
    """The sum of the main diagonal of each matrix."""
    matrix_extents(x)
    return bands.diagonal(x).sum(-1)


class BandArgs(Args):
    lower: Annotated[Int | None, IArg(0)] = Field(
        None, description="How many diagonals to keep below the main one; negative keeps all."
    )
    upper: Annotated[Int | None, IArg(1)] = Field(
        None, description="How many diagonals to keep above the main one; negative keeps all."
    )


def _band_width(name: str, given: Tensor | None, argument: int | None) -> int:
    if given is not None and given.size == 1:
        return given.ints()[0]
    if given is not None or argument is None:
        raise InvalidCallError(
            f"matrix_band_part needs {name} as one integer, in an argument or an input."
        )
    return argument


@op(
    java="MatrixBandPart",
    synonyms="band_part",
    tensorflow="MatrixBandPart",
    in_place=True,
    examples=[Example([_SQUARE], [[[1, 0], [3, 4]]], lower=-1, upper=0)],
    samples=[Sample([(2, 4, 5)], lower=1, upper=2)],
)
def matrix_band_part(
    x: Anything, lower: Index | None, upper: Index | None, args: BandArgs
) -> Tensor:
    """Each matrix with zeros outside a band around its main diagonal.

    The widths come as arguments or as scalar inputs, which win. A band wider than the matrix keeps
    all of it, where ND4J refuses.
    """
    matrix_extents(x)
    below, above = _band_width("lower", lower, args.lower), _band_width("upper", upper, args.upper)
    return bands.band(x, None if below < 0 else -below, None if above < 0 else above)


class TriuArgs(Args):
    diagonal: Annotated[Int, IArg(0)] = Field(
        0, description="The lowest diagonal to keep, counted upwards from the main one."
    )


@op(java="Triu", examples=[Example([_SQUARE], [[[1, 2], [0, 4]]])], samples=_WIDE)
def triu(x: Anything, args: TriuArgs) -> Tensor:
    """The upper triangle of each matrix, with zeros below.

    A vector stands for a square matrix with it in every row.
    """
    _refuse_scalar(x)
    return bands.band(x.broadcast_to(x.shape * 2) if x.ndim == 1 else x, first=args.diagonal)


backward(
    triu,
    "A vector's gradient is a vector, where ND4J gives a matrix, and zeros in x do not block it.",
    java="TriuBp",
    examples=[Example([_SQUARE, [[5, 6], [7, 8]]], [[[5, 6], [0, 8]]])],
)


class TriArgs(Args):
    rows: Annotated[Count, IArg(0)] = Field(description="The number of rows.")
    columns: Annotated[Count | None, IArg(1)] = Field(
        None, description="The number of columns; as many as rows if absent."
    )
    diagonal: Annotated[Int, IArg(2)] = Field(
        0, description="The highest diagonal of ones, counted upwards from the main one."
    )
    dtype: Annotated[DTypeName, DArg(0)] = Field(FLOAT32, description="The output's dtype.")


@op(java="Tri", outputs=_AS_ASKED, examples=[Example([], [[[1, 0], [1, 1]]], rows=2)])
def tri(args: TriArgs) -> Tensor:
    """A matrix of ones on and below a diagonal, and zeros above."""
    columns = args.rows if args.columns is None else args.columns
    return bands.band_mask(args.rows, columns, None, args.diagonal)


class EyeArgs(Args):
    rows: Annotated[Count | None, IArg(0)] = Field(None, description="The number of rows.")
    columns: Annotated[Count | None, IArg(1)] = Field(
        None, description="The number of columns; as many as rows if absent."
    )
    batch_shape: Annotated[Counts, IArg(2, rest=True)] = Field(
        (), description="The extents of batch axes in front."
    )
    dtype: Annotated[DTypeName, TArg(0), DArg(0)] = Field(
        FLOAT32, description="The output's dtype."
    )

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        extents = _without_order(list(lists.get("iArgs", ())))
        return super().from_positional(op, {**lists, "iArgs": extents})


def _without_order(extents: list[int]) -> list[int]:
    return extents[1:] if extents and extents[0] in _ND4J_ORDERS else extents


@op(
    java="Eye",
    outputs=_AS_ASKED,
    examples=[Example([], [[[1, 0, 0], [0, 1, 0]]], rows=2, columns=3)],
)
def eye(extents: list[Index] | None, args: EyeArgs) -> Tensor:
    """Identity matrices: ones on the main diagonal, and zeros elsewhere.

    Inputs, if any, hold the rows, the columns and the batch shape in place of the arguments.
    ND4J's leading order code, -99 or -102, is accepted and changes nothing.
    """
    if extents:
        given = _without_order([extent for tensor in extents for extent in tensor.ints()])
    elif args.rows is not None:
        given = [args.rows, args.rows if args.columns is None else args.columns, *args.batch_shape]
    else:
        given = []
    if not given or min(given) < 0:
        raise InvalidCallError(
            f"eye was given the extents {brief(given)}, but needs at least rows, and none negative."
        )
    rows, columns, *batch = given * 2 if len(given) == 1 else given
    return bands.identity(rows, columns, args.dtype).broadcast_to((*batch, rows, columns))


@op(
    java="Cross",
    tensorflow="Cross",
    examples=[Example([[1, 0, 0], [0, 2, 0]], [[0, 0, 2]])],
    samples=[Sample([(19, 3), (19, 3)])],
)
def cross(x: Number, y: Number) -> Tensor:
    """The cross product of the vectors along the last axis."""
    if x.shape != y.shape or x.shape[-1:] != (3,):
        raise InvalidCallError(
            f"The inputs have the shapes {brief(x.shape)} and {brief(y.shape)}, but must have one "
            "shape that ends in 3."
        )
    return contraction.cross(x, y)
