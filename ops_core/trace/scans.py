"""Cumulative sums and products over sorted axes, taken together in row-major order."""

import math
from collections.abc import Sequence

from ops_core.dtypes import FLOAT64, Array, Shape, widened
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.reduce import reducers
from ops_core.kernels.reduce.reducers import Reducer
from ops_core.kernels.reduce.scans import (
    ACROSS,
    ALONG,
    LONGEST_RUN,
    ONE_BY_ONE,
    SIDE_BY_SIDE,
    WIDEST_TILE,
    Scan,
    scan_loop,
)
from ops_core.kernels.target import LANES
from ops_core.trace.autodiff import differentiable
from ops_core.trace.reduction_lowering import NEAR_BYTES
from ops_core.trace.routines import compute
from ops_core.trace.tensor import Tensor

_SHORTEST_VECTOR_ROW = 6
_NARROWEST_TILE = 96
_ENOUGH_ITEMS = 4
_FEWEST_BAND_ROWS, _NEAR_BAND_ROWS, _BAND_SIZE = 4, 12, 512
_ENOUGH_ROWS, _FULL_ENOUGH = 2 * LANES, LANES * 3 // 4


class Slices:
    """Sees a shape as [outer, length, inner], where a slice over `axes` lies along the middle."""

    def __init__(self, shape: Shape, axes: Shape) -> None:
        end = max(axes, default=-1) + 1
        before = [axis for axis in range(end) if axis not in axes]
        groups = (before, axes, range(end, len(shape)))
        self._order = [axis for group in groups for axis in group]
        self._moved = [shape[axis] for axis in self._order]
        self.shape = tuple(math.prod(shape[axis] for axis in group) for group in groups)

    def lined_up(self, x: Tensor) -> Tensor:
        return x.transpose(self._order).reshape(self.shape)

    def restored(self, x: Tensor) -> Tensor:
        inverse = sorted(range(len(self._order)), key=self._order.__getitem__)
        return x.reshape(self._moved).transpose(inverse)


def cumsum(x: Tensor, axes: Shape, exclusive: bool = False, reverse: bool = False) -> Tensor:
    sums = _scan(reducers.total(x.dtype, x.dtype), [x], axes, exclusive, reverse)
    return differentiable(sums, [x], lambda grad: [cumsum(grad, axes, exclusive, not reverse)])


def cumprod(x: Tensor, axes: Shape, exclusive: bool = False, reverse: bool = False) -> Tensor:
    def pullback(grad: Tensor) -> list[Tensor]:
        # The factors before a value, times a sum over those after it: nothing is divided.
        wide, grad = x.astype(widened(x.dtype)), grad.astype(widened(x.dtype))
        later = _recurrence(wide, grad if exclusive else wide * grad, axes, not reverse)
        return [cumprod(wide, axes, True, reverse) * (later if exclusive else grad + later)]

    reducer = reducers.product_of(math.prod(x.shape[axis] for axis in axes), x.dtype, x.dtype)
    products = _scan(reducer, [x], axes, exclusive, reverse)
    return differentiable(products, [x], pullback)


def _recurrence(factors: Tensor, terms: Tensor, axes: Shape, reverse: bool) -> Tensor:
    """Starts at 0, and `r[i + 1] = factors[i] * r[i] + terms[i]`."""

    def pullback(grad: Tensor) -> list[Tensor]:
        carried = _recurrence(factors, grad, axes, not reverse)
        return [carried * result, carried]

    reducer, in_order = reducers.recurrence(terms.dtype), terms.dtype == FLOAT64
    scanned = _scan(reducer, [factors, terms], axes, True, reverse, in_order)
    result = differentiable(scanned, [factors, terms], pullback)
    return result


def _scan(
    reducer: Reducer,
    operands: Sequence[Tensor],
    axes: Shape,
    exclusive: bool,
    reverse: bool,
    in_order: bool = False,
) -> Tensor:
    """`in_order` is for where a regrouped product could overflow though no result does."""
    if not operands[0].size:
        return operands[0]
    slices = Slices(operands[0].shape, axes)
    outer, length, inner = slices.shape
    if 1 < inner < LANES // 4 and length > LONGEST_RUN:  # few lanes would be busy
        rows = [slices.lined_up(x).transpose((0, 2, 1)) for x in operands]
        scanned = _scan(reducer, rows, (2,), exclusive, reverse, in_order)
        return slices.restored(scanned.transpose((0, 2, 1)))
    way, tile, items = _way(outer, length, inner, in_order)
    size = outer * length * inner
    is_near = operands[0].spec.nbytes <= NEAR_BYTES and operands[0].dtype != FLOAT64
    band = max(_NEAR_BAND_ROWS if is_near else _FEWEST_BAND_ROWS, _BAND_SIZE // min(tile, inner))
    band = length if length <= 3 * band else band
    head, stride = ((length - 1) * inner, -inner) if reverse else (0, inner)
    taken, shift = length - exclusive, exclusive * stride
    scan = Scan(way, length, inner, tile, band, head, stride, taken, shift)
    loop = scan_loop(reducer)
    start = BoundKernel(loop, items, 4 * size // items + 64, scan)

    def run(*arrays: Array) -> None:
        start(arrays[0], arrays[-2], arrays[-1])

    lined_up = [slices.lined_up(x) for x in operands]
    return slices.restored(compute(run, lined_up, lined_up[0].spec, work=size, launches_only=True))


def _way(outer: int, length: int, inner: int, in_order: bool) -> tuple[int, int, int]:
    """With its tile, and the number of items."""
    is_staged = inner == 1 or (inner < _FULL_ENOUGH and length * inner <= LONGEST_RUN)
    if is_staged and outer >= _ENOUGH_ROWS:
        blocks = max(1, LONGEST_RUN // (length * inner))
        return SIDE_BY_SIDE, blocks, -(-outer // (blocks * LANES))
    if inner == 1:
        return ONE_BY_ONE if in_order or length < _SHORTEST_VECTOR_ROW else ALONG, 1, outer
    wanted = min(-(-_ENOUGH_ITEMS // outer), inner // _NARROWEST_TILE)
    tile = -(-inner // (LANES * max(wanted, -(-inner // WIDEST_TILE)))) * LANES
    return ACROSS, tile, outer * -(-inner // tile)
