"""How a reduction is cut into items. The cuts depend on its shape and strides alone."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array
from ops_core.kernels import memory
from ops_core.kernels.extents import rounded_up
from ops_core.kernels.kernel import Variant, launch
from ops_core.kernels.reduce.axes import MOST_SLOTS, Sizes, carrier_of, reduce_loop
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, signature_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES, WIDEST_PICKED_STEP
from ops_core.kernels.walk import coalesced, walk_of
from ops_core.trace.nodes import Reduction

_ENOUGH_ITEMS = 16
_SMALLEST_ITEM, _LARGEST_ITEM = 2**14, 2**22  # in elements
_SHORTEST_CHUNK = 64
_BUSY_TILE, _FEW_SLOTS = 8192, 64  # in elements; and as many slots as stay in the nearest cache
NEAR_BYTES = 4 * 1024 * 1024  # stays in the cores' own caches, or nearly
_AHEAD = 1024  # elements
_GATHER_COST, _WINDOW_COST = 12, 1.2  # against a load of neighbouring elements
_WASTEFUL = 4.5  # against full vectors


class _Layout(NamedTuple):
    sizes: Sizes
    items: Array
    inner: Array
    row_pitches: Array


def lower_reduction(
    node: Reduction,
) -> tuple[Callable[[tuple[Array, ...], tuple[Array, ...]], None], int, int, Variant]:
    """What runs it, its work, its scratch bytes, and its kernel."""
    streamed = _streamed(node)
    layout = _layout(node, streamed[0])
    kernel = reduce_loop(node.formula, len(node.operands), node.reducer)
    sizes, fixed, carrier = layout.sizes, (*layout, node.uniforms), carrier_of(node.reducer)
    signature = (
        *signature_of((False, *fixed)),
        (tuple, *((view.dtype, FLAT) for view in node.operands)),
        (tuple, *((node.operands[k].dtype, FLAT) for k in streamed)),
        (carrier, FLAT),
        (tuple, *((dtype, FLAT) for dtype in node.reducer.finish.result_dtypes)),
    )
    work = node.results[0].spec.size * max(sizes.slice, 1)
    work *= node.formula.cost + node.reducer.step.cost - 1
    item_count, tile_size = (
        sizes.tiles * sizes.chunks,
        sizes.width * len(node.reducer.start.results),
    )
    lane_steps = (layout.inner if sizes.along else layout.items)[0, 1 : 1 + len(node.operands)]
    slowest_load = max(_load_cost(LANES, step) for step in lane_steps.tolist())
    cost = int(work * slowest_load) // item_count + 20 * LANES
    partial_count = item_count * tile_size if sizes.chunks > 1 else 0
    no_partials = np.empty(0, carrier)
    code: Code | None = None  # compiled only once the plan has been admitted

    def run(operands: tuple[Array, ...], results: tuple[Array, ...]) -> None:
        nonlocal code
        code = code or kernel.code(signature)
        partials = memory.empty((partial_count,), carrier) if partial_count else no_partials
        args = (*fixed, operands, tuple([operands[k] for k in streamed]), partials, results)
        launch(code, item_count, cost, (False, *args))
        if partial_count:
            launch(code, sizes.tiles, sizes.chunks * tile_size, (True, *args))

    return run, work, partial_count * carrier.itemsize, (kernel, signature)


def _streamed(node: Reduction) -> list[int]:
    """The places of the first operand that is not broadcast, and of those that move as it does."""
    full = next((view for view in node.operands if not view.is_broadcast), node.operands[0])
    strides = full.normal().strides
    return [k for k, view in enumerate(node.operands) if view.normal().strides == strides]


def lane_cost(node: Reduction) -> float:
    """Of one element, whichever way vectors run best."""
    return min(_lane_cost(axes[-1]) for axes in _reduced_and_kept(node))


def wastes_lanes(node: Reduction) -> bool:
    """Whether vectors are so idle, whichever way they run, that a transposing copy repays."""
    along, across = (axes[-1] for axes in _reduced_and_kept(node))
    is_idle = lane_cost(node) > _WASTEFUL * (1 + len(node.operands))
    # On one operand the loop is lean, unless both axes are short.
    return is_idle and (len(node.operands) > 1 or along[0] * across[0] < 4 * LANES)


def _reduced_and_kept(node: Reduction) -> tuple[list[list[int]], list[list[int]]]:
    def merged(axes: Sequence[int]) -> list[list[int]]:
        strides = [tuple(view.strides[axis] for axis in axes) for view in node.operands]
        return coalesced(tuple(node.shape[axis] for axis in axes), strides)

    def reach(axis: int) -> int:
        return max((abs(view.strides[axis]) for view in node.operands), default=0)

    order = node.axes if node.reducer.reads_position else sorted(node.axes, key=reach, reverse=True)
    is_empty = any(node.shape[axis] == 0 for axis in node.axes)
    kept = [axis for axis in range(len(node.shape)) if axis not in node.axes]
    return merged([] if is_empty else order), merged(kept)


def _layout(node: Reduction, leader: int) -> _Layout:
    length = math.prod(node.shape[axis] for axis in node.axes)
    reduced, kept = _reduced_and_kept(node)
    merging = (2 + len(node.reducer.merge.instructions) / 3) * LANES / max(length, 1)
    along = _lane_cost(reduced[-1]) + merging < _lane_cost(kept[-1])

    outputs, (row, *steps) = math.prod(axis[0] for axis in kept), kept[-1]
    rows, *pitches = kept[-2] if len(kept) > 1 else [1, *steps]
    width, height = _tile(along, row, rows, reduced[-1][0], length)
    tiles = outputs // (row * rows) * -(-row // width) * -(-rows // height)
    wanted = 1 if height > 1 else _chunk_count(length, tiles, min(width, row))
    chunk = _even_part(max(length, 1), wanted) if along else max(1, -(-length // wanted))
    chunks = max(1, -(-length // chunk))
    nbytes = outputs * length * node.operands[leader].dtype.itemsize
    turn, pitch = reduced[-1][1 + leader], steps[leader]
    if along:
        jumps = len(reduced) > 1 and reduced[-1][0] < _AHEAD
        run, turn, ahead = chunk, turn * LANES, reduced[-2][1 + leader] if jumps else _AHEAD
        ahead = ahead if jumps else max(ahead, width * pitch * (length < _AHEAD))
    else:
        run, ahead = _pace_across(turn, width * height, nbytes)
        pitch = pitch * LANES if height == 1 else pitches[leader]
        if length <= run and ahead:
            ahead = max(_AHEAD, height * pitch)

    # Each axis: its extent, the operands' strides, then those of the column, output, chunk and row.
    axes = [
        [row, *steps, 1, 1, 0, 0],
        [-(-row // width), *(step * width for step in steps), width, width, 0, 0],
        [-(-rows // height), *(step * height for step in pitches), 0, row * height, 0, height],
    ]
    output_stride = row * rows
    for extent, *strides in reversed(kept[:-2]):
        axes.append([extent, *strides, 0, output_stride, 0, 0])
        output_stride *= extent
    axes.append([chunks, *[0] * len(steps), 0, 0, 1, 0])
    moving = [axes[0], *(axis for axis in axes[1:] if axis[0] > 1)]
    return _Layout(
        Sizes(
            *(along, length, width, height, rows, tiles, chunk, chunks),
            *(run, leader, turn, pitch, ahead),
        ),
        walk_of(moving[::-1], [*(view.offset for view in node.operands), 0, 0, 0, 0]),
        walk_of(reduced, [0] * len(steps)),
        np.array(pitches, INT64),
    )


def _tile(along: bool, row: int, rows: int, run: int, length: int) -> tuple[int, int]:
    """Its width and height. Where a slot has little to do, a tile takes many."""
    if along:
        slots = min(_BUSY_TILE // max(run, 1), _FEW_SLOTS)
        return _even_part(row, -(-row // max(slots // LANES * LANES, LANES))), 1
    width = _even_part(row, -(-row // (MOST_SLOTS * LANES)))
    slots = min(_BUSY_TILE // LANES // max(length, 1), _FEW_SLOTS)
    height = min(rows, slots * LANES // width)
    return width, height if height > width // LANES else 1


def _pace_across(pitch: int, tile: int, nbytes: int) -> tuple[int, int]:
    """The rows to read side by side, fewer the farther they come, and how far ahead to ask."""
    # Rows far apart are streams of their own, which the processor follows within its last cache.
    is_near = nbytes <= (PAST_THE_CACHES if pitch >= 2 * _AHEAD else NEAR_BYTES)
    rows = max(32 if is_near else 4 if nbytes > PAST_THE_CACHES else 8, _AHEAD // tile)
    return rows, 0 if is_near else max(rows, 8) * pitch


def _lane_cost(axis: list[int]) -> float:
    """Of one element, if vectors run along this axis."""
    extent, *steps = axis
    idle_lanes = rounded_up(extent, LANES) / extent
    return idle_lanes + sum(_load_cost(extent, step) for step in steps)


def _load_cost(extent: int, step: int) -> float:
    """Of one element, against that of a whole vector of neighbours."""
    if step in (0, 1):
        return rounded_up(extent, LANES) / extent
    gathered = extent % LANES / extent if 0 < step <= WIDEST_PICKED_STEP else 1
    return gathered * _GATHER_COST + (1 - gathered) * (1 + _WINDOW_COST * step)


def _even_part(extent: int, parts: int) -> int:
    """In whole vectors."""
    return -(-extent // (parts * LANES)) * LANES


def _chunk_count(length: int, tiles: int, width: int) -> int:
    """Slices are cut so that few tiles still occupy every thread, and no item runs for long."""
    wanted = max(-(-_ENOUGH_ITEMS // tiles), length * width // _LARGEST_ITEM)
    most = min(length * width // _SMALLEST_ITEM, length // _SHORTEST_CHUNK)
    return 1 << (max(1, min(wanted, most)).bit_length() - 1)  # a power of two is shared evenly
