"""Convolutions with vectors along the pixels of a channel's plane, and not along the outputs."""

import math
from collections.abc import Sequence

from ops_core.families.convolution.patches import is_sparse, padded, patches
from ops_core.families.products import contract, woven_tile
from ops_core.families.windows import Axis
from ops_core.kernels.extents import rounded_up
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor
from ops_core.trace.shapes import dense_strides

_PLANE_PIXELS = 8 * LANES


def is_planar(x: Tensor) -> bool:
    """Whether each channel lies in a plane of its own."""
    return x.shape[-1] == 1 or (x.view.strides[-1] != 1 and x.view.strides[-2] == 1)


def _suits_shifting(x: Tensor, weights: Tensor, axes: Sequence[Axis]) -> bool:
    """Whether a copy of x for each tap along the rows costs less than cutting up the result."""
    *_, inputs, _, outputs = weights.shape
    copies = math.prod(axis.kernel for axis in axes[1:])
    return is_planar(x) and copies > 1 and 3 * copies * inputs <= outputs


def suits_planes(x: Tensor, weights: Tensor, axes: Sequence[Axis], is_wanted: bool) -> bool:
    *_, inputs, groups, outputs = weights.shape
    pixels = math.prod(axis.output for axis in axes)
    swept = axes[0].output * math.prod(axis.output + axis.span - 1 for axis in axes[1:])
    if any(axis.stride > 1 or is_sparse(axis) for axis in axes) or pixels < _PLANE_PIXELS:
        return False
    if _suits_shifting(x, weights, axes):
        swept = pixels
    if inputs == 1 and groups > 1:
        return 3 * groups * outputs * swept <= LANES * pixels
    depth = math.prod(weights.shape[:-2])
    run = inputs * (axes[-1].kernel if groups == axes[-1].dilation == 1 else 1)
    has_long_rows = is_planar(x) and swept < 1.4 * pixels
    if not has_long_rows and woven_tile(x.shape[0] * pixels, depth, run, outputs, x.dtype):
        return False
    if 1.25 * outputs * swept <= LANES * pixels:
        return True
    # A panel one vector wide is slower than its width.
    is_fuller = 1.1 * outputs * swept < max(rounded_up(outputs, LANES), 1.3 * LANES) * pixels
    is_free = is_planar(x) and (x.shape[-1] > 1 or is_wanted) and not weights.is_constant
    return is_free and (swept < 1.02 * pixels or is_fuller)


def _shifted_planes(x: Tensor, axes: Sequence[Axis], first: int) -> Tensor:
    """A plane for each tap along all but the first axis, with rows as long as the result's."""
    whole = axes[0]._replace(kernel=1, output=axes[0].output + axes[0].span - 1)
    windows, end = patches(x, [whole, *axes[1:]], first), first + len(axes)
    return windows.transpose([*range(first), *range(end, windows.ndim), *range(first, end)])


def along_planes(x: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Each padded plane is swept as one long row, and any sums that straddle its edges dropped."""
    *taps, inputs, groups, outputs = weights.shape
    images, rank, is_shifted = x.shape[0], len(axes), _suits_shifting(x, weights, axes)
    planes = (_shifted_planes if is_shifted else padded)(x.moveaxis(-1, 1), axes, 2).dense()
    image_step, plane_step, *inner_steps = dense_strides(planes.shape)
    steps = inner_steps[-rank:]
    length = 1 + sum((axis.output - 1) * step for axis, step in zip(axes, steps, strict=True))
    tap_steps = [axis.dilation * step for axis, step in zip(axes, steps, strict=True)]
    if is_shifted:
        tap_steps[1:] = inner_steps[1:rank]
    shifted = planes.view._replace(
        shape=(images, groups, inputs, *taps, length),
        strides=(image_step, inputs * plane_step, plane_step, *tap_steps, 1),
    )
    filters = weights.transpose([-2, -1, -3, *range(rank)])
    filters = filters.broadcast_to([images, *filters.shape])
    sums = contract(filters, Tensor(shifted), 2, pack=False, bias_by_row=True)
    kept = sums.view._replace(
        shape=(images, *(axis.output for axis in axes), groups * outputs),
        strides=(groups * outputs * length, *steps, length),
    )
    return Tensor(kept)
