"""The best few values, and the distinct ones."""

import math
from typing import Annotated, ClassVar

from pydantic import Field

from ops_core.declare import Anything, Args, BArg, Example, IArg, Index, Number, Output, Sample, op
from ops_core.declare.arguments import Slot
from ops_core.declare.values import Count, Int
from ops_core.dtypes import BOOL, INT32, INT64
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import occurrences, take_along
from ops_core.families.selection import best_positions, distinct
from ops_core.families.sequences import arange
from ops_core.kernels.lanes.expr import Expr
from ops_core.trace import Tensor, apply, axis_of


class TopK(Args):
    k: Annotated[Count, IArg(0)] = Field(1, description="How many to take; the input overrides it.")
    sorted: Annotated[bool, BArg(0)] = Field(
        True, description="Whether the best comes first; if not, they keep their order."
    )
    axis: Int = Field(-1, description="The axis to take them along.")
    largest: bool = Field(True, description="Whether to take the largest, or else the smallest.")
    ignored: ClassVar[tuple[Slot, ...]] = (IArg(1),)


@op(
    java="TopK",
    onnx="TopK",
    tensorflow=["TopKV2", "TopK"],
    outputs=["values", Output("indices", INT64)],
    examples=[Example([[4, 9, 1, 9]], [[9, 9, 4], [1, 3, 0]], k=3)],
    samples=[Sample([(5, 37)], k=4), Sample([(150, 2)], k=140, axis=0, largest=False)],
)
def top_k(x: Anything, k: Index | None, args: TopK) -> list[Tensor]:
    """The `k` largest values along an axis, and their indices.

    NaN is above all numbers, and the earlier of equals wins. Equal values are all kept, where ND4J
    drops some.
    """
    axis = axis_of(args.axis, x.ndim)
    if k is not None and k.size != 1:
        raise InvalidCallError(f"The input k must be one integer, but has shape {brief(k.shape)}.")
    count, length = args.k if k is None else k.ints()[0], x.shape[axis]
    if not 0 <= count <= length:
        raise InvalidCallError(f"k is {count}, but must be from 0 to the axis's extent, {length}.")
    moved = x.moveaxis(axis, -1)
    rows = moved.reshape((math.prod(moved.shape[:-1]), length)).dense()
    positions = best_positions(rows, count, args.largest, args.sorted)
    shape = (*moved.shape[:-1], count)
    return [
        y.reshape(shape).moveaxis(-1, axis) for y in (take_along(rows, positions, 1), positions)
    ]


class InTopK(Args):
    k: Annotated[Count, IArg(0)] = Field(description="How many of the best predictions count.")


@op(
    java="InTopK",
    tensorflow=["InTopK", "InTopKV2"],
    in_place=True,
    outputs=[Output("output", BOOL)],
    examples=[Example([[[1, 5, 3], [4, 2, 9]], [2, 1]], [[True, False]], k=2)],
    samples=[Sample([(3, 37), [0, 36, 5]], k=20)],
)
def in_top_k(predictions: Number, targets: Index, args: InTopK) -> Tensor:
    """For each row, whether `top_k` would give its target's index.

    A target whose prediction is NaN never counts, and one out of range is refused.
    """
    if predictions.ndim != 2 or targets.shape != predictions.shape[:1]:
        raise InvalidCallError(
            f"predictions has shape {brief(predictions.shape)} and targets "
            f"{brief(targets.shape)}, but they must be [rows, classes] and [rows]."
        )
    classes = predictions.shape[1]
    counted_in = INT32 if classes < 2**31 else INT64
    own = take_along(predictions, targets[:, None], 1)
    columns, column = arange(classes).astype(counted_in), targets[:, None].astype(counted_in)
    ahead = apply(_is_ahead, predictions, own, columns, column).sum(1, dtype=counted_in)
    return (ahead < min(args.k, classes)) & (own == own)[:, 0]


def _is_ahead(x: Expr, own: Expr, column: Expr, target: Expr) -> Expr:
    return ~(x <= own) | ((x == own) & (column < target))


_REPEATING = [4, 7, 4, 1, 7, 4]
_FOUND = [[4, 7, 1], [0, 1, 0, 2, 1, 0]]


@op(
    java="Unique",
    tensorflow=["UniqueV2", "Unique"],
    outputs=["values", Output("indices", INT64)],
    examples=[Example([_REPEATING], _FOUND)],
    samples=[Sample([(7,)])],
)
def unique(x: Anything) -> list[Tensor]:
    """The distinct values in order of first appearance, and each element's index among them.

    The input is flattened. All NaNs are one value, and so are both zeros. The first appearance
    takes the gradient.
    """
    return list(distinct(x.reshape((x.size,))))


@op(
    java="UniqueWithCounts",
    tensorflow=["UniqueWithCountsV2", "UniqueWithCounts"],
    outputs=["values", Output("indices", INT64), Output("counts", INT64)],
    examples=[Example([_REPEATING], [*_FOUND, [3, 2, 1]])],
    samples=[Sample([(7,)])],
)
def unique_with_counts(x: Anything) -> list[Tensor]:
    """As `unique`, and how often each value occurs."""
    values, indices = distinct(x.reshape((x.size,)))
    return [values, indices, occurrences(indices, values.size)]
