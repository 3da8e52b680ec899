"""Loops that read the elements, or rows of them, that indices name."""

from typing import NamedTuple

from ops_core.dtypes import UINT64, Array
from ops_core.kernels.alignment import prefetch_vector
from ops_core.kernels.copying.tiles import copy_run
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.basic import as_int64, where
from ops_core.kernels.lanes.expr import Expr, bitcast
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.lanes.shuffles import unzipped
from ops_core.kernels.simd import (
    Vector,
    address,
    call_native,
    device,
    get,
    load,
    load_strided,
    mask_bits,
    permute,
    prefetch,
    put,
    scalar_like,
    stack,
    store,
)
from ops_core.kernels.target import LANES

# Elements of the result in one item of `gather_elements`, and the most in one of `gather_rows`.
BLOCK = 1024
SPAN = 4096
_ROWS_AHEAD = 16
_WORTH_A_CALL = 8192  # bytes
_NEAR_BYTES = 2 * 1024 * 1024  # a table that stays in the cache needs no prefetching
_STRETCH = 1024
# The most elements or rows in one item of `gather_slabs`.
JOINED = 512
_INDICES_AHEAD = 256


class Lookup(NamedTuple):
    """A table of [outer, extent, inner], against values of [outer, picks, inner].

    The indices are [outer / sharing, picks, width], where `width` is `inner` or 1.
    """

    outer: int
    extent: int
    inner: int
    picks: int
    sharing: int
    width: int
    wrap: int  # added to a negative index


@lanewise
def is_below(index: Expr, extent: Expr) -> Expr:
    """And not negative, in one comparison."""
    return bitcast(index, UINT64) < bitcast(extent, UINT64)


@device
def int_at(array: Array, place: int) -> int:
    """As int64, whatever the array's width."""
    value: int = scalar_like(place, get(array, place))
    return value


@device
def index_at(indices: Array, place: int, lookup: Lookup) -> int:
    """The index counted from the start, or -1 if it is out of range."""
    index = int_at(indices, place)
    if is_below(index, lookup.extent):
        return index
    return index + lookup.wrap if -lookup.wrap <= index < 0 else -1


@device
def wrapped_at(indices: Array, place: int, count: int, lookup: Lookup) -> Vector:
    """A vector of indices counted from the start, unchecked."""
    prefetch_vector(indices, place + _INDICES_AHEAD)
    index = as_int64(load_strided(indices, place, 1, count))
    return index + ((index >> 63) & lookup.wrap)


@device
def indices_at(indices: Array, place: int, count: int, lookup: Lookup) -> tuple[Vector, bool]:
    """As `wrapped_at`, and whether any is out of range."""
    index = wrapped_at(indices, place, count, lookup)
    return index, mask_bits(~is_below(index, lookup.extent)) != 0


@device
def _copy_short_rows(table: Array, origins: Array, out: Array, at: int, length: int) -> int:
    """With no test of the length for each. It gives how many it took."""
    if LANES < length <= 2 * LANES:
        for origin in origins:
            store(out, at, load(table, origin))
            store(out, at + length - LANES, load(table, origin + length - LANES))
            at += length
        return len(origins)
    # A whole vector is quicker than part of one, and the rows that follow overwrite the excess.
    count = max(len(origins) - LANES, 0) if length < LANES else 0
    for origin in origins[:count]:
        store(out, at, load_strided(table, origin, 1, table.size - origin))
        at += length
    return count


@kernel
def gather_rows(
    start: int, stop: int, lookup: Lookup, table: Array, indices: Array, out: Array, fault: Array
) -> None:
    """An item is a row of the result or, if that is longer, `SPAN` elements of one."""
    inner, picks = lookup.inner, lookup.picks
    spans, item = (inner + SPAN - 1) // SPAN, start
    origins, is_far = stack(_STRETCH, start), table.nbytes > _NEAR_BYTES
    while item < stop:
        row, left = item // spans, item % spans * SPAN
        slab, first = row // picks, row % picks
        listed, origin = slab // lookup.sharing * picks + first, slab * lookup.extent * inner + left
        count = min(picks - first, stop - item, _STRETCH) if spans == 1 else 1
        for step in range(0, count, LANES):
            index, is_faulty = indices_at(indices, listed + step, count - step, lookup)
            if is_faulty:
                fault[0] = 1
                return
            store(origins, step, origin + index * inner)
        length, at = min(SPAN, inner - left), row * inner + left
        done = 0 if is_far else _copy_short_rows(table, origins[:count], out, at, inner)
        for step in range(done, count):
            if is_far:
                coming = get(origins, min(step + _ROWS_AHEAD, count - 1))
                prefetch(table, coming)
                prefetch(table, coming + length - 1)
            if length == LANES:
                store(out, at + step * inner, load(table, get(origins, step)))
            elif length * out.itemsize >= _WORTH_A_CALL:
                source = address(table, get(origins, step))
                call_native(
                    "memcpy", address(out, at + step * inner), source, length * out.itemsize
                )
            else:
                copy_run(table, get(origins, step), out, at + step * inner, length)
        item += count


