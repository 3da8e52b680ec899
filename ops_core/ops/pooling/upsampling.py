"""Repeating each cell a whole number of times along the spatial axes."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

from ops_core.declare import Anything, Args, Example, Float, IArg, Sample, op
from ops_core.declare.arguments import Positional
from ops_core.declare.values import coded
from ops_core.errors import InvalidCallError, brief
from ops_core.families.pooling.planes import Pool
from ops_core.families.pooling.pools import pool_windows
from ops_core.families.windows import Axis, Extents2D, Extents3D, image_extents, image_shape
from ops_core.trace import Tensor, differentiable, full

# ND4J's codes here are the other way round from those of its pools.
_Formats2D = Literal["NHWC", "NCHW"]
_Formats3D = Literal["NDHWC", "NCDHW"]
_Format2D = Annotated[_Formats2D, coded(_Formats2D)]
_Format3D = Annotated[_Formats3D, coded(_Formats3D)]
_FACTOR = "How often each cell is repeated along each spatial axis."
_FORMAT = "The order of the axes: channels last (0) or first (1)."


class Upsampling2D(Args):
    factor: Annotated[Extents2D, IArg(0, count=2)] = Field(description=_FACTOR)
    data_format: Annotated[_Format2D, IArg(2)] = Field("NHWC", description=_FORMAT)


class Upsampling3D(Args):
    factor: Annotated[Extents3D, IArg(0, count=3)] = Field(description=_FACTOR)
    data_format: Annotated[_Format3D, IArg(3)] = Field("NDHWC", description=_FORMAT)


class Upsampling2DGradient(Args):
    data_format: Annotated[_Format2D, IArg(0)] = Field("NHWC", description=_FORMAT)
    factor: Extents2D | None = Field(None, description=f"{_FACTOR} The shapes tell it too.")

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        """Java's class sends the forward op's three iArgs."""
        if len(lists.get("iArgs", ())) == 3:
            return Upsampling2D.from_positional(op, lists)
        return super().from_positional(op, lists)


class Upsampling3DGradient(Args):
    data_format: Annotated[_Format3D, IArg(0)] = Field("NDHWC", description=_FORMAT)
    factor: Extents3D | None = Field(None, description=f"{_FACTOR} The shapes tell it too.")


def _upsampled_shape(x: Tensor, factors: Sequence[int], data_format: str) -> tuple[int, ...]:
    batch, channels, extents = image_extents(x, data_format)
    grown = [extent * factor for extent, factor in zip(extents, factors, strict=True)]
    return image_shape(batch, channels, grown, data_format)


def _upsample(x: Tensor, factors: Sequence[int], data_format: str) -> Tensor:
    shape = _upsampled_shape(x, factors, data_format)
    repeats = image_shape(1, 1, factors, data_format)
    spaced = x.reshape([each for extent in x.shape for each in (extent, 1)])
    blocks = [each for pair in zip(x.shape, repeats, strict=True) for each in pair]
    y = spaced.broadcast_to(blocks).reshape(shape)
    return differentiable(y, [x], lambda grad: [_block_sums(x, grad, factors, data_format)])


def _block_sums(x: Tensor, grad: Tensor, factors: Sequence[int], data_format: str) -> Tensor:
    if x.size == 0:
        return full(x.shape, 0, x.dtype)
    _, _, extents = image_extents(x, data_format)
    axes = [
        Axis(extent * factor, factor, factor, dilation=1, before=0, after=0, output=extent)
        for extent, factor in zip(extents, factors, strict=True)
    ]
    return pool_windows(grad, axes, data_format, Pool("avg"))


def _gradient(x: Tensor, grad: Tensor, args: Upsampling2DGradient | Upsampling3DGradient) -> Tensor:
    _, _, extents = image_extents(x, args.data_format)
    _, _, grown = image_extents(grad, args.data_format, "grad")
    factors = args.factor or [max(1, b // max(1, a)) for a, b in zip(extents, grown, strict=True)]
    if grad.shape != _upsampled_shape(x, factors, args.data_format):
        by = f"by {brief(args.factor)}" if args.factor else "by whole factors"
        raise InvalidCallError(
            f"The upstream gradient has shape {brief(grad.shape)}, but must have that of x, "
            f"{brief(x.shape)}, upsampled {by} in {args.data_format}."
        )
    return _block_sums(x, grad, factors, args.data_format)


@op(
    java="Upsampling2d",
    synonyms="upsampling",
    examples=[Example([[[[[1, 2]]]]], [[[[[1, 1, 2, 2]]]]], factor=[1, 2], data_format="NCHW")],
    samples=[Sample([(2, 5, 4, 3)], factor=[2, 3], data_format=code) for code in (0, 1)],
)
def upsampling2d(x: Anything, args: Upsampling2D) -> Tensor:
    """Repeat each cell of a batch of images `factor` times down and across.

    As in ND4J, and unlike the pools, the default format is NHWC and its code is 0.
    """
    return _upsample(x, args.factor, args.data_format)


@op(
    java="Upsampling2dDerivative",
    synonyms="upsampling_bp",
    outputs=["x_grad"],
    examples=[Example([[[[[0, 0]]]], [[[[1, 2, 3, 4]]]]], [[[[[3, 7]]]]], data_format="NCHW")],
    samples=[Sample([(2, 5, 4, 3), (2, 10, 12, 3)])],
)
def upsampling2d_bp(x: Float, grad: Float, args: Upsampling2DGradient) -> Tensor:
    """The gradient of `upsampling2d`: the sum of `grad` over each cell's copies."""
    return _gradient(x, grad, args)


@op(
    java="Upsampling3d",
    examples=[Example([[[[[[1, 2]]]]]], [[[[[[1, 2]]], [[[1, 2]]]]]], factor=[2, 1, 1])],
    samples=[Sample([(2, 2, 3, 4, 3)], factor=[2, 1, 3], data_format=code) for code in (0, 1)],
)
def upsampling3d(x: Anything, args: Upsampling3D) -> Tensor:
    """Repeat each cell of a batch of volumes `factor` times along depth, height and width.

    As in ND4J, and unlike the pools, the default format is NDHWC and its code is 0.
    """
    return _upsample(x, args.factor, args.data_format)


@op(
    java="Upsampling3dBp",
    outputs=["x_grad"],
    examples=[Example([[[[[[0, 0]]]]], [[[[[1, 2]]], [[[3, 4]]]]]], [[[[[[4, 6]]]]]])],
    samples=[Sample([(2, 2, 3, 4, 3), (2, 4, 3, 12, 3)])],
)
def upsampling3d_bp(x: Float, grad: Float, args: Upsampling3DGradient) -> Tensor:
    """The gradient of `upsampling3d`: the sum of `grad` over each cell's copies."""
    return _gradient(x, grad, args)
