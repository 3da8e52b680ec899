"""How a reduction is cut into items. The cuts depend on its shape and strides alone."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import Array
from ops_core.kernels import memory
from ops_core.kernels.kernel import Variant, launch
from ops_core.kernels.reduce.axes import WIDEST_TILE, Sizes, reduce_loop
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, signature_of
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import coalesced, walk_of
from ops_core.trace.nodes import Reduction

_ENOUGH_ITEMS = 16
_SMALLEST_ITEM, _LARGEST_ITEM = 2**15, 2**22  # in elements
_SHORTEST_CHUNK = 64
_GATHER_COST = 12  # against a load of neighbouring elements


class _Layout(NamedTuple):
    sizes: Sizes
    items: Array
    inner: Array
    item_count: int


def lower_reduction(
    node: Reduction,
) -> tuple[Callable[[tuple[Array, ...], tuple[Array, ...]], None], int, int, Variant]:
    """What runs it, its work, its scratch bytes, and its kernel."""
    sizes, items, inner, item_count = _layout(node)
    kernel = reduce_loop(node.formula, len(node.operands), node.reducer)
    state = node.reducer.start.result_dtypes
    fixed = (sizes, items, inner, node.uniforms)
    groups = [view.dtype for view in node.operands], state, node.reducer.finish.result_dtypes
    signature = (
        *signature_of((False, *fixed)),
        *((tuple, *((dtype, FLAT) for dtype in group)) for group in groups),
    )
    work = sizes.outputs * max(sizes.slice, 1) * (node.formula.cost + node.reducer.step.cost - 1)
    cost = work // item_count + 20 * LANES
    no_partials = tuple(np.empty(0, dtype) for dtype in state)
    partial_count = sizes.chunks * sizes.outputs if sizes.chunks > 1 else 0
    code: Code | None = None  # compiled only once the plan has been admitted

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        nonlocal code
        code = code or kernel.code(signature)
        if not partial_count:
            launch(code, item_count, cost, (False, *fixed, operands, no_partials, results))
            return
        partials = tuple([memory.empty((partial_count,), dtype) for dtype in state])
        args = (*fixed, operands, partials, results)
        launch(code, item_count, cost, (False, *args))
        launch(code, -(-sizes.outputs // LANES), sizes.chunks * LANES, (True, *args))

    return run, work, partial_count * sum(dtype.itemsize for dtype in state), (kernel, signature)


def _layout(node: Reduction) -> _Layout:
    def merged(axes: Sequence[int]) -> list[list[int]]:
        strides = [tuple(view.strides[axis] for axis in axes) for view in node.operands]
        return coalesced(tuple(node.shape[axis] for axis in axes), strides)

    def reach(axis: int) -> int:
        return max((abs(view.strides[axis]) for view in node.operands), default=0)

    length = math.prod(node.shape[axis] for axis in node.axes)
    order = node.axes if node.reducer.reads_position else sorted(node.axes, key=reach, reverse=True)
    reduced = merged(order if length else [])
    kept = merged([axis for axis in range(len(node.shape)) if axis not in node.axes])
    along = _lane_cost(reduced[-1]) + 2 * LANES / max(length, 1) < _lane_cost(kept[-1])

    outputs, (row, *steps) = math.prod(axis[0] for axis in kept), kept[-1]
    tile = LANES if along else _even_part(row, -(-row // WIDEST_TILE))
    tiles = outputs // row * -(-row // tile)
    chunk = _chunk_length(length, tiles, min(tile, row))
    chunks = max(1, -(-length // chunk))
    longest_run = chunk if along else max(8, 1024 // tile)

    # Each axis: its extent, the operands' strides, then the column's, the output's and the chunk's.
    axes = [[row, *steps, 1, 1, 0], [-(-row // tile), *(s * tile for s in steps), tile, tile, 0]]
    output_stride = row
    for extent, *strides in reversed(kept[:-1]):
        axes.append([extent, *strides, 0, output_stride, 0])
        output_stride *= extent
    axes.append([chunks, *[0] * len(steps), 0, 0, 1])
    moving = [axes[0], *(axis for axis in axes[1:] if axis[0] > 1)]
    return _Layout(
        Sizes(along, outputs, length, tile, chunk, chunks, longest_run),
        walk_of(moving[::-1], [*(view.offset for view in node.operands), 0, 0, 0]),
        walk_of(reduced, [0] * len(steps)),
        tiles * chunks,
    )


def _lane_cost(axis: list[int]) -> float:
    """Of one element, if vectors run along this axis."""
    extent, *steps = axis
    idle_lanes = -(-extent // LANES) * LANES / extent
    return idle_lanes + sum(idle_lanes if step in (0, 1) else _GATHER_COST for step in steps)


def _even_part(extent: int, parts: int) -> int:
    """In whole vectors."""
    return -(-extent // (parts * LANES)) * LANES


def _chunk_length(length: int, tiles: int, width: int) -> int:
    """Slices are cut so that few tiles still occupy every thread, and no item runs for long."""
    wanted = max(-(-_ENOUGH_ITEMS // tiles), length * width // _LARGEST_ITEM)
    most = min(length * width // _SMALLEST_ITEM, length // _SHORTEST_CHUNK)
    return _even_part(max(length, 1), max(1, min(wanted, most)))
