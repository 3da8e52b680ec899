"""The convolution and its two gradients. Each one's derivative is made of the other two."""

from collections.abc import Sequence

from ops_core.families.convolution import methods
from ops_core.families.windows import Axis
from ops_core.trace import Tensor, differentiable, full


def convolve(x: Tensor, weights: Tensor, axes: Sequence[Axis], in_planes: bool = False) -> Tensor:
    """The cross-correlation of zero-padded images with the weights.

    `in_planes` hints that the result is wanted so, which x cannot show if it has one channel.
    """
    groups, outputs = weights.shape[-2:]
    y = full([x.shape[0], *(axis.output for axis in axes), groups * outputs], 0, x.dtype)
    return differentiable(
        methods.forward(x, weights, axes, in_planes) if x.size and y.size else y,
        [x, weights],
        lambda grad: [spread(grad, weights, axes), correlate(x, grad, groups, axes)],
    )


def spread(y: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    """The transposed convolution, which is the gradient of `convolve` for its images."""
    inputs, groups = weights.shape[-3:-1]
    x = full([y.shape[0], *(axis.size for axis in axes), groups * inputs], 0, y.dtype)
    return differentiable(
        methods.transposed(y, weights, axes) if x.size and y.size else x,
        [y, weights],
        lambda grad: [convolve(grad, weights, axes), correlate(grad, y, groups, axes)],
    )


def correlate(x: Tensor, y: Tensor, groups: int, axes: Sequence[Axis]) -> Tensor:
    """The gradient of `convolve` for its weights, where `y` is that of its result."""
    channels = (x.shape[-1] // groups, groups, y.shape[-1] // groups)
    zeros = full([*(axis.kernel for axis in axes), *channels], 0, x.dtype)
    return differentiable(
        methods.weight_gradient(x, y, groups, axes) if x.size and y.size else zeros,
        [x, y],
        lambda grad: [spread(y, grad, axes), convolve(x, grad, axes)],
    )
