"""Convolutions over one, two and three axes, and their gradients."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, Float, IArg, Index, Real, Sample, backward, op
from ops_core.declare.backward import check_grad_shape
from ops_core.errors import InvalidCallError, brief
from ops_core.families.convolution.linear import convolve, spread
from ops_core.families.windows import DATA_FORMAT, Axis, Format2D, is_channels_last
from ops_core.ops.convolutions.arguments import (
    WEIGHTS_FORMAT,
    Conv1D,
    Conv2D,
    Conv3D,
    Convolution,
    WeightsFormat,
)
from ops_core.ops.convolutions.layouts import (
    channels_last,
    check_channels,
    delivered,
    in_groups,
    taps_first,
)
from ops_core.trace import Tensor, full

_ROW, _TAPS, _GRAD = [1, 2, 4], [[[10]], [[1]]], [1, 2]


def _operands(
    x: Tensor, weights: Tensor, args: Convolution
) -> tuple[Tensor, Tensor, tuple[Axis, ...]]:
    images = channels_last(x, args.data_format)
    taps = taps_first(weights, args)
    groups = args.groups or max(images.shape[-1] // max(taps.shape[-2], 1), 1)
    filters = in_groups(taps, groups)
    check_channels(images, filters.shape[-3] * groups, args)
    return images, filters, args.axes(images.shape[1:-1], filters.shape[:-3])


def convolution(x: Tensor, weights: Tensor, bias: Tensor | None, args: Convolution) -> Tensor:
    y = convolve(*_operands(x, weights, args), in_planes=not is_channels_last(args.data_format))
    return delivered(y, bias, args.data_format)


@op(
    java="Conv1D",
    widen=True,
    examples=[Example([[[_ROW]], _TAPS], [[[[1, 12, 24]]]], causal=True)],
    samples=[Sample([(2, 3, 11), (3, 3, 5), (5,)], stride=2, causal=True)],
)
def conv1d(x: Real, weights: Real, bias: Real | None, args: Conv1D) -> Tensor:
    """The convolution along one axis, as `conv2d` is along two."""
    return convolution(x, weights, bias, args)


conv1d_bp = backward(
    conv1d,
    java="Conv1DDerivative",
    examples=[Example([[[_ROW]], _TAPS, [[_GRAD]]], [[[[10, 21, 2]]], [[[5]], [[10]]]])],
)


@op(
    java="Conv2D",
    onnx="Conv",
    tensorflow="Conv2D",
    widen=True,
    examples=[Example([[[[_ROW]]], [_TAPS], [0.5]], [[[[[12.5, 24.5]]]]])],
    samples=[
        Sample([(2, 3, 7, 6), (3, 2, 3, 5), (5,)], padding=[1, 0], dilation=[1, 2]),
        Sample([(1, 14, 15, 24), (3, 3, 24, 64)], same_mode=True, data_format="NHWC"),
        Sample([(1, 12, 6, 8), (64, 6, 2, 2)], stride=2, groups=2, weights_format="OIYX"),
    ],
)
def conv2d(x: Real, weights: Real, bias: Real | None, args: Conv2D) -> Tensor:
    """The convolution of images with a bank of filters, plus a bias for each output channel.

    The filters are not flipped, and the padding is zeros. With `groups`, the weights' I is the
    input channels of one group. In same mode the padding is never negative, where ND4J skips cells
    if the stride is well above the kernel.
    """
    return convolution(x, weights, bias, args)


conv2d_bp = backward(
    conv2d,
    java="Conv2DDerivative",
    examples=[Example([[[[_ROW]]], [_TAPS], [[[_GRAD]]]], [[[[[10, 21, 2]]]], [[[[5]], [[10]]]]])],
    samples=[Sample([(2, 9, 8, 20), (3, 3, 20, 40), (40,), (2, 7, 6, 40)], data_format="NHWC")],
)


@op(widen=True, examples=[Example([[1, 1, 1, 3], [_TAPS], [[[_GRAD]]]], [[[[[10, 21, 2]]]]])])
def conv2d_input_bp(input_shape: Index, weights: Float, grad: Float, args: Conv2D) -> Tensor:
    """The gradient of `conv2d` for its images, of which only the shape is needed."""
    if input_shape.shape != (4,):
        raise InvalidCallError(
            f"The first input has shape {brief(input_shape.shape)}, but must list 4 extents."
        )
    x = full(input_shape.ints(), 0, grad.dtype)
    check_grad_shape(grad, convolution(x, weights, None, args))
    _, filters, axes = _operands(x, weights, args)
    upstream = channels_last(grad, args.data_format, "grad")
    return delivered(spread(upstream, filters, axes), None, args.data_format)


@op(
    java="DeConv2DTF",
    tensorflow="Conv2DBackpropInput",
    widen=True,
    examples=conv2d_input_bp.examples,
)
def deconv2d_tf(output_shape: Index, weights: Real, x: Real, args: Conv2D) -> Tensor:
    """The transposed convolution as TensorFlow states it, which is `conv2d_input_bp`."""
    y: Tensor = conv2d_input_bp.function(output_shape, weights, x, args)
    return y


@op(
    java="Conv3D",
    tensorflow="Conv3D",
    widen=True,
    examples=[Example([[[[[_ROW]]]], [[_TAPS]]], [[[[[[12, 24]]]]]])],
    samples=[Sample([(2, 3, 4, 5, 4), (2, 3, 2, 3, 5), (5,)], same_mode=True, stride=[2, 1, 1])],
)
def conv3dnew(x: Real, weights: Real, bias: Real | None, args: Conv3D) -> Tensor:
    """The convolution along three axes, as `conv2d` is along two."""
    return convolution(x, weights, bias, args)


conv3dnew_bp = backward(
    conv3dnew,
    java="Conv3DDerivative",
    examples=[
        Example(
            [[[[[_ROW]]]], [[_TAPS]], [[[[_GRAD]]]]], [[[[[[10, 21, 2]]]]], [[[[[5]], [[10]]]]]]
        )
    ],
)


class Pointwise(Args):
    data_format: Annotated[Format2D, IArg(0)] = Field("NCHW", description=DATA_FORMAT)
    weights_format: Annotated[WeightsFormat, IArg(1)] = WEIGHTS_FORMAT


def pointwise(
    x: Tensor, weights: Tensor, bias: Tensor | None, data_format: str, weights_format: str
) -> Tensor:
    settings = {"kernel": 1, "data_format": data_format, "weights_format": weights_format}
    return convolution(x, weights, bias, Conv2D.model_validate(settings))


@op(
    widen=True,
    examples=[Example([[[[[1, 2]]]], [[[[10], [1]]]]], [[[[[12]]]]], data_format="NHWC")],
    samples=[Sample([(2, 3, 4, 5), (1, 1, 3, 7), (7,)])],
)
def pointwise_conv2d(x: Real, weights: Real, bias: Real | None, args: Pointwise) -> Tensor:
    """`conv2d` with a 1x1 window: the same linear map of the channels at every pixel."""
    return pointwise(x, weights, bias, args.data_format, args.weights_format)
