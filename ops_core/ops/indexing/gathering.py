"""Reading at indices."""

from typing import Annotated, Any

from pydantic import Field

from ops_core.declare import (
    Anything,
    BArg,
    Example,
    IArg,
    Index,
    Indices,
    Output,
    Sample,
    dtype_of,
    op,
)
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Count, Int, Ints
from ops_core.dtypes import INT64
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import inverted, take, take_along
from ops_core.families.parameters import missing, one_integer
from ops_core.ops.indexing.addressing import Elements, Indexed, by_coordinates, reached
from ops_core.trace import Tensor, constant
from ops_core.trace.placement import stacked

_MATRIX = [[1, 2], [3, 4], [5, 6]]


class Batched(Indexed):
    ignored = (BArg(0),)
    batch_dims: Count = Field(0, description="How many leading axes x and the indices share.")


class GatherArgs(Batched):
    axis: Annotated[Int, IArg(0)] = Field(0, description="The axis that the indices run along.")
    indices: Annotated[Int | Ints | None, IArg(1, rest=True)] = Field(
        None, description="Used without that input. A single index drops the axis."
    )

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        values = super().from_positional(op, lists)
        if len(values.get("indices", ())) == 1:
            (values["indices"],) = values["indices"]
        return values


@op(
    java="Gather",
    onnx="Gather",
    tensorflow=["Gather", "GatherV2"],
    examples=[Example([_MATRIX, [2, 0]], [[[5, 6], [1, 2]]])],
    samples=[Sample([(5, 37), [3, 0, 3]]), Sample([(5, 37), [[3, 0], [36, 3]]], axis=1)],
)
def gather(x: Anything, indices: Indices | None, axis: Index | None, args: GatherArgs) -> Tensor:
    """The slices of x at the indices, whose shape takes the place of the axis.

    The inputs override the arguments. An index out of range is always refused, where ND4J checks
    only on request.
    """
    if indices is None:
        if args.indices is None:
            raise missing("indices")
        indices = constant(args.indices, INT64)
    along = one_integer("axis", axis, args.axis)
    return take(x, indices, along, batch_dims=args.batch_dims, negative=args.negative_indices)


@op(
    java="GatherNd",
    onnx="GatherND",
    tensorflow="GatherNd",
    examples=[Example([_MATRIX, [[2, 1], [0, 0]]], [[6, 1]])],
)
def gather_nd(x: Anything, indices: Index, args: Batched) -> Tensor:
    """The elements or slices of x at the coordinates that the last axis of `indices` holds."""
    batch_dims, negative = args.batch_dims, args.negative_indices
    merged, places = by_coordinates(x, indices, batch_dims, negative)
    return take(merged, places, batch_dims, batch_dims=batch_dims, negative=negative)


@op(
    onnx="GatherElements",
    examples=[Example([_MATRIX, [[2, 0]]], [[[5, 2]]])],
)
def gather_elements(x: Anything, indices: Indices, args: Elements) -> Tensor:
    """One element for each index: `x[indices[i, j], j]` along axis 0. ND4J has no such op."""
    box = x[reached(x.shape, indices.shape, args.axis)]
    return take_along(box, indices, args.axis, negative=args.negative_indices)


class LookupArgs(Indexed):
    ignored = (IArg(0),)


@op(java="EmbeddingLookup", examples=[Example([_MATRIX, [2, 0]], [[[5, 6], [1, 2]]])])
def embedding_lookup(table: list[Anything], ids: Indices, args: LookupArgs) -> Tensor:
    """The rows of a table that the ids name.

    As in ND4J, with several tables each id names a whole table, and the ids are flattened.
    """
    if len(table) == 1:
        return take(table[0], ids, 0, negative=args.negative_indices)
    return take(stacked(table, 0), ids.reshape([ids.size]), 0, negative=args.negative_indices)


@op(
    java="InvertPermutation",
    synonyms="InvertPermutation",
    tensorflow="InvertPermutation",
    outputs=[Output("output", dtype_of("x"))],
    examples=[Example([[2, 0, 1]], [[1, 2, 0]])],
)
def invert_permutation(x: Indices) -> Tensor:
    """The permutation y with `y[x[i]] = i`."""
    if x.size not in x.shape:
        raise InvalidCallError(f"x has shape {brief(x.shape)}, but must be a vector.")
    return inverted(x)
