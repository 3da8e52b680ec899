"""The largest and the smallest values over axes, and where they stand."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from ops_core.declare import Anything, DArg, Example, Number, Output, Real
from ops_core.declare.values import DTypeName
from ops_core.dtypes import INT64, INTEGERS, NAMES, DType, Shape, bits_of
from ops_core.errors import InvalidCallError
from ops_core.families.extremes import Rank, to_first_best
from ops_core.families.reducing import Dimensions, reduction, reduction_bp
from ops_core.kernels.reduce.ordering import (
    rank_farthest,
    rank_largest,
    rank_nearest,
    rank_smallest,
)
from ops_core.trace import Tensor, differentiable
from ops_core.trace.reductions import first_best, slice_length

_X = [[1, -2, 3], [4, 5, -6]]


def _won_by_first(extreme: Tensor, x: Tensor, over: Shape, rank: Rank) -> Tensor:
    return differentiable(extreme, [x], lambda grad: [to_first_best(rank, x, over, grad)])


def _unsigned_abs(x: Tensor) -> Tensor:
    """The lowest integer is its own absolute value, and must not count as the smallest."""
    return abs(x).astype(bits_of(x.dtype)) if x.dtype in INTEGERS else abs(x)


def _farthest(x: Tensor, over: Shape) -> Tensor:
    if not slice_length(x, over):
        return x.sum(over, True)
    return _won_by_first(_unsigned_abs(x).max(over, True), x, over, rank_farthest)


@reduction(
    java="Max",
    onnx="ReduceMax",
    tensorflow="Max",
    examples=[Example([_X], [[3, 5]], dimensions=[1])],
)
def reduce_max(x: Anything, over: Shape) -> Tensor:
    """The largest value over axes.

    NaN wins. An empty slice gives -inf, or the lowest integer. The first of equals takes the
    gradient.
    """
    return _won_by_first(x.max(over, True), x, over, rank_largest)


@reduction(
    java="Min",
    onnx="ReduceMin",
    tensorflow="Min",
    examples=[Example([_X], [[-2, -6]], dimensions=[1])],
)
def reduce_min(x: Anything, over: Shape) -> Tensor:
    """The smallest value over axes.

    NaN wins. An empty slice gives inf, or the highest integer. The first of equals takes the
    gradient.
    """
    return _won_by_first(x.min(over, True), x, over, rank_smallest)


@reduction(
    java="NormMax", synonyms="reduce_normmax", examples=[Example([_X], [[3, 6]], dimensions=[1])]
)
def reduce_norm_max(x: Real, over: Shape) -> Tensor:
    """The largest absolute value over axes, as a float. NaN wins; an empty slice gives 0."""
    return _farthest(x, over)


@reduction(
    java="AMax", legacy=("REDUCE_SAME", 5), examples=[Example([_X], [[3, 6]], dimensions=[1])]
)
def amax(x: Number, over: Shape) -> Tensor:
    """The largest absolute value over axes, in the input's dtype. NaN wins."""
    return _farthest(x, over)


@reduction(
    java="AMin", legacy=("REDUCE_SAME", 6), examples=[Example([_X], [[1, 4]], dimensions=[1])]
)
def amin(x: Number, over: Shape) -> Tensor:
    """The smallest absolute value over axes, in the input's dtype. NaN wins."""
    if not slice_length(x, over):
        return x.min(over, True)
    return _won_by_first(_unsigned_abs(x).min(over, True), x, over, rank_nearest)


reduction_bp(reduce_max, "MaxBp", Example([[3, 7, 7], 6], [[0, 6, 0]]))
reduction_bp(reduce_min, "MinBp", Example([[3, 7, 3], 6], [[6, 0, 0]]))
reduction_bp(reduce_norm_max, "NormMaxBp", Example([[3, -7, 5], 6], [[0, -6, 0]]))


class PositionArgs(Dimensions):
    dtype: Annotated[DTypeName, DArg(0)] = Field(INT64, description="The result's integer dtype.")

    @field_validator("dtype")
    @classmethod
    def _is_integer(cls, dtype: DType) -> DType:
        if dtype not in INTEGERS:
            raise ValueError("it must be an integer dtype")
        return dtype


def _declare_position(name: str, rank: Rank, what: str, found: list[int], **names: Any) -> None:
    def rule(x: Anything, over: Shape, args: PositionArgs) -> Tensor:
        length = slice_length(x, over)
        if length - 1 > np.iinfo(args.dtype).max:
            raise InvalidCallError(
                f"A slice has {length} values, more than {NAMES[args.dtype]} can number; use int64."
            )
        return first_best(rank, x, over)

    rule.__doc__ = (
        f"Where the {what} stands over axes.\n\nSeveral axes are counted together in row-major "
        "order. NaN wins, and so does the first of equals. An empty slice is refused."
    )
    reduction(
        PositionArgs,
        name=name,
        outputs=[Output("output", lambda known: known.args.dtype)],
        differentiable=False,
        examples=[Example([_X], [found], dimensions=[1])],
        **names,
    )(rule)


_declare_position(
    "argmax",
    rank_largest,
    "largest value",
    [2, 1],
    java="ArgMax",
    onnx="ArgMax",
    tensorflow="ArgMax",
)
_declare_position(
    "argmin",
    rank_smallest,
    "smallest value",
    [1, 2],
    java="ArgMin",
    onnx="ArgMin",
    tensorflow="ArgMin",
)
_declare_position("argamax", rank_farthest, "largest absolute value", [2, 2], java="ArgAmax")
_declare_position("argamin", rank_nearest, "smallest absolute value", [0, 0], java="ArgAmin")
