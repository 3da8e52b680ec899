"""Tensors made of copies of another."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from ops_core.declare import Anything, Args, Example, IArg, Index, Output, Sample, backward, op
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Counts, Int
from ops_core.dtypes import INT64, Array, Spec
from ops_core.errors import InvalidCallError, brief
from ops_core.families.indexing import take_known
from ops_core.families.parameters import check_one_an_axis, integers
from ops_core.trace import Tensor, axis_of, compute, constant


class TileArgs(Args):
    repeats: Annotated[Counts, IArg(0, rest=True)] = Field((), description="One count an axis.")


@op(
    java="Tile",
    onnx="Tile",
    tensorflow="Tile",
    examples=[Example([[[1, 2]]], [[[1, 2, 1, 2], [1, 2, 1, 2]]], repeats=[2, 2])],
    samples=[Sample([(3, 7)], repeats=[2, 3])],
)
def tile(x: Anything, repeats: Index | None, args: TileArgs) -> Tensor:
    """Lay copies of x side by side along each axis.

    The argument `repeats` overrides the input if it has a count for each axis. A count of 0 gives
    an empty tensor, where ND4J refuses it.
    """
    fits = len(args.repeats) == x.ndim
    counts = args.repeats if fits else integers("repeats", repeats, args.repeats)
    check_one_an_axis("repeats", counts, x)
    if min(counts, default=0) < 0:
        raise InvalidCallError(f"repeats is {brief(counts)}, but no count may be negative.")
    spread = [
        (a, b) for n, c in zip(x.shape, counts, strict=True) for a, b in ((1, c), (n, n)) if b != 1
    ]
    copies = x.reshape([own for own, _ in spread]).broadcast_to([extent for _, extent in spread])
    return copies.reshape([n * count for n, count in zip(x.shape, counts, strict=True)])


backward(
    tile,
    "The sum over the copies.",
    java="TileBp",
    examples=[Example([[0, 0], [1, 2, 3, 4]], [[4, 6]], repeats=[2])],
)


class RepeatArgs(Args):
    repeats: Annotated[Counts | None, IArg(0, rest=True)] = Field(
        None, description="One count, or one for each index of the axis. In iArgs, `axis` follows."
    )
    axis: Int = Field(0, description="The axis to repeat along.")

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        given = super().from_positional(op, lists).get("repeats")
        return {"repeats": given[:-1], "axis": given[-1]} if given else {}


@op(
    java="Repeat",
    in_place=True,
    examples=[
        Example([[1, 2]], [[1, 1, 2, 2]], repeats=2),
        Example([[1, 2]], [[1, 2, 2, 2]], repeats=[1, 3]),
    ],
)
def repeat(x: Anything, repeats: Index | None, args: RepeatArgs) -> Tensor:
    """Repeat each slice along an axis, as NumPy's `repeat`. The input overrides the argument."""
    axis, counts = axis_of(args.axis, x.ndim), integers("repeats", repeats, args.repeats)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if len(counts) not in (1, extent) or min(counts, default=0) < 0:
        raise InvalidCallError(
            f"repeats is {brief(counts)}, but must be one count or {extent}, and none negative."
        )
    if len(set(counts)) == 1:
        rows, inner = math.prod(before) * extent, math.prod(after)
        copies = x.reshape([rows, 1, inner]).broadcast_to([rows, counts[0], inner])
        return copies.reshape([*before, extent * counts[0], *after])
    spec, lengths = Spec(INT64, (sum(counts),)), constant(counts, INT64)

    def run(lengths: Array, out: Array) -> None:
        out[:] = np.repeat(np.arange(extent), lengths)

    return take_known(
        x, compute(run, [lengths], spec, work=spec.size, scratch_bytes=spec.nbytes), axis
    )


class MeshgridArgs(Args):
    cartesian: Annotated[bool, IArg(0)] = Field(
        True, description="Swap the first two axes, as NumPy's xy indexing does."
    )


@op(
    java="MeshGrid",
    outputs=[Output("grid", variadic=True, count=lambda known: len(known.dtypes["x"]))],
    examples=[Example([[1, 2], [7]], [[[1, 2]], [[7, 7]]])],
)
def meshgrid(x: list[Anything], args: MeshgridArgs) -> list[Tensor]:
    """Coordinate grids, with one axis for each input. Inputs of any shape are read as vectors."""
    axes = list(range(len(x)))
    if args.cartesian:
        axes[:2] = axes[:2][::-1]
    shape = [x[axis].size for axis in axes]
    return [
        each.reshape([each.size] + [1] * (len(x) - 1 - axis)).broadcast_to(shape)
        for each, axis in zip(x, axes, strict=True)
    ]
