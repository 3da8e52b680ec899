"""Scattering single elements and short rows, in the order of their indices, into a table."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.gathering import Lookup, index_at, indices_at
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import Expr, lane_numbers, select
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.totals import (
    ADD,
    SUB,
    combine_at,
    combined,
    joined,
    load_exact,
    rounded,
    start_exact,
    sums_exactly,
    zero_like,
)
from ops_core.kernels.simd import (
    atomic_add,
    device,
    get,
    load,
    load_strided,
    prefetch,
    put,
    splat,
    stack,
    store,
)
from ops_core.kernels.target import LANES

LONGEST_ROW = 7
SPARE_ROWS = 2 * LANES
_STRETCH = 256
_CACHED_BYTES = 4 * 1024 * 1024
# The words of a call's `status`.
FAULT, _SHARES_DONE = range(2)


class Cuts(NamedTuple):
    """An item updates `span` columns and `band` rows of one slab, or takes one of `shares`.

    Each share of the indices fills a table of its own, and the last to end merges them in order.
    If `is_sparse`, the result holds the base already, and only the named places are visited.
    """

    span: int
    band: int
    shares: int
    cells: int  # in one table
    is_sparse: bool


class _Part(NamedTuple):
    """What one item reads and writes."""

    listed: int  # where its indices begin
    origin: int  # and its values
    picks: int
    at: int  # where its part of the result begins
    low: int  # its first row
    rows: int
    width: int


@kernel_family
def scatter_elements(how: int, is_staged: bool) -> Callable[..., None]:
    """Without `is_staged`, which needs sparse cuts, the result itself is the table."""

    def body(
        start: int,
        stop: int,
        lookup: Lookup,
        cuts: Cuts,
        base: Array,
        indices: Array,
        values: Array,
        out: Array,
        own: Array,
        shared: Array,
        status: Array,
    ) -> None:
        is_exact, totals = sums_exactly(how, values), shared if cuts.shares > 1 else own
        for item in range(start, stop):
            share = item if cuts.shares > 1 else 0
            part, first = _part(lookup, cuts, item - share, share), share * cuts.cells
            if is_staged:
                if cuts.is_sparse:
                    _move_named(out, totals, False, is_exact, lookup, indices, part)
                else:
                    step, is_blank = int(len(base) == len(out)), share > 0 and how >= ADD
                    _stage(base, step, is_blank, totals, first, is_exact, lookup.inner, part)
                is_valid = _update(totals, first, part.width, how, lookup, indices, values, part)
                if cuts.is_sparse:
                    _move_named(out, totals, True, is_exact, lookup, indices, part)
                elif cuts.shares == 1 or atomic_add(status, _SHARES_DONE, 1) == cuts.shares - 1:
                    _unstage(totals, cuts, how, is_exact, out, lookup.inner, part)
            else:
                is_valid = _update(out, part.at, lookup.inner, how, lookup, indices, values, part)
            if not is_valid:
                status[FAULT] = 1
                return

    return body


@device
def _part(lookup: Lookup, cuts: Cuts, item: int, share: int) -> _Part:
    inner, extent, picks = lookup.inner, lookup.extent, lookup.picks
    slab, low, left, first = item, 0, 0, 0
    if cuts.band < extent:
        slab, low = 0, item * cuts.band
    elif cuts.span < inner:
        spans = (inner + cuts.span - 1) // cuts.span
        slab, left = item // spans, item % spans * cuts.span
    elif cuts.shares > 1:
        first = picks * share // cuts.shares
        picks = picks * (share + 1) // cuts.shares - first
    group = slab if lookup.sharing == 1 else slab // lookup.sharing
    return _Part(
        (group * lookup.picks + first) * lookup.width + min(left, lookup.width - 1),
        (slab * lookup.picks + first) * inner + left,
        picks,
        (slab * extent + low) * inner + left,
        low,
        min(cuts.band, extent - low),
        min(cuts.span, inner - left),
    )


@device
def _update(
    target: Array,
    at: int,
    pitch: int,
    how: int,
    lookup: Lookup,
    indices: Array,
    values: Array,
    part: _Part,
) -> bool:
    """Tells whether every index was in range."""
    if lookup.width > 1:
        return _by_columns(target, at, pitch, how, lookup, indices, values, part)
    is_far = part.rows * pitch * target.itemsize > _CACHED_BYTES
    if is_far or part.rows < lookup.extent:
        return _by_stretches(target, at, is_far, how, lookup, indices, values, part)
    if pitch == 1:
        varying = _varying(values)
        for place in range(part.picks):
            row = index_at(indices, part.listed + place, lookup)
            if row < 0:
                return False
            combine_at(target, at + row, how, values, (part.origin + place) & varying)
        return True
    for place in range(part.picks):
        row = index_at(indices, part.listed + place, lookup)
        if row < 0:
            return False
        _combine_row(target, at + row * pitch, how, values, part.origin + place * pitch, pitch)
    return True


@device
def _varying(values: Array) -> int:
    """A mask for places. With rows of one element, a single value may stand for all."""
    return -1 if len(values) > 1 else 0


@device
def _combine_row(
    target: Array, cell: int, how: int, values: Array, origin: int, width: int
) -> None:
    for column in range(LONGEST_ROW):
        if column < width:
            combine_at(target, cell + column, how, values, origin + column)


@lanewise
def _rows_within(rows: Expr, count: Expr, spare: Expr) -> Expr:
    """Rows of other bands go to spare ones past the end, so that no branch depends on them."""
    return select((rows >= 0) & (rows < count), rows, spare + lane_numbers())


@device
def _by_stretches(
    totals: Array,
    at: int,
    is_far: bool,
    how: int,
    lookup: Lookup,
    indices: Array,
    values: Array,
    part: _Part,
) -> bool:
    """Vectors find the cells of a stretch of indices, and a bare loop then follows them."""
    cells, width, parts = stack(_STRETCH, indices), part.width, 1 + sums_exactly(how, values)
    for first in range(0, part.picks, _STRETCH):
        length, origin = min(_STRETCH, part.picks - first), part.origin + first * width
        for step in range(0, length, LANES):
            index, is_faulty = indices_at(
                indices, part.listed + first + step, length - step, lookup
            )
            if is_faulty:
                return False
            rows = _rows_within(index - part.low, part.rows, splat(part.rows + (step & LANES)))
            store(cells, step, rows * width + at)
        for step in range(length if is_far else 0):
            prefetch(totals, get(cells, step) * parts)
        if width == 1:
            for step in range(length):
                combine_at(
                    totals, get(cells, step), how, values, (origin + step) & _varying(values)
                )
        else:
            for step in range(length):
                _combine_row(totals, get(cells, step), how, values, origin + step * width, width)
    return True


@device
def _by_columns(
    target: Array,
    at: int,
    pitch: int,
    how: int,
    lookup: Lookup,
    indices: Array,
    values: Array,
    part: _Part,
) -> bool:
    inner = lookup.inner
    for place in range(part.picks):
        listed, origin = part.listed + place * inner, part.origin + place * inner
        for column in range(0, part.width, 8):
            prefetch(indices, listed + 2 * inner + column)
            prefetch(values, origin + 2 * inner + column)
        for column in range(part.width):
            row = index_at(indices, listed + column, lookup)
            if row < 0:
                return False
            combine_at(target, at + row * pitch + column, how, values, origin + column)
    return True


@device
def _move_named(
    out: Array,
    totals: Array,
    is_back: bool,
    is_exact: bool,
    lookup: Lookup,
    indices: Array,
    part: _Part,
) -> None:
    for place in range(part.picks):
        for column in range(part.width):
            listed = part.listed + place * lookup.width + min(column, lookup.width - 1)
            index = index_at(indices, listed, lookup)
            at, cell = part.at + index * lookup.inner + column, index * part.width + column
            if index < 0:
                continue
            if is_back and is_exact:
                put(out, at, rounded((get(totals, 2 * cell), get(totals, 2 * cell + 1))))
            elif is_back:
                put(out, at, get(totals, cell))
            elif is_exact:
                put(totals, 2 * cell, get(out, at))
                put(totals, 2 * cell + 1, -0.0)
            else:
                put(totals, cell, get(out, at))


@device
def _runs(inner: int, part: _Part) -> tuple[int, int]:
    """How many runs of the result a part has, and their length."""
    return (1, part.rows * inner) if part.width == inner else (part.rows, part.width)


@device
def _stage(
    base: Array,
    step: int,
    is_blank: bool,
    totals: Array,
    first: int,
    is_exact: bool,
    inner: int,
    part: _Part,
) -> None:
    runs, length = _runs(inner, part)
    for run in range(runs):
        for column in range(0, length, LANES):
            cell, count = first + run * length + column, length - column
            old = load_strided(base, (part.at + run * inner + column) * step, step, count)
            if is_blank:
                old = zero_like(old)
            if is_exact:
                start_exact(totals, cell, old, count)
            else:
                store(totals, cell, old, count)


@device
def _unstage(
    totals: Array, cuts: Cuts, how: int, is_exact: bool, out: Array, inner: int, part: _Part
) -> None:
    runs, length = _runs(inner, part)
    for run in range(runs):
        for column in range(0, length, LANES):
            cell, count = run * length + column, length - column
            if is_exact:
                state = load_exact(totals, cell, count)
                for share in range(1, cuts.shares):
                    state = joined(state, load_exact(totals, cell + share * cuts.cells, count))
                total = rounded(state)
            else:
                total = load(totals, cell, count)
                for share in range(1, cuts.shares):
                    other = load(totals, cell + share * cuts.cells, count)
                    total = combined(ADD if how == SUB else how, total, other)
            store(out, part.at + run * inner + column, total, count)
