"""Dealing the slices of a tensor out to several, and merging them again."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Anything, Args, Example, IArg, Index, Output, dtype_of, op
from ops_core.declare.backward import check_grad_shape
from ops_core.declare.op import MAX_INPUTS
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import occurrences, stitch
from ops_core.families.lookups import spanned
from ops_core.families.partitions import dealt, rejoined
from ops_core.trace import Tensor, concat

_MANY = 4096  # indices, which cost more to join than to search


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
    rows = _rows(x, indices)
    return dealt(rows, indices, occurrences(indices, args.count).ints())


@op(
    java="DynamicPartitionBp",
    outputs=["x_grad", Output("indices", dtype_of("indices"))],
    examples=[Example([[5, 6, 7], [1, 0, 1], [10], [20, 30]], [[20, 10, 30], [1, 0, 1]], count=2)],
)
def dynamic_partition_bp(
    x: Anything, indices: Index, grads: list[Anything], args: PartitionArgs
) -> list[Tensor]:
    """The gradient of `dynamic_partition`, given an upstream gradient for each part.

    As in ND4J, the second output repeats the indices.
    """
    if len(grads) != args.count:
        raise InvalidCallError(f"There are {len(grads)} upstream gradients for {args.count} parts.")
    rows = _rows(x, indices)
    for grad, size in zip(grads, occurrences(indices, args.count).ints(), strict=True):
        check_grad_shape(grad, rows[:size])
    return [rejoined(grads, indices).reshape(x.shape), indices]


class StitchArgs(Args):
    ignored = (IArg(0),)


@op(
    java="DynamicStitch",
    tensorflow=["DynamicStitch", "ParallelDynamicStitch"],
    layout=lambda count, _: [0] * (count // 2) + [1] * (count - count // 2),
    examples=[Example([[1], [0, 2], [6], [5, 7]], [[5, 6, 7]])],
)
def dynamic_stitch(indices: list[Index], data: list[Anything], args: StitchArgs) -> Tensor:
    """Merge tensors by rows: `output[indices[k][i]] = data[k][i]`.

    All the indices come first, then as many data tensors. Of several slices with one index, the
    last stays. A row that no index names is zero.
    """
    if len(indices) != len(data):
        raise InvalidCallError(
            f"There are {len(indices)} index tensors and {len(data)} data tensors, but there "
            "must be as many of each."
        )
    pairs = [(listed, _rows(x, listed)) for x, listed in zip(data, indices, strict=True)]
    # ND4J's empty array, which comes as an empty vector, stands for no rows of any shape.
    pairs = [(listed, rows) for listed, rows in pairs if rows.shape != (0,)] or pairs
    row_shapes = list(dict.fromkeys(rows.shape[1:] for _, rows in pairs))
    if len(row_shapes) > 1:
        raise InvalidCallError(
            f"Slices must have one shape, not {brief(row_shapes[0])} and {brief(row_shapes[1])}."
        )
    places = [listed.reshape([listed.size]) for listed, _ in pairs]
    highest = [listed.max().reshape([1]) if listed.size > _MANY else listed for listed in places]
    extent = spanned(concat(highest, 0))
    return stitch(places, [rows for _, rows in pairs], extent)
