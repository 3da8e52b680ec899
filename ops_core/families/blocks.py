"""Moving each position within the blocks of an image into the batch, and back.

Both are a transposition beside a padding or a crop. For few positions, each is copied straight to
its places instead, which saves a pass.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.families.padding import Margins, cropped, padded
from ops_core.families.parameters import pairs
from ops_core.trace import Tensor, assemble, differentiable, full

_MOST_POSITIONS = 16
_Slices = tuple[slice, ...]


def divided(extent: int, block: int, what: str) -> int:
    if extent % block:
        raise InvalidCallError(f"The {what} is {extent}, but must be a multiple of {block}.")
    return extent // block


def _check_blocks(x: Tensor, blocks: Shape) -> None:
    if len(blocks) >= x.ndim or min(blocks, default=1) < 1:
        raise InvalidCallError(
            f"block_shape is {brief(blocks)}, but must be positive, with no more values than the "
            f"shape {brief(x.shape)} has axes after the batch."
        )


def to_batch(x: Tensor, blocks: Shape, paddings: Tensor) -> Tensor:
    _check_blocks(x, blocks)
    count, margins = len(blocks), pairs(paddings, "paddings", len(blocks))
    if any(min(ends) < 0 for ends in margins):
        raise InvalidCallError(f"paddings is {brief(margins)}, but none may be negative.")
    batch, rest = x.shape[0], x.shape[1 + count :]
    whole = padded(x, [(0, 0), *margins, *[(0, 0)] * len(rest)])
    grid = [
        divided(whole.shape[axis], block, f"padded extent of axis {axis}")
        for axis, block in enumerate(blocks, 1)
    ]
    factors = whole.reshape(
        [batch, *itertools.chain(*zip(grid, blocks, strict=True)), math.prod(rest)]
    )
    moved = factors.transpose(_blocks_first(count))
    result = moved.reshape([batch * math.prod(blocks), *grid, *rest])
    if x.size in (0, result.size) or math.prod(blocks) > _MOST_POSITIONS:
        return result
    pieces, zero = [], full((), 0, x.dtype)
    for cells, steps in _positions(x.shape, blocks, margins):
        pieces.append((steps, x[cells]))
        for axis in range(1, len(steps)):
            sides = slice(steps[axis].start), slice(steps[axis].stop, None)
            pieces += [((*steps[:axis], side), zero) for side in sides]
    return differentiable(assemble(result.spec, pieces), [result], lambda grad: [grad])


def to_space(x: Tensor, blocks: Shape, crops: Tensor) -> Tensor:
    _check_blocks(x, blocks)
    count = len(blocks)
    batch = divided(x.shape[0], math.prod(blocks), "batch")
    grid, rest, order = x.shape[1 : 1 + count], x.shape[1 + count :], _blocks_first(count)
    factors = x.reshape([*blocks, batch, *grid, math.prod(rest)])
    moved = factors.transpose([order.index(axis) for axis in range(len(order))])
    whole = moved.reshape(
        [batch, *(n * block for n, block in zip(grid, blocks, strict=True)), *rest]
    )
    margins = pairs(crops, "crops", count)
    result = cropped(whole, [(0, 0), *margins])
    if result.size in (0, x.size) or math.prod(blocks) > _MOST_POSITIONS:
        return result
    pieces = [(cells, x[steps]) for cells, steps in _positions(result.shape, blocks, margins)]
    return differentiable(assemble(result.spec, pieces), [result], lambda grad: [grad])


def _positions(
    shape: Shape, blocks: Shape, margins: Sequence[Margins]
) -> Iterator[tuple[_Slices, _Slices]]:
    """For each position, its cells in images of that shape, and where they lie in the batch."""
    batch, *extents = shape[: 1 + len(blocks)]
    for count, position in enumerate(itertools.product(*map(range, blocks))):
        cells, steps = [slice(None)], [slice(count * batch, (count + 1) * batch)]
        for place, block, ends, extent in zip(position, blocks, margins, extents, strict=True):
            step, first = divmod(place - ends[0], block)
            cells.append(slice(first, None, block))
            steps.append(slice(-step, len(range(first, extent, block)) - step))
        yield tuple(cells), tuple(steps)


def _blocks_first(count: int) -> list[int]:
    """From [batch, grid, block, grid, block, ..., rest] to [blocks..., batch, grids..., rest]."""
    return [*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)]
