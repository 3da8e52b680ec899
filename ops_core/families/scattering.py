"""Choosing the kernel of a scatter, and how its work is cut."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ops_core.dtypes import FLOAT64, HALVES, INT64, Array, DType, Spec, bits_of, is_float, widened
from ops_core.families.lookups import INDEX_COST, check_fault, check_indices
from ops_core.kernels import memory
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.gathering import Lookup
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.scattering import rows, tables, totals
from ops_core.kernels.scattering.updates import LONGEST_SHORT_ROW, SPARE_ROWS
from ops_core.kernels.target import HAS_AVX512, LANES
from ops_core.trace import Tensor, compute, compute_many
from ops_core.trace.elementwise import copy

Combination = Literal["set", "max", "min", "add", "sub", "mul", "div"]
_CODES = {
    "set": totals.SET,
    "max": totals.MAX,
    "min": totals.MIN,
    "add": totals.ADD,
    "sub": totals.SUB,
    "mul": totals.MUL,
    "div": totals.DIV,
}
# With fewer updates than one for this many elements, only the places that they name are visited.
_SPARSE = 4
# A slab of this many elements is worth cutting into bands, though each one reads every index.
_BANDED = 2**16
# A table takes rows up to this length, and any others where this many meet in one place.
_MIDDLING_ROW, _CROWDED = 48, 3
_SMALLEST_SHARE, _MOST_SHARES, _LARGEST_SHARED_TABLE = 2**14, 16, 2**18


def scattered(
    base: Tensor, indices: Tensor, updates: Tensor, lookup: Lookup, how: Combination
) -> Tensor:
    """Of numbers of one dtype, none of them empty, and without a gradient."""
    method = _by_sorting if _repays_sorting(lookup) else _by_table
    return method(base, indices, updates, lookup, _CODES[how])


def _has_long_rows(lookup: Lookup) -> bool:
    return lookup.width == 1 and lookup.inner > LONGEST_SHORT_ROW


def _repays_sorting(lookup: Lookup) -> bool:
    """Sorting spares a table of totals, but reads the updates out of their order."""
    fewest = lookup.extent * (0.5 if lookup.inner <= _MIDDLING_ROW else _CROWDED)
    return _has_long_rows(lookup) and (lookup.outer > 1 or lookup.picks < fewest)


def stitched(places: Sequence[Tensor], parts: Sequence[Tensor], spec: Spec) -> Tensor:
    """As `indexing.stitch`, for a result that is not empty, and without a gradient."""
    extent, work = spec.shape[0], spec.size + sum(part.size for part in parts)
    bands, count = thread_count(), len(parts)
    known = count, spec.size // extent, -(-extent // bands)
    loop = BoundKernel(
        rows.stitch_rows, bands, work // bands + 1, *known, seen_as={2: bits_of(spec.dtype)}
    )

    def run(*arrays: Array) -> None:
        fault = np.zeros(1, INT64)
        loop(arrays, np.zeros(extent, bool), arrays[-1], fault)
        for listed in arrays[:count] if fault[0] else ():
            check_indices(listed, extent)

    return compute(run, [*places, *parts], spec, work=work, scratch_bytes=extent)


def grouped(indices: Tensor, extent: int) -> list[Tensor]:
    """`bounds` and `order`: `order[bounds[i]:bounds[i + 1]]` are the flat places that hold i."""
    return _sorted(indices.astype(INT64), Lookup(1, extent, 1, indices.size, 1, 1, 0))


def _sorted(indices: Tensor, lookup: Lookup) -> list[Tensor]:
    groups = lookup.outer // lookup.sharing
    specs = [Spec(INT64, (groups * (lookup.extent + 1),)), Spec(INT64, (indices.size,))]
    cost = INDEX_COST * (1 + lookup.extent + 4 * lookup.picks)
    loop = BoundKernel(rows.sort_by_index, groups, cost, lookup)

    def run(listed: Array, bounds: Array, order: Array) -> None:
        fault = np.zeros(1, INT64)
        loop(listed, bounds, order, fault)
        check_fault(fault, listed, lookup)

    return compute_many(run, [indices], specs, work=specs[0].size + 2 * indices.size)


def _wide(dtype: DType) -> DType:
    return FLOAT64 if is_float(dtype) else dtype


def _unless_uniform(x: Tensor) -> Tensor:
    return x if any(x.view.strides) else x[(0,) * x.ndim]


def _by_sorting(base: Tensor, indices: Tensor, updates: Tensor, lookup: Lookup, how: int) -> Tensor:
    items = lookup.outer * lookup.extent * -(-lookup.inner // rows.SPAN)
    work, wide = base.size + updates.size, np.empty(0, _wide(base.dtype))
    loop = BoundKernel(rows.scatter_rows, items, 64 + 2 * work // items, lookup, how, wide)
    operands = [_unless_uniform(base), updates, *_sorted(indices, lookup)]
    return compute(loop, operands, base.spec, work=work, overwrites=(0,), launches_only=True)


def _goes_in_vectors(lookup: Lookup, dtype: DType, how: int) -> bool:
    """Where masks are cheap, so do short rows whose elements cost more than an addition."""
    is_costly = how in (totals.MAX, totals.MIN) or dtype in HALVES
    is_short_but_costly = HAS_AVX512 and is_costly and lookup.width == 1 and lookup.inner > 2
    return _has_long_rows(lookup) or (
        is_short_but_costly and lookup.outer == 1 and not _is_sparse(lookup)
    )


def _is_sparse(lookup: Lookup) -> bool:
    return lookup.picks * _SPARSE < lookup.extent


def _cuts(lookup: Lookup, how: int, in_vectors: bool) -> tables.Cuts:
    """Bands change no result, so they follow the threads. Shares follow only the shapes."""
    outer, extent, inner, picks, _, width, _ = lookup
    span = inner if width == 1 else min(inner, max(16, min(256, 2**16 // extent // 16 * 16)))
    is_sparse, band, shares = _is_sparse(lookup), extent, 1
    if outer == width == 1 and not is_sparse:
        can_merge = totals.MAX <= how <= totals.SUB and extent * inner <= _LARGEST_SHARED_TABLE
        if can_merge and picks * inner >= 2 * _SMALLEST_SHARE and picks >= 3 * extent:
            affordable = min(picks * inner // _SMALLEST_SHARE, picks // (16 * extent), _MOST_SHARES)
            shares = 1 << max(1, affordable.bit_length() - 1)
        elif (picks if in_vectors else extent) * inner >= _BANDED:
            band = -(-extent // thread_count())
    cells = band * span + SPARE_ROWS * (1 if in_vectors else span)
    return tables.Cuts(span, band, shares, -(-cells // LANES) * LANES, is_sparse)


def _by_table(base: Tensor, indices: Tensor, updates: Tensor, lookup: Lookup, how: int) -> Tensor:
    dtype, in_vectors = base.dtype, _goes_in_vectors(lookup, base.dtype, how)
    # What is only moved needs no conversion, and one kernel for each width.
    seen = bits_of(dtype) if how == totals.SET else dtype
    wide = _wide(seen) if how >= totals.ADD else widened(seen)
    cuts, work = _cuts(lookup, how, in_vectors), base.size + updates.size
    is_exact = dtype == FLOAT64 and totals.ADD <= how <= totals.SUB
    is_staged = wide != seen or is_exact or not cuts.is_sparse
    parts = lookup.outer * -(-lookup.inner // cuts.span) * -(-lookup.extent // cuts.band)
    items, table = parts * cuts.shares, cuts.cells * (is_staged + is_exact)
    own, shared = (table, 0) if parts > 1 else (0, table * cuts.shares)
    kernel = tables.scatter_table(how, in_vectors, is_staged)
    cost = work * (INDEX_COST // 4 if in_vectors else INDEX_COST) // items
    loop = BoundKernel(kernel, items, cost, lookup, cuts, seen_as=dict.fromkeys((0, 2, 3), seen))

    def run(old: Array, listed: Array, values: Array, out: Array) -> None:
        if cuts.is_sparse and not np.may_share_memory(old, out):
            out[...] = old
        status = np.zeros(2, INT64)
        loop(old, listed, values, out, scratch(own, wide), memory.empty((shared,), wide), status)
        check_fault(status, listed, lookup)

    old = copy(base) if cuts.is_sparse else _unless_uniform(base)
    new = _unless_uniform(updates) if lookup.inner == 1 else updates
    room = wide.itemsize * (own * thread_count() + shared)
    return compute(
        run, [old, indices, new], base.spec, work=work, scratch_bytes=room, overwrites=(0,)
    )
