"""Dealing the slices of a tensor out to several, and merging them again."""

import itertools
from typing import Annotated

from pydantic import Field

from ops_core.declare import (
    Anything,
    Args,
    Example,
    Float,
    IArg,
    Index,
    Output,
    dtype_of,
    op,
    pull_back,
)
from ops_core.declare.op import MAX_INPUTS
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import grouped, scatter, take
from ops_core.trace import Tensor, differentiable_many, full, placement


class PartitionArgs(Args):
    count: Annotated[int, IArg(0)] = Field(ge=1, le=MAX_INPUTS, description="The number of parts.")


def _rows(x: Tensor, indices: Tensor) -> Tensor:
    """x with one row for each index."""
    if x.shape[: indices.ndim] != indices.shape:
        raise InvalidCallError(
            f"The data has shape {brief(x.shape)}, which must begin with that of its indices, "
            f"{brief(indices.shape)}."
        )
    return x.reshape([indices.size, *x.shape[indices.ndim :]])


def _partition(x: Tensor, indices: Tensor, count: int) -> list[Tensor]:
    rows = _rows(x, indices)
    bounds, order = grouped(indices, count)
    parts = [take(rows, order[start:end], 0) for start, end in itertools.pairwise(bounds.ints())]

    def pullback(*grads: Tensor) -> list[Tensor]:
        return [scatter(full(rows.shape, 0, x.dtype), order, placement.concat(grads, 0), 0, "set")]

    return differentiable_many(parts, [rows], pullback)


@op(
    java="DynamicPartition",
    tensorflow="DynamicPartition",
    outputs=[Output("part", variadic=True, count=lambda known: known.args.count)],
    examples=[Example([[5, 6, 7], [1, 0, 1]], [[6], [5, 7]], count=2)],
)
def dynamic_partition(x: Anything, indices: Index, args: PartitionArgs) -> list[Tensor]:
    """Deal each slice of x to the output that its index names, keeping their order.

    An index out of range is refused, where ND4J drops the slice.
    """
    return _partition(x, indices, args.count)


@op(
    java="DynamicPartitionBp",
    outputs=["x_grad", Output("indices", dtype_of("indices"))],
    examples=[Example([[5, 6, 7], [1, 0, 1], [10], [20, 30]], [[20, 10, 30], [1, 0, 1]], count=2)],
)
def dynamic_partition_bp(
    x: Float, indices: Index, grads: list[Float], args: PartitionArgs
) -> list[Tensor]:
    """The gradient of `dynamic_partition`, given an upstream gradient for each part.

    As in ND4J, the second output repeats the indices.
    """
    return [*pull_back(lambda x: _partition(x, indices, args.count), [x], grads), indices]


@op(
    java="DynamicStitch",
    tensorflow=["DynamicStitch", "ParallelDynamicStitch"],
    layout=lambda count, _: [0] * (count // 2) + [1] * (count - count // 2),
    examples=[Example([[1], [0, 2], [6], [5, 7]], [[5, 6, 7]])],
)
def dynamic_stitch(indices: list[Index], data: list[Anything]) -> Tensor:
    """Merge tensors by rows: `output[indices[k][i]] = data[k][i]`.

    All the indices come first, then as many data tensors. Of several slices with one index, the
    last stays. A row that no index names is zero.
    """
    if len(indices) != len(data):
        raise InvalidCallError(
            f"There are {len(indices)} index tensors and {len(data)} data tensors, but there "
            "must be as many of each."
        )
    rows = [_rows(x, listed) for x, listed in zip(data, indices, strict=True)]
    # ND4J's empty array, which comes as an empty vector, stands for no rows of any shape.
    rows = [each for each in rows if each.shape != (0,)] or rows
    row_shapes = list(dict.fromkeys(each.shape[1:] for each in rows))
    if len(row_shapes) > 1:
        raise InvalidCallError(
            f"Slices must have one shape, not {brief(row_shapes[0])} and {brief(row_shapes[1])}."
        )
    places = placement.concat([listed.reshape([listed.size]) for listed in indices], 0)
    extent = max(places.max().ints()[0] + 1, 0) if places.size else 0
    zeros = full([extent, *row_shapes[0]], 0, data[0].dtype)
    return scatter(zeros, places, placement.concat(rows, 0), 0, "set")
