"""Maximum, average and p-norm pools."""

import math
from typing import Any

import numpy as np

from ops_core.declare import Example, Float, Number, Output, Real, Sample, backward, op
from ops_core.errors import InvalidCallError, brief
from ops_core.families.pooling.argmax import maxima_and_places
from ops_core.families.pooling.planes import Pool
from ops_core.families.pooling.pools import pool_windows
from ops_core.ops.pooling.arguments import (
    AvgPool2D,
    AvgPool3D,
    MaxPool2D,
    MaxPool3D,
    MaxPoolWithArgmax,
    PnormPool2D,
    PnormPool2DGradient,
    Pooling2D,
    Pooling2DGradient,
    Window2D,
    Window3D,
    axes_of_windows,
)
from ops_core.trace import Tensor

_IMAGE = [[[[3, 7, 0, 2], [7, 7, 6, 0]]]]
_VOLUME = [[[[[1, 2]], [[8, 5]]]]]
_SIGNED = [[[[0, 0, 3, -4]]]]
_GRAD = [[[[6, 8]]]]
_BLOCKS: dict[str, Any] = {"kernel": [2, 2], "stride": [2, 2]}
_PAIRS: dict[str, Any] = {"kernel": [1, 2], "stride": [1, 2]}


def _samples(rank: int, with_grad: bool = False, **args: Any) -> list[Sample]:
    """One in each layout, with extents 7 that pool to 4, and one for the remaining kernel."""
    samples = []
    for data_format, before, after in ((0, (2, 3), ()), (1, (1,), (19,))):
        shapes = [(*before, *[extent] * rank, *after) for extent in (7, 4)]
        window: dict[str, Any] = {
            "kernel": 3,
            "stride": 2,
            "padding": 1,
            "data_format": data_format,
        }
        samples.append(Sample(shapes[: 1 + with_grad], **window, **args))
    if rank == 2 and not with_grad:
        samples.append(Sample([(1, 2, 8, 32)], kernel=2, stride=2, **args))
    elif rank == 2:
        shapes = [(1, 4, 4, 19), (1, 2, 2, 19)]
        samples.append(Sample(shapes, kernel=2, stride=2, data_format="NHWC", **args))
    return samples


def _pool(x: Tensor, args: Window2D | Window3D, pool: Pool) -> Tensor:
    return pool_windows(x, axes_of_windows(x, args), args.data_format, pool)


def _average(args: AvgPool2D | AvgPool3D | Pooling2D) -> Pool:
    return Pool("avg", args.divisor)


@op(
    java="MaxPooling2D",
    synonyms=["MaxPool2D", "MaxPool", "maxpool"],
    onnx="MaxPool",
    tensorflow=["MaxPool", "MaxPoolV2"],
    examples=[Example([_IMAGE], [[[[[7, 6]]]]], **_BLOCKS)],
    samples=_samples(2),
)
def maxpool2d(x: Number, args: MaxPool2D) -> Tensor:
    """The greatest cell of each window of a batch of images.

    With span = (kernel - 1) * dilation + 1, an output extent is
    floor((extent + 2 * padding - span) / stride) + 1. Padding never wins, and a window of padding
    alone is refused. A NaN anywhere in a window gives NaN. Same mode never pads by a negative
    amount, as ND4J does when the stride exceeds the span.
    """
    return _pool(x, args, Pool("max"))


maxpool2d_bp = backward(
    maxpool2d,
    "A window's gradient goes to its first maximum in row-major order, or to its first NaN. "
    "A `grad` of any shape but the forward output's is refused, though ND4J does not check it.",
    synonyms=["MaxPool2D_bp", "MaxPool_bp"],
    examples=[Example([_IMAGE, _GRAD], [[[[[0, 6, 0, 0], [0, 0, 8, 0]]]]], **_BLOCKS)],
    samples=_samples(2, with_grad=True),
)


@op(
    java="MaxPoolWithArgmax",
    tensorflow="MaxPoolWithArgmax",
    outputs=["output", Output("indices", lambda known: known.args.index_dtype)],
    examples=[Example([_IMAGE], [[[[[7, 6]]]], [[[[1, 6]]]]], **_BLOCKS)],
    samples=_samples(2),
)
def max_pool_with_argmax(x: Number, args: MaxPoolWithArgmax) -> list[Tensor]:
    """`maxpool2d`, and where each maximum lies.

    An index is flat within its image, channels included: (c * H + h) * W + w in NCHW, and
    (h * W + w) * C + c in NHWC. Ties go to the first cell in row-major order. ND4J only numbers
    the outputs in turn, which is right for a 1x1 window alone, and it ignores `data_format`.
    """
    rows, columns = axes_of_windows(x, args)
    if math.prod(x.shape[1:]) > np.iinfo(args.index_dtype).max:
        raise InvalidCallError(
            f"Images of shape {brief(x.shape[1:])} have more cells than int32 can number; "
            "set index_dtype to int64."
        )
    return maxima_and_places(x, rows, columns, args.data_format, np.dtype(args.index_dtype))


