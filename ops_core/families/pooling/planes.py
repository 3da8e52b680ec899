"""Pools over the two axes of `Images`, as steps of a trace."""

import functools
import math
from typing import Literal, NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT64, Array, DType, Spec, widened
from ops_core.families.pooling.launch import Arithmetic, choose_launch
from ops_core.families.pooling.schedule import Direction
from ops_core.families.pooling.taps import Divisor
from ops_core.families.pooling.tiling import Images
from ops_core.families.windows import UNIT_AXIS, Axis
from ops_core.kernels.pooling.magnitudes import magnitude_range
from ops_core.trace import Tensor, compute, differentiable

Kind = Literal["max", "avg", "pnorm"]
# Along one axis. Sums of more terms than this would drift in float32.
_LONGEST_SHORT_SUM = 256
# The part of a dtype's exponents that powers may use; the rest is for sums and gradients.
_POWER_ROOM = 0.75
# Each order up to this one has kernels of its own.
_HIGHEST_PLAIN_ORDER = 12
_SHORT_ROW, _LARGE_BLOCK, _TINY_IMAGE, _STACK = 6, 16, 64, 256  # elements


class Pool(NamedTuple):
    kind: Kind
    divisor: Divisor = None  # without one, an average is a sum
    p: int = 1


def _most_terms(images: Images) -> int:
    return max(min(axis.kernel, max(axis.size, axis.output)) for axis in images[1:3])


def _summed_in(images: Images, dtype: DType) -> DType:
    return FLOAT64 if _most_terms(images) > _LONGEST_SHORT_SUM else widened(dtype)


def _arithmetic(
    pool: Pool, images: Images, direction: Direction, dtype: DType
) -> Arithmetic | None:
    """None where it depends on the values."""
    if pool.kind == "max":
        return Arithmetic("max", widened(dtype), 1.0)
    working = _summed_in(images, dtype)
    if pool.kind == "avg":
        # Terms and divisors shrink by the same power of two, so that no sum overflows.
        shrinks = pool.divisor and direction == "fold"
        return Arithmetic(
            "sum", working, 0.25 ** _most_terms(images).bit_length() if shrinks else 1.0
        )
    if pool.p > _HIGHEST_PLAIN_ORDER:
        return Arithmetic("scaled norm", FLOAT64, float(pool.p))
    return Arithmetic(1, working, 1.0) if pool.p == 1 else None


def _norm_arithmetic(p: int, images: Images, x: Array) -> Arithmetic:
    least, greatest = magnitude_range(x)
    exponent = p * max(-math.log2(least), math.log2(greatest)) if greatest else 0
    for dtype in (_summed_in(images, x.dtype), FLOAT64):
        if exponent < _POWER_ROOM * np.finfo(dtype).maxexp:
            return Arithmetic(p, dtype, 1.0)
    return Arithmetic("scaled norm", FLOAT64, float(p))


def _step(
    direction: Direction, images: Images, pool: Pool, operands: list[Tensor], spec: Spec
) -> Tensor:
    """A spread may have, before the upstream gradient, an operand that only lends its memory."""
    launch = choose_launch(images, direction, pool.divisor, spec.dtype, pool.kind == "max")
    lenders = len(operands) - 1 if direction == "spread" else 0

    prepared, usual = (
        functools.cache(launch.prepared),
        _arithmetic(pool, images, direction, spec.dtype),
    )

    def run(*arrays: Array) -> None:
        prepared(usual or _norm_arithmetic(pool.p, images, arrays[0]))(*arrays[lenders:])

    is_slow = pool.kind == "pnorm" and pool.p > _HIGHEST_PLAIN_ORDER
    overwrites = lenders or (direction == "route" and launch.works_in_place)
    return compute(
        run,
        operands,
        spec,
        work=launch.work * (64 if is_slow else 1),
        scratch_bytes=launch.scratch_bytes,
        overwrites=(0,) if overwrites else (),
        launches_only=usual is not None,
    )


def _partition(count: int, length: int) -> Axis:
    return Axis(count * length, length, length, dilation=1, before=0, after=0, output=count)


def _is_partition(axis: Axis) -> bool:
    """Whether every cell lies in exactly one window, and no padding in any."""
    is_solid = axis.dilation == 1 and axis.before == 0 and axis.size == axis.output * axis.kernel
    return is_solid and (axis.output == 1 or axis.stride == axis.kernel)


def _stacked(images: Images) -> Images:
    """Tiny images are mostly overhead, so several become one where no window would cross them."""
    batch, rows, columns, channels = images
    size = rows.size * columns.size * channels
    if size > _TINY_IMAGE or not images.transposed or not _is_partition(rows):
        return images
    count = max(n for n in range(1, _STACK // size + 1) if batch % n == 0)
    if columns.size <= _SHORT_ROW and rows.output == columns.output == 1 and _is_partition(columns):
        return Images(batch // count, UNIT_AXIS, _partition(count, size // channels), channels)
    return Images(batch // count, _partition(count * rows.output, rows.kernel), columns, channels)


def _is_in_blocks(images: Images) -> bool:
    rows, columns = images.rows, images.columns
    return (
        _is_partition(rows)
        and _is_partition(columns)
        and rows.kernel * columns.kernel >= _LARGE_BLOCK
    )


def _over_blocks(grad: Tensor, images: Images, pool: Pool, dtype: DType) -> Tensor:
    """The average's gradient, which a copy spreads faster than transposed tiles would."""
    batch, rows, columns, channels = images
    if pool.divisor:
        grad = grad.astype(widened(dtype)) / (rows.kernel * columns.kernel)
    shares = grad.astype(dtype).reshape((batch * rows.output, 1, columns.output, 1, channels))
    return shares.broadcast_to(
        (batch * rows.output, rows.kernel, columns.output, columns.kernel, channels)
    )


def pool_planes(x: Tensor, images: Images, pool: Pool, dtype: DType, x_is_at_hand: bool) -> Tensor:
    """`x` is not empty. An average's gradient takes its memory, if it need not be computed."""
    images = _stacked(images)
    x = x.reshape((images.batch, images.rows.size, images.columns.size, images.channels))
    pooled = (images.batch, images.rows.output, images.columns.output, images.channels)

    def pullback(grad: Tensor) -> list[Tensor]:
        if pool.kind != "avg":
            return [_step("route", images, pool, [x, grad], x.spec)]
        if images.transposed and _is_in_blocks(images):
            return [_over_blocks(grad, images, pool, x.dtype).reshape(x.shape)]
        operands = [x, grad] if x_is_at_hand and x.view.is_dense else [grad]
        spread = _step("spread", images, pool, operands, x.spec)
        again = functools.partial(pool_planes, images=images, pool=pool, dtype=dtype)
        return [differentiable(spread, [grad], lambda g: [again(g, x_is_at_hand=False)])]

    return differentiable(_step("fold", images, pool, [x], Spec(dtype, pooled)), [x], pullback)