@kernel
def gather_elements(
    start: int, stop: int, lookup: Lookup, table: Array, indices: Array, out: Array, fault: Array
) -> None:
    """Vectors check the indices and turn them into offsets, which a bare loop then follows."""
    inner, slab_size = lookup.inner, lookup.picks * lookup.inner
    position, end = start * BLOCK, min(stop * BLOCK, lookup.outer * slab_size)
    slab, first = position // slab_size, position % slab_size
    group, turn = slab // lookup.sharing, slab % lookup.sharing
    offsets, held = stack(_STRETCH, start), -1
    for lane in range(LANES):
        put(offsets, lane, lane % inner)
    lanes, stride = load(offsets, 0), LANES % inner
    while position < end:
        length = min(slab_size - first, end - position, _STRETCH)
        listed, origin = group * slab_size + first, slab * lookup.extent * inner
        # Slabs that share their indices share their offsets too.
        if listed != held:
            columns = lanes + (first % inner if first and inner > 1 else 0)
            for step in range(0, length, LANES):
                index, is_faulty = indices_at(indices, listed + step, length - step, lookup)
                if is_faulty:
                    fault[0] = 1
                    return
                if inner > 1:
                    columns = where(columns >= inner, columns - inner, columns)
                    index = index * inner + columns
                    columns += stride
                store(offsets, step, index)
            held = listed if length == slab_size else -1
        for step in range(length):
            put(out, position + step, get(table, origin + get(offsets, step)))
        position, first = position + length, first + length
        if first == slab_size:
            slab, first, turn = slab + 1, 0, turn + 1
            if turn == lookup.sharing:
                group, turn = group + 1, 0


@kernel
def gather_slabs(
    start: int, stop: int, lookup: Lookup, table: Array, indices: Array, out: Array, fault: Array
) -> None:
    """An item is as many small slabs as `JOINED` allows. All share their indices, or none do."""
    inner, width, slab_size = lookup.inner, lookup.width, lookup.extent * lookup.inner
    pieces, length, is_shared = lookup.picks * width, inner // width, lookup.sharing > 1
    together, origins, offsets = JOINED // pieces, stack(_STRETCH, start), stack(_STRETCH, start)
    for piece in range(pieces):
        index = index_at(indices, piece, lookup) if is_shared else 0
        if index < 0:
            fault[0] = 1
            return
        put(origins, piece, index * inner + (piece % width if width > 1 else 0))
    made = 1
    while made < together:
        for piece in range(0, min(made, together - made) * pieces, LANES):
            store(origins, made * pieces + piece, load(origins, piece) + made * slab_size)
        made *= 2
    for slab in range(start * together, stop * together, together):
        count, first = min(together, lookup.outer - slab) * pieces, slab * pieces
        for piece in range(0, 0 if is_shared else count, LANES):
            index, is_faulty = indices_at(indices, first + piece, count - piece, lookup)
            if is_faulty:
                fault[0] = 1
                return
            store(offsets, piece, index * inner + load(origins, piece))
        found, origin = origins if is_shared else offsets, slab * slab_size
        if length == 1:
            for piece in range(count):
                put(out, first + piece, get(table, origin + get(found, piece)))
        else:
            for piece in range(count):
                copy_run(table, origin + get(found, piece), out, (first + piece) * length, length)


@kernel
def permute_slabs(
    start: int, stop: int, lookup: Lookup, table: Array, indices: Array, out: Array, fault: Array
) -> None:
    """An item is a slab. All share their indices, and fit in a vector both before and after."""
    inner, before, after = lookup.inner, lookup.extent * lookup.inner, lookup.picks * lookup.inner
    together, lanes = LANES // max(before, after), stack(LANES, table)
    for lane in range(LANES):
        index = index_at(indices, lane % after // inner, lookup)
        if index < 0:
            fault[0] = 1
            return
        put(lanes, lane, (lane // after * before + index * inner + lane % inner) % LANES)
    wanted = load(lanes, 0)
    while start < stop:
        # Whole vectors while they fit: the slabs that follow overwrite the excess.
        cells = load_strided(table, start * before, 1, (stop - start) * before)
        store(out, start * after, permute(cells, wanted), (stop - start) * after)
        prefetch(table, start * before + _STRETCH)
        prefetch(out, start * after + _STRETCH)
        start += together


_unzipped = lanewise(unzipped)


@kernel
def flatten(
    start: int,
    stop: int,
    extents: Array,
    negative: bool,
    coordinates: Array,
    out: Array,
    fault: Array,
) -> None:
    rank = len(extents)
    while rank == 2 and start + LANES <= stop:
        prefetch_vector(coordinates, 2 * start + _INDICES_AHEAD)
        prefetch_vector(coordinates, 2 * start + LANES + _INDICES_AHEAD)
        rows, columns = _unzipped(
            load(coordinates, 2 * start), load(coordinates, 2 * start + LANES)
        )
        if mask_bits(~(is_below(rows, extents[0]) & is_below(columns, extents[1]))):
            break  # the loop below takes what is negative or out of range
        store(out, start, rows * extents[1] + columns)
        start += LANES
    for row in range(start, stop):
        place = 0
        for axis in range(rank):
            index, extent = get(coordinates, row * rank + axis), get(extents, axis)
            if negative:
                index += extent & (index >> 63)
            if not 0 <= index < extent:
                fault[0] = 1
                return
            place = place * extent + index
        put(out, row, place)
