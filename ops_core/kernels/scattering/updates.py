"""Following a run of indices in their order, and combining each one's values into a table.

Vectors check a stretch of indices and find their cells, which a bare loop then follows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import UINT64, Array, DType, widened
from ops_core.kernels.gathering import Lookup, int_at, is_below, prefetch_vector, wrapped_at
from ops_core.kernels.lanes.basic import maximum, minimum
from ops_core.kernels.lanes.expr import Expr, bitcast, constant, lane_numbers, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.totals import Parts, Total
from ops_core.kernels.simd import (
    device,
    get,
    get_fields,
    lane,
    load,
    load_fields,
    load_strided,
    mask_bits,
    prefetch,
    put,
    scalar_like,
    splat,
    stack,
    store,
    store_fields,
)
from ops_core.kernels.target import LANES

# Rows up to this length have a loop of their own, and are not padded in a table.
LONGEST_SHORT_ROW = min(8, LANES)
STRETCH = 256
_TWO_STRETCHES = 2 * STRETCH
_ELEMENTS_AHEAD = 512
_MOST_ROWS_AHEAD = 24
_CACHED_BYTES = 2**20

# For each byte, the places of its set bits, in a row of eight, and their number.
_BITS = np.unpackbits(np.arange(258).astype(np.uint8)[:, None], axis=1, bitorder="little")
_SET_BITS = np.argsort(1 - _BITS, kind="stable").astype(np.uint8).ravel()
_BIT_COUNTS = _BITS.sum(1, np.uint8)
_INTERLEAVED = np.arange(STRETCH, dtype=np.uint8).reshape(8, -1).T.ravel()


class Table(NamedTuple):
    """The states of `height` rows from `low` on. Each part of them has a plane of its own."""

    cells: Array
    plane: int
    pitch: int
    low: int
    height: int
    width: int
    sifts: bool  # it is shown the indices of other tables too, and picks out its own
    interleaves: bool  # it takes the updates of a stretch out of their order


class Updates(NamedTuple):
    """As given, and as `group_by_bucket` moves them. One value may stand for all single ones."""

    lookup: Lookup
    indices: Array
    values: Array
    rows: Array
    carried: Array
    # With an index for each element, the cells that the index 0 names along a run: for one period,
    # and a stretch more. Empty if all are 0.
    pattern: Array


class Run(NamedTuple):
    first: int  # among the indices
    last: int
    was_moved: bool
    chunk: int  # where its chunk begins, or else the run
    origin: int  # where the values of that index do


class _Stretch(NamedTuple):
    first: int
    length: int
    rows: Array
    picked: Array
    taken: int
    is_picked: bool  # else all are taken, in their order


_unsigned = lanewise(lambda x: bitcast(x, UINT64))


@device
def _list_rows(
    table: Table, updates: Updates, run: Run, first: int, length: int, rows: Array, picked: Array
) -> int:
    """Of a stretch of indices. Gives how many count, or -1 if one is out of range.

    If the table sifts, those that count are `picked`.
    """
    if run.was_moved:
        for at in range(0, length, LANES):
            prefetch(updates.rows, first + at + _ELEMENTS_AHEAD)
            store(rows, at, load_strided(updates.rows, first + at, 1, length - at))
        return length
    highest, count, height = _unsigned(splat(0)), 0, _unsigned(splat(table.height))
    places = splat(scalar_like(picked, 0))
    for at in range(0, length, LANES):
        index = wrapped_at(updates.indices, first + at, length - at, updates.lookup)
        highest, row = maximum(highest, _unsigned(index)), _unsigned(index - table.low)
        if table.sifts:
            store(rows, at, row)
            inside = mask_bits(row < height)
            for half in range(0, LANES, 8):
                byte = inside >> half & 255
                store(picked, count, load(_SET_BITS, 8 * byte) + places)
                count += get(_BIT_COUNTS, byte)
                places += min(8, LANES)
        else:
            # An invalid index elsewhere can bring a stray one to a bucket.
            store(rows, at, minimum(row, height - 1))
    while count and get(picked, count - 1) >= length:
        count -= 1
    if mask_bits(~is_below(highest, updates.lookup.extent)):
        return -1
    return count if table.sifts else length


def follower(total: Total, dtype: DType, lanes: int) -> Callable[..., bool]:
    """For rows of `lanes` elements, or 0 for long ones. It tells whether the indices were valid."""
    combine = _of_elements(total, dtype) if lanes == 1 else _of_rows(total, lanes)

    @device
    def follow(table: Table, updates: Updates, run: Run) -> bool:
        rows, picked = stack(STRETCH, run.first), stack(_TWO_STRETCHES, _SET_BITS)
        for first in range(run.first, run.last, STRETCH):
            length = min(STRETCH, run.last - first)
            count = _list_rows(table, updates, run, first, length, rows, picked)
            if count < 0:
                return False
            # Sorted indices come in runs, in which each step would wait for the one before.
            interleaves = table.interleaves and length == STRETCH
            for at in range(0, STRETCH if interleaves else 0, LANES):
                store(picked, at, load(_INTERLEAVED, at))
            if lanes and table.sifts and table.plane * table.cells.itemsize > 4 * _CACHED_BYTES:
                # A bare loop has more misses in flight than one that also combines.
                for number in range(count):
                    prefetch(table.cells, get(rows, int_at(picked, number)) * lanes)
            if count:
                stretch = _Stretch(first, length, rows, picked, count, table.sifts or interleaves)
                combine(table, updates, run, stretch)
        return True

    return follow


@device
def _values_from(updates: Updates, run: Run, first: int, lanes: int) -> tuple[Array, int]:
    """Of short rows, which move with their indices."""
    if run.was_moved:
        return updates.carried, first * lanes
    return updates.values, run.origin + (first - run.chunk) * lanes


def _of_elements(total: Total, dtype: DType) -> Callable[..., None]:
    term, step = lanewise(total.term), lanewise(total.step)
    parts, term_parts = len(total.blank), len(total.term(constant(0, widened(dtype))))
    keeps_order = not total.merge

    @device
    def combine(table: Table, updates: Updates, run: Run, stretch: _Stretch) -> None:
        terms, cells = stack(_TWO_STRETCHES, table.cells), stretch.rows
        if len(updates.pattern):
            phase = (stretch.first - run.first) % (len(updates.pattern) - STRETCH)
            for at in range(0, stretch.length, LANES):
                store(cells, at, load(cells, at) * table.pitch + load(updates.pattern, phase + at))
        if len(updates.values) > 1:
            values, origin = _values_from(updates, run, stretch.first, 1)
            for at in range(0, stretch.length, LANES):
                prefetch_vector(values, origin + at + _ELEMENTS_AHEAD)
                new = load_strided(values, origin + at, 1, stretch.length - at)
                store_fields(terms, at, STRETCH, term(new))
        else:
            for at in range(0, stretch.length, LANES):
                store_fields(terms, at, STRETCH, term(splat(get(updates.values, 0))))
        for number in range(stretch.taken):
            at = int_at(stretch.picked, number) if stretch.is_picked else number
            cell = get(cells, at)
            if keeps_order:  # this keeps LLVM from gathering and scattering, which is far slower
                prefetch(table.cells, cell)
            old = get_fields(table.cells, cell, table.plane, parts)
            state = step(old, get_fields(terms, at, STRETCH, term_parts))
            for part in range(parts):
                put(table.cells, cell + part * table.plane, state[part])

    return combine


@lanewise
def _with_lane(vectors: Parts, number: Expr, scalars: Parts) -> Parts:
    is_chosen = lane_numbers() == number
    return [select(is_chosen, new, old) for old, new in zip(vectors, scalars, strict=True)]


def _of_rows(total: Total, lanes: int) -> Callable[..., None]:
    parts = len(total.blank)
    step = lanewise(lambda state, x: total.step(state, total.term(x)))
    zeros = lanewise(lambda _: [constant(0, part.dtype) for part in total.blank])

    @device
    def short_rows(table: Table, updates: Updates, run: Run, stretch: _Stretch) -> None:
        """LLVM joins these lanes into narrow accesses, which unlike a mask spare the neighbours."""
        values, origin = _values_from(updates, run, stretch.first, lanes)
        for number in range(stretch.taken):
            at = int_at(stretch.picked, number) if stretch.is_picked else number
            state, cell = zeros(splat(0)), get(stretch.rows, at) * lanes
            for k in range(lanes):
                state = _with_lane(state, k, get_fields(table.cells, cell + k, table.plane, parts))
            prefetch(values, origin + at * lanes + _ELEMENTS_AHEAD)
            state = step(state, load(values, origin + at * lanes, lanes))
            for part in range(parts):
                for k in range(lanes):
                    put(table.cells, cell + part * table.plane + k, lane(state[part], k))

    @device
    def long_rows(table: Table, updates: Updates, run: Run, stretch: _Stretch) -> None:
        values, cells, plane, width = updates.values, table.cells, table.plane, table.width
        ahead, last = min(1 + _ELEMENTS_AHEAD // width, _MOST_ROWS_AHEAD), (width - 1) & -LANES
        sources, targets = stack(STRETCH, width), stack(STRETCH, width)
        for number in range(stretch.taken):
            at = int_at(stretch.picked, number) if stretch.is_picked else number
            place = stretch.first + at - run.chunk
            if run.was_moved:
                place = int_at(updates.carried, stretch.first + at)
            put(sources, number, run.origin + place * updates.lookup.inner)
            put(targets, number, get(stretch.rows, at) * table.pitch)
        is_far = plane * cells.itemsize > _CACHED_BYTES
        for number in range(min(ahead, stretch.taken) if table.sifts or run.was_moved else 0):
            for column in range(0, width + LANES, LANES):
                prefetch_vector(values, get(sources, number) + column)
        for number in range(stretch.taken):
            source, cell = get(sources, number), get(targets, number)
            coming = get(sources, min(number + ahead, stretch.taken - 1))
            later = get(targets, min(number + ahead, stretch.taken - 1))
            for column in range(0, last, LANES):
                prefetch_vector(values, coming + column)
                if is_far:
                    prefetch_vector(cells, later + column)
                state = load_fields(cells, cell + column, plane, parts)
                store_fields(
                    cells, cell + column, plane, step(state, load(values, source + column))
                )
            prefetch(values, coming + last)
            if is_far:
                prefetch_vector(cells, later + last)
            prefetch(values, coming + last + LANES - 1)
            # Beyond the row if it can be, since a mask is slow to miss the cache.
            cell, new = (
                cell + last,
                load_strided(values, source + last, 1, len(values) - source - last),
            )
            if table.pitch % LANES == 0:
                store_fields(cells, cell, plane, step(load_fields(cells, cell, plane, parts), new))
            else:
                state = step(load_fields(cells, cell, plane, parts), new)
                for part in range(parts):
                    store(cells, cell + part * plane, state[part], width - last)

    return short_rows if lanes else long_rows
