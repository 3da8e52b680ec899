"""Scattering into a table of totals, which is staged from the base and rounded to the result."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.gathering import Lookup, index_at
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.scattering.totals import (
    ADD,
    SUB,
    combined,
    joined,
    load_exact,
    rounded,
    store_exact,
    sums_exactly,
    zero_like,
)
from ops_core.kernels.scattering.updates import Part, update_elements, update_in_vectors
from ops_core.kernels.simd import atomic_add, device, get, load, load_strided, put, store
from ops_core.kernels.target import LANES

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


@kernel_family
def scatter_table(how: int, in_vectors: bool, is_staged: bool) -> Callable[..., None]:
    """Without `is_staged`, which needs sparse cuts, the result itself is the table."""
    update = update_in_vectors if in_vectors else update_elements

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
        is_exact, totals = sums_exactly(how, values), shared if len(shared) else own
        for item in range(start, stop):
            share = item if cuts.shares > 1 else 0
            part, first = _part(lookup, cuts, item - share, share), share * cuts.cells
            if is_staged:
                if cuts.is_sparse:
                    _move_named(out, totals, False, is_exact, lookup, indices, part)
                else:
                    step, is_blank = int(len(base) == len(out)), share > 0 and how >= ADD
                    _stage(base, step, is_blank, totals, first, is_exact, lookup.inner, part)
                is_valid = update(totals, first, part.width, how, lookup, indices, values, part)
                if cuts.is_sparse:
                    _move_named(out, totals, True, is_exact, lookup, indices, part)
                elif cuts.shares == 1 or atomic_add(status, _SHARES_DONE, 1) == cuts.shares - 1:
                    _unstage(totals, cuts, how, is_exact, out, lookup.inner, part)
            else:
                is_valid = update(out, part.at, lookup.inner, how, lookup, indices, values, part)
            if not is_valid:
                status[FAULT] = 1
                return

    return body


@device
def _part(lookup: Lookup, cuts: Cuts, item: int, share: int) -> Part:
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
    return Part(
        (group * lookup.picks + first) * lookup.width + min(left, lookup.width - 1),
        (slab * lookup.picks + first) * inner + left,
        picks,
        (slab * extent + low) * inner + left,
        low,
        min(cuts.band, extent - low),
        min(cuts.span, inner - left),
    )


@device
def _move_named(
    out: Array,
    totals: Array,
    is_back: bool,
    is_exact: bool,
    lookup: Lookup,
    indices: Array,
    part: Part,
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
def _runs(inner: int, part: Part) -> tuple[int, int]:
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
    part: Part,
) -> None:
    runs, length = _runs(inner, part)
    for run in range(runs):
        for column in range(0, length, LANES):
            cell, count = first + run * length + column, length - column
            old = load_strided(base, (part.at + run * inner + column) * step, step, count)
            if is_blank:
                old = zero_like(old)
            if is_exact:
                store_exact(totals, cell, (old, zero_like(old)), count)
            else:
                store(totals, cell, old, count)


@device
def _unstage(
    totals: Array, cuts: Cuts, how: int, is_exact: bool, out: Array, inner: int, part: Part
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