@op(
    java="AvgPooling2D",
    synonyms=["AvgPool2D", "AvgPool", "avgpool"],
    onnx="AveragePool",
    tensorflow="AvgPool",
    examples=[Example([[[[[2, 4, 8]]]]], [[[[[3, 6, 8]]]]], kernel=[1, 2], same_mode=True)],
    samples=_samples(2),
)
def avgpool2d(x: Real, args: AvgPool2D) -> Tensor:
    """The mean of each window of a batch of images.

    The windows are those of `maxpool2d`. With `include_padding`, padding counts as zeros, but the
    overhang of ceil mode does not count.
    """
    return _pool(x, args, _average(args))


avgpool2d_bp = backward(
    avgpool2d,
    "Each cell gets `grad` over the divisor from every window that holds it. "
    "A `grad` of any shape but the forward output's is refused, though ND4J does not check it.",
    examples=[Example([_SIGNED, _GRAD], [[[[[3, 3, 4, 4]]]]], **_PAIRS)],
    samples=_samples(2, with_grad=True),
)


@op(
    synonyms=["PnormPool2D", "PnormPool", "pnormpool"],
    examples=[Example([_SIGNED], [[[[[0, 5]]]]], p=2, **_PAIRS)],
    samples=[sample for p in (2, 1, 3) for sample in _samples(2, p=p)],
)
def pnormpool2d(x: Real, args: PnormPool2D) -> Tensor:
    """The p-norm of each window of a batch of images.

    (sum of |x|^p)^(1/p), over the windows of `maxpool2d`. The result is right whenever it fits
    its dtype, even if the powers would not.
    """
    return _pool(x, args, Pool("pnorm", p=args.p))


pnormpool2d_bp = backward(
    pnormpool2d,
    "`grad * sign(x) * (|x| / norm)^(p - 1)`, summed over the windows that hold a cell, and 0 "
    "where x is 0. In same mode ND4J forgets the padding and gives other values. Its epsilon, "
    "tArgs[0], is accepted and not used, as in ND4J.",
    PnormPool2DGradient,
    examples=[Example([_SIGNED, _GRAD], [[[[[0, 0, 4.8, -6.4]]]]], p=2, **_PAIRS)],
    samples=[sample for p in (2, 1, 3) for sample in _samples(2, with_grad=True, p=p)],
)


@op(
    java="Pooling2D",
    examples=[Example([_IMAGE], [[[[[6, 2]]]]], type="avg", **_BLOCKS)],
    samples=_samples(2, type="max"),
)
def pooling2d(x: Float, args: Pooling2D) -> Tensor:
    """`maxpool2d`, `avgpool2d` or `pnormpool2d`, as `type` says.

    `type` has no positional slot and no default, so a forwarded call cannot get the wrong pool.
    iArgs[9] is `divisor` for avg and `p` for pnorm; the other types ignore each of those.
    """
    return _pool(x, args, _average(args) if args.type == "avg" else Pool(args.type, p=args.p))


pooling2d_bp = backward(
    pooling2d,
    "It is `maxpool2d_bp`, `avgpool2d_bp` or `pnormpool2d_bp`, as `type` says.",
    Pooling2DGradient,
    java="Pooling2DDerivative",
    examples=[Example([_SIGNED, _GRAD], [[[[[6, 0, 8, 0]]]]], type="max", **_PAIRS)],
    samples=_samples(2, with_grad=True, type="avg"),
)


@op(
    java="MaxPooling3D",
    tensorflow="MaxPool3D",
    examples=[Example([_VOLUME], [[[[[[8]]]]]], kernel=[2, 1, 2])],
    samples=_samples(3),
)
def maxpool3dnew(x: Number, args: MaxPool3D) -> Tensor:
    """The greatest cell of each window of a batch of volumes.

    As `maxpool2d`, over depth, height and width.
    """
    return _pool(x, args, Pool("max"))


maxpool3dnew_bp = backward(
    maxpool3dnew,
    "As `maxpool2d_bp`, over depth, height and width.",
    examples=[Example([_VOLUME, [[[[[6]]]]]], [[[[[[0, 0]], [[6, 0]]]]]], kernel=[2, 1, 2])],
    samples=_samples(3, with_grad=True),
)


@op(
    java="AvgPooling3D",
    tensorflow="AvgPool3D",
    examples=[Example([_VOLUME], [[[[[[4]]]]]], kernel=[2, 1, 2])],
    samples=_samples(3),
)
def avgpool3dnew(x: Real, args: AvgPool3D) -> Tensor:
    """The mean of each window of a batch of volumes.

    As `avgpool2d`, over depth, height and width.
    """
    return _pool(x, args, _average(args))


avgpool3dnew_bp = backward(
    avgpool3dnew,
    "As `avgpool2d_bp`, over depth, height and width.",
    examples=[Example([_VOLUME, [[[[[8]]]]]], [[[[[[2, 2]], [[2, 2]]]]]], kernel=[2, 1, 2])],
    samples=_samples(3, with_grad=True),
)
