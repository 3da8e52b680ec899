"""Filling short rows from several narrow pieces in one pass, as in a concat or a pad.

Apart, each piece would write every vector of the target again, under a mask.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array
from ops_core.kernels.copying.choices import WORTH_CHOOSING, offsets_of
from ops_core.kernels.copying.jobs import Move, in_halves, in_target_order
from ops_core.kernels.copying.patterns import windows_of
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import where
from ops_core.kernels.simd import Reference, Vector, array_among, device, get, load, permute, store
from ops_core.kernels.target import LANES, PERMUTES

_MOST_STRANDS, _MOST_PIECES = 4, 8
_ITEM_VECTORS, _FEWEST_PERIODS = 192, 8


class Weave(NamedTuple):
    """The target repeats a period of some vectors, each of which takes a window of every strand."""

    target: int  # its place among the arrays
    size: int
    vectors: int
    periods: int  # in an item
    whole_periods: int  # those before the first in which a window or a vector overhangs
    fill: tuple[int, int, int]  # the array, offset and words of the value that no strand gives
    strands: Array  # for each, its array, how far that moves in a period, and where it ends
    windows: Array  # for each vector, the offset in each strand
    lanes: Array  # what each lane takes from each window, as in `by_pattern`; then from the fill


class _Rows(NamedTuple):
    target: int
    height: int
    width: int
    # By array and pitch: the offsets that the first row reads, above those that it writes.
    columns: dict[tuple[int, int], Array]


def weave_of(moves: Sequence[Move], itemsize: int) -> Weave | None:
    """If the moves can be woven, and that is quicker. The kernel takes 8 bytes as two words."""
    words = 2 if itemsize == 8 else 1
    is_possible = itemsize // words in PERMUTES and 1 < len(moves) <= _MOST_PIECES
    if not (is_possible and (rows := _rows_of(moves, words))):
        return None
    fill, period = (rows.target, 0, 0), LANES // math.gcd(rows.width, LANES)
    vectors, whole = period * rows.width // LANES, rows.height // period
    steps, strands, windows, lanes = np.arange(period)[:, None], [], [], []
    for (array, pitch), (sources, targets) in rows.columns.items():
        if pitch == fill[2] == 0 and np.ptp(sources) < words:
            fill = array, int(sources.min()), words
            continue
        if pitch <= 0:
            return None
        end = int(sources.max()) + 1 + (rows.height - 1) * pitch
        offsets, picks, counts = windows_of(
            (steps * pitch + sources).ravel(), (steps * rows.width + targets).ravel(), vectors
        )
        strands += [(array, period * pitch, end)] * counts.max()
        windows.append(offsets[:, : counts.max()])
        lanes.append(picks[:, : counts.max()])
        whole = min(whole, max(0, (end - int(offsets.max()) - LANES) // (period * pitch) + 1))
    # A window costs about as much as one row of a piece does alone.
    if not 0 < len(strands) <= min(_MOST_STRANDS, len(moves) * LANES // rows.width):
        return None
    return Weave(
        rows.target,
        rows.height * rows.width,
        vectors,
        max(_FEWEST_PERIODS, _ITEM_VECTORS // vectors),
        whole,
        fill,
        np.array(strands, INT64),
        np.concatenate(windows, 1).ravel(),
        np.append(np.concatenate(lanes, 1), np.arange(LANES) % words).astype(
            f"u{itemsize // words}"
        ),
    )


def _rows_of(moves: Sequence[Move], words: int) -> _Rows | None:
    """If the moves together cover many short rows, from the start of one target."""
    shapes, columns = set(), dict[tuple[int, int], Array]()
    for move in moves:
        axes, (origin, at) = in_target_order(move)
        *inner, down = in_halves(axes) if words == 2 else axes
        shapes.add((move.target, down.extent, down.target))
        is_narrow = 1 < down.target <= len(moves) * LANES
        if len(shapes) > 1 or not is_narrow or down.extent * down.target < WORTH_CHOOSING:
            return None
        sources = words * origin + offsets_of((axis.extent, axis.source) for axis in inner)
        targets = words * at + offsets_of((axis.extent, axis.target) for axis in inner)
        earlier = columns.get((move.source, down.source), np.empty((2, 0), INT64))
        columns[move.source, down.source] = np.hstack([earlier, [sources, targets]])
    rows = _Rows(*shapes.pop(), columns)
    covered = np.sort(np.concatenate([targets for _, targets in columns.values()]))
    return rows if np.array_equal(covered, range(rows.width)) else None


@device
def _strand(arrays: Reference, weave: Weave, number: int) -> tuple[Array, int, int]:
    row = weave.strands[min(number, len(weave.strands) - 1)]
    return array_among(arrays, row[0], weave.lanes), row[1], row[2]


@device
def _window(weave: Weave, vector: int, number: int, count: int) -> tuple[int, Vector]:
    window = vector * count + min(number, count - 1)
    return get(weave.windows, window), load(weave.lanes, window * LANES)


@device
def _with_window(picked: Vector, strand: Any, window: Any, period: int, is_whole: bool) -> Vector:
    (source, stride, end), (offset, wanted) = strand, window
    origin = period * stride + offset
    vector = load(source, origin) if is_whole else load(source, origin, end - origin)
    return where(wanted < LANES, permute(vector, wanted), picked)


@device
def _weave_periods(task: Any, start: int, stop: int, count: int, is_whole: bool) -> None:
    """Vector by vector, so that the lanes of its windows stay in registers."""
    weave, strands, fill, target = task
    for vector in range(weave.vectors if start < stop else 0):
        first, second = _window(weave, vector, 0, count), _window(weave, vector, 1, count)
        third, fourth = _window(weave, vector, 2, count), _window(weave, vector, 3, count)
        for period in range(start, stop):
            picked = _with_window(fill, strands[0], first, period, is_whole)
            if count > 1:
                picked = _with_window(picked, strands[1], second, period, is_whole)
            if count > 2:
                picked = _with_window(picked, strands[2], third, period, is_whole)
            if count > 3:
                picked = _with_window(picked, strands[3], fourth, period, is_whole)
            at = (period * weave.vectors + vector) * LANES
            if is_whole:
                store(target, at, picked)
            else:
                store(target, at, picked, weave.size - at)


@kernel
def weave_rows(start: int, stop: int, weave: Weave, arrays: Reference) -> None:
    (filler, offset, words), lanes, count = weave.fill, weave.lanes, len(weave.strands)
    value = load(array_among(arrays, filler, lanes), offset, words)
    strands = (
        _strand(arrays, weave, 0),
        _strand(arrays, weave, 1),
        _strand(arrays, weave, 2),
        _strand(arrays, weave, 3),
    )
    fill = permute(value, load(lanes, len(lanes) - LANES))
    task = weave, strands, fill, array_among(arrays, weave.target, lanes)
    for first in range(start * weave.periods, stop * weave.periods, weave.periods):
        last = min(first + weave.periods, -(-weave.size // (weave.vectors * LANES)))
        middle = min(max(first, weave.whole_periods), last)
        if count == 1:  # a constant gives each its own loop
            _weave_periods(task, first, middle, 1, True)
        elif count == 2:
            _weave_periods(task, first, middle, 2, True)
        elif count == 3:
            _weave_periods(task, first, middle, 3, True)
        else:
            _weave_periods(task, first, middle, _MOST_STRANDS, True)
        _weave_periods(task, middle, last, count, False)
