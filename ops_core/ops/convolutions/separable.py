"""Convolutions that filter each channel on its own, and their gradients."""

from ops_core.declare import Example, Float, Output, Real, Sample, backward, op, pull_back
from ops_core.families.convolution.linear import convolve
from ops_core.ops.convolutions.arguments import Depthwise2D
from ops_core.ops.convolutions.layouts import channels_last, check_channels, delivered, taps_first
from ops_core.ops.convolutions.plain import pointwise
from ops_core.trace import Tensor

_IMAGE, _TAPS, _GRAD = [[[[1, 2, 4]]]], [[[[10]], [[1]]]], [[[[1, 2]]]]
_GRADIENTS = [[[[[10, 21, 2]]]], [[[[5]], [[10]]]]]


@op(
    java="DepthwiseConv2D",
    tensorflow="DepthwiseConv2dNative",
    widen=True,
    examples=[Example([_IMAGE, [[[[10, -1]], [[1, 1]]]]], [[[[[12, 24]], [[1, 2]]]]])],
    samples=[Sample([(2, 3, 7, 17), (3, 3, 3, 2), (6,)], stride=2, padding=1)],
)
def depthwise_conv2d(x: Real, weights: Real, bias: Real | None, args: Depthwise2D) -> Tensor:
    """The convolution of each channel with filters of its own.

    The weights' O is the number m of filters a channel. Filter j of channel c gives the output
    channel c * m + j.
    """
    images, filters = channels_last(x, args.data_format), taps_first(weights, args)
    check_channels(images, filters.shape[-2], args)
    axes = args.axes(images.shape[1:-1], filters.shape[:-2])
    return delivered(convolve(images, filters[..., None, :, :], axes), bias, args.data_format)


depthwise_conv2d_bp = backward(
    depthwise_conv2d,
    java="DepthwiseConv2DBp",
    examples=[Example([_IMAGE, _TAPS, _GRAD], _GRADIENTS)],
    samples=[Sample([(2, 9, 9, 19), (3, 3, 19, 1), (2, 4, 4, 19)], stride=2, data_format="NHWC")],
)


@op(
    java="SConv2D",
    widen=True,
    examples=[Example([_IMAGE, _TAPS, [[[[1, -1]]]]], [[[[[12, 24]], [[-12, -24]]]]])],
    samples=[Sample([(2, 3, 6, 5), (3, 2, 3, 2), (1, 1, 6, 4), (4,)], same_mode=True)],
)
def sconv2d(
    x: Real, depth_weights: Real, point_weights: Real | None, bias: Real | None, args: Depthwise2D
) -> Tensor:
    """The separable convolution: `depthwise_conv2d`, then `pointwise_conv2d`, then the bias.

    A third and last input that has fewer than 4 axes is the bias. With one input channel ND4J
    skips the pointwise step; here it is always taken.
    """
    if point_weights is not None and bias is None and point_weights.ndim < 4:
        point_weights, bias = None, point_weights
    filtered: Tensor = depthwise_conv2d.function(
        x, depth_weights, bias if point_weights is None else None, args
    )
    if point_weights is None:
        return filtered
    return pointwise(filtered, point_weights, bias, args.data_format, args.weights_format)


@op(
    java="SConv2DDerivative",
    widen=True,
    outputs=[
        "x_grad",
        "depth_weights_grad",
        Output("point_weights_grad", count=lambda known: len(known.dtypes["point_weights"])),
        Output("bias_grad", count=lambda known: len(known.dtypes["bias"])),
    ],
    examples=[Example([_IMAGE, _GRAD, _TAPS], _GRADIENTS)],
)
def sconv2d_bp(
    x: Float,
    grad: Float,
    depth_weights: Float,
    point_weights: Float | None,
    bias: Float | None,
    args: Depthwise2D,
) -> list[Tensor]:
    """The gradient of `sconv2d`, given the upstream gradient `grad`, which here comes second."""
    inputs = [x, depth_weights, point_weights, bias]
    return pull_back(lambda *given: sconv2d.function(*given, args), inputs, grad)
