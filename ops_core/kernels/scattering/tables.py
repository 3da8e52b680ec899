"""Scattering through a table of totals, which is staged from the base and rounded to the result."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array, DType, is_float
from ops_core.kernels.alignment import aligned
from ops_core.kernels.gathering import Lookup, index_at
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.scattering.buckets import FIRST_BOUND, WAS_MOVED, Buckets
from ops_core.kernels.scattering.straight import straight_follower
from ops_core.kernels.scattering.totals import FAULT, GAVE_UP, SHARES_DONE, Rule, total_of
from ops_core.kernels.scattering.updates import Run, Table, Updates, follower
from ops_core.kernels.simd import (
    address,
    atomic_add,
    device,
    get,
    load_fields,
    load_strided,
    mask_bits,
    splat,
    store_each,
    store_fields,
)
from ops_core.kernels.target import LANES


class Cuts(NamedTuple):
    """An item updates `span` columns of one band of rows of one slab, or takes one of `shares`.

    Each share of the indices fills a table of its own, and the last to end merges them in order.
    Small slabs go `slabs` to an item. If `is_sparse`, the table holds only the rows that are named.
    """

    slabs: int
    height: int
    bands: int
    span: int
    spans: int
    shares: int
    pitch: int  # of a table's rows
    plane: int
    interleaves: bool
    is_sparse: bool


class _Item(NamedTuple):
    slab: int
    slabs: int
    group: int  # its list of indices
    band: int
    left: int
    share: int


@device
def _divided(number: int, divisor: int) -> tuple[int, int]:
    return (number, 0) if divisor == 1 else (number // divisor, number % divisor)


@device
def _item(number: int, lookup: Lookup, cuts: Cuts) -> _Item:
    number, share = _divided(number, cuts.shares)
    number, span = _divided(number, cuts.spans)
    slab, band = _divided(number, cuts.bands)
    slab *= cuts.slabs
    slabs, group = min(cuts.slabs, lookup.outer - slab), _divided(slab, lookup.sharing)[0]
    return _Item(slab, slabs, group, band, span * cuts.span, share)


@device
def _run(
    number: int, item: _Item, lookup: Lookup, cuts: Cuts, buckets: Buckets, bounds: Array
) -> Run:
    """An item has a run in each chunk or, with an index for each of some columns, in each row."""
    picks, width = lookup.picks, lookup.width
    if buckets.number > 1:
        head = (item.group * buckets.chunks + number) * (buckets.number + 2)
        at, offset = head + FIRST_BOUND + item.band, number * buckets.chunk
        origin = (item.slab * picks + offset) * lookup.inner + item.left
        was_moved = get(bounds, head + WAS_MOVED) != 0
        return Run(
            get(bounds, at), get(bounds, at + 1), was_moved, item.group * picks + offset, origin
        )
    if width > 1 and cuts.spans > 1:
        first = (item.slab * picks + number) * width + item.left
        return Run(first, first + min(cuts.span, width - item.left), False, first, first)
    begin = _divided(picks * item.share, cuts.shares)[0]
    end = _divided(picks * (item.share + 1), cuts.shares)[0]
    first = (item.group * picks + begin) * width
    origin = (item.slab * picks + begin) * lookup.inner + item.left
    return Run(first, first + (end - begin) * width * item.slabs, False, first, origin)


@device
def _copy(base: Array, varies: int, out: Array, first: int, size: int) -> None:
    for at in range(first, first + size, LANES):
        count = first + size - at
        store_each((out,), at, (load_strided(base, at * varies, varies, count),), count, False)


def totals_are_results(how: Rule, dtype: DType) -> bool:
    return len(total_of(how, dtype).blank) == 1 and not is_float(dtype)


@kernel_family
def scatter_table(how: Rule, dtype: DType, lanes: int, is_straight: bool) -> Callable[..., None]:
    """`lanes` is as in `follower`, unless it `is_straight`. `base` may be one element."""
    total = total_of(how, dtype)
    parts = len(total.blank)
    follow = straight_follower(total, dtype) if is_straight else follower(total, dtype, lanes)
    blank, begin = lanewise(lambda _: total.blank), lanewise(total.begin)
    merge, finish = lanewise(total.merge or total.step), lanewise(total.finish)
    gave_up = lanewise(total.gave_up)
    needs_no_table = totals_are_results(how, dtype)

    def body(
        start: int,
        stop: int,
        lookup: Lookup,
        buckets: Buckets,
        cuts: Cuts,
        pattern: Array,
        base: Array,
        indices: Array,
        values: Array,
        out: Array,
        bounds: Array,
        rows: Array,
        carried: Array,
        own: Array,
        shared: Array,
        status: Array,
    ) -> None:
        own, shared = own[aligned(own) :], shared[aligned(shared) :]
        inner, plane, varies = lookup.inner, cuts.plane, int(len(base) == len(out))
        updates = Updates(lookup, indices, values, rows, carried, pattern)
        runs = lookup.picks if lookup.width > 1 and cuts.spans > 1 else buckets.chunks
        empty, is_in_place = splat(get(base, 0)), address(base, 0) == address(out, 0)
        sifts, interleaves = cuts.bands > buckets.number, cuts.interleaves
        # Only such loops touch nothing beyond a row.
        can_be_direct = needs_no_table and (lanes > 0 or inner % LANES == 0)
        for number in range(start, stop):
            item = _item(number, lookup, cuts)
            low, width = item.band * cuts.height, min(cuts.span, inner - item.left)
            height = min(cuts.height, lookup.extent - low)
            cells = shared[item.share * parts * plane :] if cuts.shares > 1 else own
            corner = (item.slab * lookup.extent + low) * inner + item.left
            listed = item.group * lookup.picks
            size, lines, length = item.slabs * height * inner, height, width
            if can_be_direct and cuts.shares == 1 and width == inner:
                cells, lines = out[corner:], 0
                _copy(base, varies, out, corner, 0 if is_in_place else size)
            elif cuts.is_sparse:
                lines = lookup.picks
                _copy(base, varies, out, corner, 0 if is_in_place else size)
            elif cuts.pitch == inner == width:
                lines, length = 1, size
            for turn in range(lines):
                line = index_at(indices, listed + turn, lookup) - low if cuts.is_sparse else turn
                room = size - line * inner if width == inner else width
                for column in range(0, length if 0 <= line < height else 0, LANES):
                    state, at = blank(empty), corner + line * inner + column
                    if item.share == 0:
                        state = begin(load_strided(base, at * varies, varies, room - column))
                    store_fields(cells, line * cuts.pitch + column, plane, state)
            table = Table(cells, plane, cuts.pitch, low, height, width, sifts, interleaves)
            for turn in range(runs):
                if not follow(table, updates, _run(turn, item, lookup, cuts, buckets, bounds)):
                    status[FAULT] = 1
                    return
            if cuts.shares > 1:
                if atomic_add(status, SHARES_DONE, 1) < cuts.shares - 1:
                    continue
                cells = shared
            for turn in range(lines):
                line = index_at(indices, listed + turn, lookup) - low if cuts.is_sparse else turn
                room = size - line * inner if width == inner else width
                for column in range(0, length if 0 <= line < height else 0, LANES):
                    cell, at = line * cuts.pitch + column, corner + line * inner + column
                    state = load_fields(cells, cell, plane, parts)
                    for share in range(1, cuts.shares):
                        other = load_fields(cells, cell + share * parts * plane, plane, parts)
                        state = merge(state, other)
                    if mask_bits(gave_up(state)) & ((1 << min(length - column, LANES)) - 1):
                        status[GAVE_UP] = 1
                    store_each((out,), at, (finish(state, empty),), room - column, False)

    return body
