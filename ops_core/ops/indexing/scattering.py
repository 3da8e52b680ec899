"""Writing at indices."""

from typing import Annotated, Literal, Unpack

from pydantic import Field

from ops_core.declare import Anything, BArg, Example, IArg, Index, Indices, Number, Sample, op
from ops_core.declare.op import Details
from ops_core.declare.values import coded
from ops_core.dtypes import is_float
from ops_core.families.indexing import scatter, scatter_along
from ops_core.kernels.scattering.totals import Combination
from ops_core.ops.indexing.addressing import Elements, Indexed, by_coordinates, reached
from ops_core.trace import Tensor, full, placement, require

_Reduction = Literal["none", "add", "mul", "max", "min"]
Reduction = Annotated[
    _Reduction,
    coded(_Reduction),
    Field(description="How an update meets the old value; none replaces it."),
]
_RULES = (
    "Every update that names a place applies, and of replacements the last stays. Floats are "
    "combined in float64; sums do not drift, and only the result of a product can leave the range. "
    "An index out of range is always refused, where ND4J checks only on request."
)
_ROWS = [Sample([(4, 19), [3, 0, 3], (3, 19)], low=1), Sample([(5,), [3, 0, 3], (3,)], low=1)]


class ScatterArgs(Indexed):
    ignored = (IArg(0), IArg(1), BArg(0), BArg(1))


def _combination(reduction: _Reduction) -> Combination:
    return "set" if reduction == "none" else reduction


def _along_rows(
    how: Combination, summary: str, result: list[float], **details: Unpack[Details]
) -> None:
    def function(x: Tensor, indices: Tensor, updates: Tensor, args: ScatterArgs) -> Tensor:
        is_vector = indices.size in indices.shape
        if is_vector and updates.shape == (indices.size, *x.shape[1:]):
            indices = indices.reshape([indices.size])
        if how == "div" and not is_float(x.dtype):
            require(updates != 0, "An integer is divided by zero.")
        return scatter(x, indices, updates, 0, how, negative=args.negative_indices)

    operand = Number if how in ("sub", "div") else Anything
    function.__annotations__ |= {"x": operand, "indices": Indices, "updates": operand}
    function.__doc__ = f"{summary}\n\n`updates` has the shape of `gather(x, indices)`. {_RULES}"
    example = Example([[12, 5, 1], [0, 2, 0], [2, 4, 3]], [result])
    defaults: Details = {"in_place": True, "examples": [example], "samples": _ROWS}
    op(**(defaults | details))(function)


_along_rows(
    "add",
    "Add updates to the rows of x at the indices.",
    [17, 5, 5],
    name="scatter_add",
    java="ScatterAdd",
    tensorflow=["TensorScatterAdd", "ScatterAdd"],
)
_along_rows(
    "sub",
    "Subtract updates from the rows of x at the indices.",
    [7, 5, -3],
    name="scatter_sub",
    java="ScatterSub",
    tensorflow=["ScatterSub", "TensorScatterSub"],
)
_along_rows(
    "mul",
    "Multiply the rows of x at the indices by updates.",
    [72, 5, 4],
    name="scatter_mul",
    java="ScatterMul",
    tensorflow="ScatterMul",
)
_along_rows(
    "div",
    "Divide the rows of x at the indices by updates; integers truncate.",
    [2, 5, 0.25],
    name="scatter_div",
    java="ScatterDiv",
    tensorflow="ScatterDiv",
)
_along_rows(
    "max",
    "Raise the rows of x at the indices to updates. NaN wins, and ties share the gradient.",
    [12, 5, 4],
    name="scatter_max",
    java="ScatterMax",
    tensorflow=["TensorScatterMax", "ScatterMax"],
)
_along_rows(
    "min",
    "Lower the rows of x at the indices to updates. NaN wins, and ties share the gradient.",
    [2, 5, 1],
    name="scatter_min",
    java="ScatterMin",
    tensorflow=["TensorScatterMin", "ScatterMin"],
)
_along_rows(
    "set",
    "Replace the rows of x at the indices with updates.",
    [3, 5, 4],
    name="scatter_upd",
    java="ScatterUpdate",
    tensorflow=["ScatterUpdate", "TensorScatterUpdate"],
)


def _at_coordinates(
    x: Tensor, indices: Tensor, updates: Tensor, how: Combination, args: Indexed
) -> Tensor:
    merged, places = by_coordinates(x, indices, 0, args.negative_indices)
    return scatter(merged, places, updates, 0, how, negative=args.negative_indices).reshape(x.shape)


_AT_TWO_PLACES = [[[1, 2], [3, 4]], [[1, 0], [0, 1]], [10, 20]]


@op(
    java="ScatterNd",
    tensorflow="ScatterNd",
    examples=[Example([[[2], [0], [2]], [1, 2, 3], [4]], [[2, 0, 4, 0]])],
)
def scatter_nd(indices: Index, updates: Anything, shape: Index, args: ScatterArgs) -> Tensor:
    """Zeros of the given shape, plus updates at the coordinates in the last axis of `indices`."""
    return _at_coordinates(full(shape.ints(), 0, updates.dtype), indices, updates, "add", args)


@op(
    java="ScatterNdAdd",
    tensorflow="ScatterNdAdd",
    in_place=True,
    examples=[Example(_AT_TWO_PLACES, [[[1, 22], [13, 4]]])],
)
def scatter_nd_add(x: Anything, indices: Index, updates: Anything, args: ScatterArgs) -> Tensor:
    """Add updates to x at the coordinates in the last axis of `indices`.

    `updates` has the shape of `gather_nd(x, indices)`. Sums do not drift.
    """
    return _at_coordinates(x, indices, updates, "add", args)


@op(
    java="ScatterNdSub",
    tensorflow="ScatterNdSub",
    in_place=True,
    examples=[Example(_AT_TWO_PLACES, [[[1, -18], [-7, 4]]])],
)
def scatter_nd_sub(x: Number, indices: Index, updates: Number, args: ScatterArgs) -> Tensor:
    """Subtract updates from x, at the places where `scatter_nd_add` adds them."""
    return _at_coordinates(x, indices, updates, "sub", args)


class UpdateArgs(ScatterArgs):
    reduction: Reduction = "none"


@op(
    java="ScatterNdUpdate",
    onnx="ScatterND",
    tensorflow="ScatterNdUpdate",
    in_place=True,
    examples=[Example(_AT_TWO_PLACES, [[[1, 20], [10, 4]]])],
)
def scatter_nd_update(x: Anything, indices: Index, updates: Anything, args: UpdateArgs) -> Tensor:
    """Replace or combine with updates the places where `scatter_nd_add` adds them.

    Of several updates that replace one place, the last stays.
    """
    return _at_coordinates(x, indices, updates, _combination(args.reduction), args)


class ElementsArgs(Elements):
    reduction: Reduction = "none"


@op(
    onnx="ScatterElements",
    in_place=True,
    examples=[Example([[[1, 2], [3, 4]], [[1, 0]], [[10, 20]]], [[[1, 20], [10, 4]]])],
)
def scatter_elements(
    x: Anything, indices: Indices, updates: Anything, args: ElementsArgs
) -> Tensor:
    """Replace or combine with updates the elements that `gather_elements` reads.

    Of several updates that replace one element, the last stays. ND4J has no such op.
    """
    key, how = reached(x.shape, indices.shape, args.axis), _combination(args.reduction)
    box = scatter_along(x[key], indices, updates, args.axis, how, negative=args.negative_indices)
    return box if box.shape == x.shape else placement.overlaid(x, key, box)
