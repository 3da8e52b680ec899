"""Following a run of indices in their order, and combining each one's values into a table.

Vectors check a stretch of indices and find their cells, which a bare loop then follows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import UINT64, Array, DType, widened
from ops_core.kernels.alignment import prefetch_vector
from ops_core.kernels.gathering import Lookup, int_at, is_below, wrapped_at
from ops_core.kernels.lanes.basic import maximum, minimum
from ops_core.kernels.lanes.expr import bitcast, constant
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.totals import Parts, Total
from ops_core.kernels.simd import (
    Vector,
    device,
    get,
    get_fields,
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
HALF_VECTOR = LANES // 2
STRETCH = 256
TWO_STRETCHES = 2 * STRETCH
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
    # For `straight_follower`, the cells that the index 0 names along a run, in whole periods.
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
        rows, picked = stack(STRETCH, run.first), stack(TWO_STRETCHES, _SET_BITS)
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


def term_stager(total: Total) -> Callable[..., None]:
    """It lays out the terms of up to a stretch of single values, with a stretch for each part."""
    term = lanewise(total.term)

    @device
    def stage(terms: Array, values: Array, origin: int, length: int, is_uniform: bool) -> None:
        if is_uniform:
            for at in range(0, length, LANES):
                store_fields(terms, at, STRETCH, term(splat(get(values, 0))))
            return
        for at in range(0, length, LANES):
            prefetch_vector(values, origin + at + _ELEMENTS_AHEAD)
            new = load_strided(values, origin + at, 1, length - at)
            store_fields(terms, at, STRETCH, term(new))

    return stage


def cell_stepper(total: Total) -> Callable[..., None]:
    step, parts = lanewise(total.step), len(total.blank)

    @device
    def step_cell(table: Table, cell: int, term: Parts) -> None:
        state = step(get_fields(table.cells, cell, table.plane, parts), term)
        for part in range(parts):
            put(table.cells, cell + part * table.plane, state[part])

    return step_cell


def _of_elements(total: Total, dtype: DType) -> Callable[..., None]:
    stage, step_cell = term_stager(total), cell_stepper(total)
    term_parts, keeps_order = len(total.term(constant(0, widened(dtype)))), not total.merge

    @device
    def combine(table: Table, updates: Updates, run: Run, stretch: _Stretch) -> None:
        terms = stack(TWO_STRETCHES, table.cells)
        values, origin = _values_from(updates, run, stretch.first, 1)
        if len(updates.values) == 1:
            values = updates.values
        stage(terms, values, origin, stretch.length, len(updates.values) == 1)
        for number in range(stretch.taken):
            at = int_at(stretch.picked, number) if stretch.is_picked else number
            cell = get(stretch.rows, at)
            if keeps_order:  # this keeps LLVM from gathering and scattering, which is far slower
                prefetch(table.cells, cell)
            step_cell(table, cell, get_fields(terms, at, STRETCH, term_parts))

    return combine


@device
def _rows_ahead(width: int) -> int:
    return min(1 + _ELEMENTS_AHEAD // width, _MOST_ROWS_AHEAD)


def _of_rows(total: Total, lanes: int) -> Callable[..., None]:
    parts = len(total.blank)
    step = lanewise(lambda state, x: total.step(state, total.term(x)))
    few = lanes or HALF_VECTOR

    @device
    def step_few(table: Table, cell: int, new: Vector) -> None:
        """By narrow accesses, which unlike a mask spare the neighbours."""
        state = load_fields(table.cells, cell, table.plane, parts, few)
        store_fields(table.cells, cell, table.plane, step(state, new), few)

    @device
    def short_rows(table: Table, updates: Updates, run: Run, stretch: _Stretch) -> None:
        values, origin = _values_from(updates, run, stretch.first, lanes)
        for number in range(stretch.taken):
            at = int_at(stretch.picked, number) if stretch.is_picked else number
            prefetch(values, origin + at * lanes + _ELEMENTS_AHEAD)
            (new,) = load_fields(values, origin + at * lanes, 0, 1, few)
            step_few(table, get(stretch.rows, at) * lanes, new)

    @device
    def step_rows(
        table: Table, values: Array, sources: Array, targets: Array, count: int, last: int
    ) -> None:
        """A row's last vector begins at the column `last`."""
        cells, plane, width = table.cells, table.plane, table.width
        ahead, is_far = _rows_ahead(width), plane * cells.itemsize > _CACHED_BYTES
        for number in range(count):
            source, cell = get(sources, number), get(targets, number)
            coming, later = get(sources, number + ahead), get(targets, number + ahead)
            for column in range(0, last, LANES):
                prefetch_vector(values, coming + column)
                if is_far:
                    prefetch_vector(cells, later + column)
                state = load_fields(cells, cell + column, plane, parts)
                store_fields(
                    cells, cell + column, plane, step(state, load(values, source + column))
                )
            prefetch(values, coming + last)
            prefetch(values, coming + last + LANES - 1)
            if is_far:
                prefetch_vector(cells, later + last)
            # Beyond the row if it can be, since a mask is slow to miss the cache.
            new = load_strided(values, source + last, 1, len(values) - source - last)
            if table.pitch - last == HALF_VECTOR:
                step_few(table, cell + last, new)
                continue
            state = step(load_fields(cells, cell + last, plane, parts), new)
            if table.pitch % LANES == 0:
                store_fields(cells, cell + last, plane, state)
            else:
                for part in range(parts):
                    store(cells, cell + last + part * plane, state[part], width - last)

    @device
    def long_rows(table: Table, updates: Updates, run: Run, stretch: _Stretch) -> None:
        values, width, ahead = updates.values, table.width, _rows_ahead(table.width)
        sources, targets = stack(TWO_STRETCHES, width), stack(TWO_STRETCHES, width)
        is_scattered, source, target = table.sifts or run.was_moved, 0, 0
        for number in range(stretch.taken):
            at = int_at(stretch.picked, number) if stretch.is_picked else number
            place = stretch.first + at - run.chunk
            if run.was_moved:
                place = int_at(updates.carried, stretch.first + at)
            source = run.origin + place * updates.lookup.inner
            target = get(stretch.rows, at) * table.pitch
            put(sources, number, source)
            put(targets, number, target)
            if number < ahead:  # which also keeps LLVM from gathering
                prefetch(table.cells, target)
        for number in range(0, ahead, LANES):
            store(sources, stretch.taken + number, source)
            store(targets, stretch.taken + number, target)
        for number in range(min(ahead, stretch.taken) if is_scattered else 0):
            for column in range(0, width + LANES, LANES):
                prefetch_vector(values, get(sources, number) + column)
        if width <= LANES:  # a constant gives it its own loop
            step_rows(table, values, sources, targets, stretch.taken, 0)
        else:
            step_rows(table, values, sources, targets, stretch.taken, (width - 1) & -LANES)

    return short_rows if lanes else long_rows
