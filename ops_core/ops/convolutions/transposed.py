"""Transposed convolutions, and their gradients."""

from collections.abc import Iterator, Sequence

from ops_core.declare import Example, Real, Sample, backward, op
from ops_core.errors import InvalidCallError
from ops_core.families.convolution.linear import spread
from ops_core.families.windows import Axis, same_padding, span_of
from ops_core.ops.convolutions.arguments import Deconv2D, Deconv3D, Transposed
from ops_core.ops.convolutions.layouts import (
    channels_last,
    check_channels,
    delivered,
    in_groups,
    taps_first,
)
from ops_core.trace import Tensor

_IMAGE, _TAPS, _GRAD = [[[[1, 2]]]], [[[[10]], [[1]]]], [[[[1, 2, 4]]]]
_IMAGE_GRAD, _TAPS_GRAD = [[[[12, 24]]]], [[[[5]], [[10]]]]


def _axes(extents: Sequence[int], kernel: Sequence[int], args: Transposed) -> Iterator[Axis]:
    """The windows of the convolution that leads from the result back to the input."""
    for place, (extent, taps) in enumerate(zip(extents, kernel, strict=True)):
        stride, dilation = args.stride[place], args.dilation[place]
        if args.same_mode:
            size = extent * stride
            before, after = same_padding(size, taps, stride, dilation)
        else:
            before, after = args.padding[place], (args.padding_end or args.padding)[place]
            size = (extent - 1) * stride + span_of(taps, dilation) - before - after
        size += args.output_padding[place]
        if size < min(extent, 1):
            raise InvalidCallError(
                f"With the padding {before} and {after} taken off, the result would have {size} "
                f"cells along spatial axis {place}, but it must have at least one."
            )
        yield Axis(size, taps, stride, dilation, before, after, extent)


def _deconvolution(x: Tensor, weights: Tensor, bias: Tensor | None, args: Transposed) -> Tensor:
    images, filters = channels_last(x, args.data_format), taps_first(weights, args)
    check_channels(images, filters.shape[-1], args)
    axes = list(_axes(images.shape[1:-1], filters.shape[:-2], args))
    return delivered(spread(images, in_groups(filters, args.groups), axes), bias, args.data_format)


@op(
    java="DeConv2D",
    widen=True,
    examples=[Example([_IMAGE, _TAPS], [[[[[10, 1, 20, 2]]]]], stride=[1, 2])],
    samples=[Sample([(2, 3, 4, 5), (3, 3, 5, 3), (5,)], stride=2, padding=1, output_padding=1)],
)
def deconv2d(x: Real, weights: Real, bias: Real | None, args: Deconv2D) -> Tensor:
    """The transposed convolution: each pixel adds its multiple of the filters to the result.

    The weights are those of the `conv2d` that leads back, so their O is this op's input channels
    and their I its output channels of one group. The padding is taken off the result, whose extent
    is (n - 1) * stride + (kernel - 1) * dilation + 1 - 2 * padding, or n * stride in same mode.
    """
    return _deconvolution(x, weights, bias, args)


deconv2d_bp = backward(
    deconv2d,
    java="DeConv2DDerivative",
    examples=[Example([_IMAGE, _TAPS, _GRAD], [_IMAGE_GRAD, _TAPS_GRAD])],
)


@op(
    java="DeConv3D",
    widen=True,
    examples=[Example([[_IMAGE], [_TAPS]], [[[[[[10, 21, 2]]]]]])],
    samples=[Sample([(2, 3, 2, 3, 4), (2, 3, 2, 5, 3), (5,)], stride=[2, 1, 2], same_mode=True)],
)
def deconv3d(x: Real, weights: Real, bias: Real | None, args: Deconv3D) -> Tensor:
    """The transposed convolution along three axes, as `deconv2d` is along two."""
    return _deconvolution(x, weights, bias, args)


deconv3d_bp = backward(
    deconv3d,
    java="DeConv3DDerivative",
    examples=[Example([[_IMAGE], [_TAPS], [_GRAD]], [[_IMAGE_GRAD], [_TAPS_GRAD]])],
)
