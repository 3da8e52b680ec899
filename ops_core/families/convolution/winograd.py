"""When a 3x3 convolution is worth Winograd's transform, and the step that runs it."""

from collections.abc import Sequence

import numpy as np

from ops_core.dtypes import Array, Spec
from ops_core.families.jobs import Job, dense, finishing_step
from ops_core.families.products import (
    PRODUCTS_A_COST,
    best_tile,
    even_block,
    packed,
)
from ops_core.families.windows import Axis
from ops_core.kernels.convolving.winograd import (
    POINTS,
    Patching,
    Places,
    transform_weights,
    winograd,
)
from ops_core.kernels.extents import rounded_up
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, compute

_CHANNELS = range(24, 1025)
_LEAST_OUTPUT_BYTES = 5 * LANES  # of a pixel; fewer do not repay the transform of the inputs
_BLOCK_PATCHES = 30
# The transformed weights are larger, and must be used often enough to pay for reading or making.
_FEWEST_PATCHES, _FEWEST_PATCHES_IF_CONSTANT = 48, 32


def _patch_count(x: Tensor, axes: Sequence[Axis]) -> int:
    return x.shape[0] * -(-axes[0].output // 2) * -(-axes[1].output // 2)


def suits_winograd(x: Tensor, weights: Tensor, axes: Sequence[Axis]) -> bool:
    *_, channels, groups, outputs = weights.shape
    if [(axis.kernel, axis.stride, axis.dilation) for axis in axes] != [(3, 1, 1)] * 2:
        return False
    fewest = _FEWEST_PATCHES_IF_CONSTANT if weights.is_constant else _FEWEST_PATCHES
    has_outputs = outputs * x.dtype.itemsize >= _LEAST_OUTPUT_BYTES
    is_wide = groups == 1 and channels in _CHANNELS and has_outputs
    return is_wide and _patch_count(x, axes) >= fewest


def _transformed(weights: Tensor) -> Tensor:
    panels, _, channels, width = weights.shape

    def run(weights: Array, out: Array) -> None:
        transform_weights(panels * channels, 2 * POINTS * width, weights, out)

    spec = Spec(weights.dtype, (panels, POINTS, channels, width))
    return compute(run, [weights], spec, work=spec.size, launches_only=True)


def by_winograd(x: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    *_, channels, _, outputs = weights.shape
    dtype, patches = x.dtype, _patch_count(x, axes)
    tile = best_tile(patches, outputs, dtype)
    panels = -(-outputs // tile.width)
    weights = packed(weights[..., 0, :], 0, tile.width).reshape([panels, 9, channels, tile.width])
    block = even_block(patches, tile, _BLOCK_PATCHES, panels)
    # An odd number of vectors, so that patches fall into different sets of the cache.
    pitch = POINTS * rounded_up(channels, LANES) + LANES
    patching = Patching(axes[0].before, axes[1].before, block, pitch)
    starts = np.arange(POINTS)[:, None] * rounded_up(channels, LANES) + np.arange(block) * pitch
    places = Places(starts, np.arange(1))
    room = [Spec(dtype, (block, pitch)), Spec(dtype, (POINTS, block + 1, tile.width))]
    items = panels * -(-patches // block)
    cost = POINTS * block * tile.width * channels // PRODUCTS_A_COST
    spec = Spec(dtype, (x.shape[0], axes[0].output, axes[1].output, outputs))
    job = Job(winograd(*tile), items, cost, spec.size * 9 * channels, (patching, places), room)
    return finishing_step(job, [dense(x), weights, _transformed(weights)], spec, outputs)
