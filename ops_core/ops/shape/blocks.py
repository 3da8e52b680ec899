"""Moving blocks of an image into its batch or channel axis, and back."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from ops_core.declare import (
    Anything,
    Args,
    Example,
    IArg,
    Index,
    op,
)
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Extent, coded
from ops_core.errors import InvalidCallError, brief
from ops_core.families.blocks import divided, to_batch, to_space
from ops_core.families.windows import Format2D
from ops_core.trace import Tensor

_Layout = Literal["DCR", "CRD"]
_IMAGE, _PIXELS = [[[[1], [2]], [[3], [4]]]], [[[[1]]], [[[2]]], [[[3]]], [[[4]]]]
_NO_MARGINS = [[0, 0], [0, 0]]


class Block(Args):
    block_size: Annotated[Extent, IArg(0)] = Field(description="The side of a square block.")


class BatchBlock(Block):
    ignored = (IArg(1),)

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        """Java's `BatchToSpace` sends the block's height and its width."""
        values, sides = super().from_positional(op, lists), lists.get("iArgs", ())
        if len(sides) == 2 and sides[1] not in (None, sides[0]):
            raise InvalidCallError(
                f"The block {brief(sides)} must be square; {op}_nd takes any other.", ("iArgs",)
            )
        return values


class DepthArgs(Block):
    data_format: Annotated[Format2D, IArg(1)] = Field("NCHW", description="NCHW (0) or NHWC (1).")
    mode: Annotated[_Layout, coded(_Layout)] = Field(
        "DCR", description="Channels count as [row, column, channel] in DCR, channel first in CRD."
    )


class RepeatedInputs(Args):
    ignored = (IArg(0, rest=True),)


def _check_image(x: Tensor) -> None:
    if x.ndim != 4:
        raise InvalidCallError(f"x has shape {brief(x.shape)}, but must have rank 4.")


def _regrouped(
    x: Tensor, extents: dict[str, int], source: Sequence[str], target: Sequence[str]
) -> Tensor:
    """Each string is one axis, and each of its letters a factor of that axis, outermost first."""
    letters = "".join(source)
    factors = x.reshape([extents[letter] for letter in letters])
    moved = factors.transpose([letters.index(letter) for letter in "".join(target)])
    return moved.reshape([math.prod(extents[letter] for letter in axis) for axis in target])


def _image_axes(args: DepthArgs) -> tuple[list[str], list[str]]:
    """With a block's row i and column j in the height and the width, and then in the channels."""
    spatial = {"N": "N", "C": "C", "H": "Hi", "W": "Wj"}
    deep = {"N": "N", "C": "ijC" if args.mode == "DCR" else "Cij", "H": "H", "W": "W"}
    return [spatial[axis] for axis in args.data_format], [deep[axis] for axis in args.data_format]


@op(
    java="SpaceToDepth",
    onnx="SpaceToDepth",
    tensorflow="SpaceToDepth",
    examples=[Example([_IMAGE], [[[[[1, 2, 3, 4]]]]], block_size=2, data_format="NHWC")],
)
def space_to_depth(x: Anything, args: DepthArgs) -> Tensor:
    """Move each square block of pixels into the channels of one pixel."""
    _check_image(x)
    side, extents = args.block_size, dict(zip(args.data_format, x.shape, strict=True))
    extents["H"] = divided(extents["H"], side, "height")
    extents["W"] = divided(extents["W"], side, "width")
    spatial, deep = _image_axes(args)
    return _regrouped(x, extents | {"i": side, "j": side}, spatial, deep)


@op(
    java="DepthToSpace",
    onnx="DepthToSpace",
    tensorflow="DepthToSpace",
    examples=[Example([[[[[1, 2, 3, 4]]]]], [_IMAGE], block_size=2, data_format="NHWC")],
)
def depth_to_space(x: Anything, args: DepthArgs) -> Tensor:
    """Spread the channels of each pixel over a square block: the inverse of `space_to_depth`."""
    _check_image(x)
    side, extents = args.block_size, dict(zip(args.data_format, x.shape, strict=True))
    extents["C"] = divided(extents["C"], side * side, "number of channels")
    spatial, deep = _image_axes(args)
    return _regrouped(x, extents | {"i": side, "j": side}, deep, spatial)


@op(
    java="SpaceToBatch",
    tensorflow="SpaceToBatch",
    examples=[Example([_IMAGE, _NO_MARGINS], [_PIXELS], block_size=2)],
)
def space_to_batch(x: Anything, paddings: Index, args: BatchBlock) -> Tensor:
    """Pad NHWC images with zeros, then make an image of each position within a square block."""
    _check_image(x)
    return to_batch(x, (args.block_size,) * 2, paddings)


@op(
    java="BatchToSpace",
    tensorflow="BatchToSpace",
    examples=[Example([_PIXELS, _NO_MARGINS], [_IMAGE], block_size=2)],
)
def batch_to_space(x: Anything, crops: Index, args: BatchBlock) -> Tensor:
    """Interleave NHWC images in square blocks, then crop: the inverse of `space_to_batch`."""
    _check_image(x)
    return to_space(x, (args.block_size,) * 2, crops)


@op(
    java="SpaceToBatchND",
    tensorflow="SpaceToBatchND",
    examples=[Example([[[1, 2, 3]], [2], [[0, 1]]], [[[1, 3], [2, 0]]])],
)
def space_to_batch_nd(
    x: Anything, block_shape: Index, paddings: Index, args: RepeatedInputs
) -> Tensor:
    """`space_to_batch` over any number of axes after the batch, each with its own block size."""
    return to_batch(x, block_shape.ints(), paddings)


@op(
    java="BatchToSpaceND",
    tensorflow="BatchToSpaceND",
    examples=[Example([[[1, 3], [2, 0]], [2], [[0, 1]]], [[[1, 2, 3]]])],
)
def batch_to_space_nd(
    x: Anything, block_shape: Index, crops: Index, args: RepeatedInputs
) -> Tensor:
    """`batch_to_space` over any number of axes after the batch, each with its own block size."""
    return to_space(x, block_shape.ints(), crops)
