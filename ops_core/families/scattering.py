"""Choosing the kernel of a scatter, and cutting its work so that what it sums in stays cached.

Threads own bands of the result, since moving a table between cores costs more than filling it.
Only shares and interleaving change how a result is rounded, and they follow the shapes alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import INT64, UINT16, UINT32, Array, DType, bits_of, is_float
from ops_core.families.lookups import INDEX_COST, check_fault
from ops_core.kernels import memory
from ops_core.kernels.alignment import CACHE_LINE
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.extents import even_share, rounded_up
from ops_core.kernels.gathering import Lookup
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.scattering.buckets import Buckets, group_by_bucket
from ops_core.kernels.scattering.chains import links_needed, scatter_chains
from ops_core.kernels.scattering.tables import Cuts, scatter_table, totals_are_results
from ops_core.kernels.scattering.totals import (
    FAULT,
    GAVE_UP,
    STATUS_WORDS,
    Combination,
    Rule,
    Summary,
    total_of,
)
from ops_core.kernels.scattering.updates import HALF_VECTOR, LONGEST_SHORT_ROW, STRETCH
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, compute

# Bytes of a table that is at ease in the first cache, and in the second.
_NEAREST, _NEAR = 2**15, 2**18
_SHORT_SPAN, _LONGEST_SPAN = 128, 1024
# In elements: a slab that is not worth an item, what such slabs are joined to, and the cost of
# staging a row alone.
_TINY_SLAB, _JOINED_SLABS, _VISIT = 32, 1024, 128
# Updates for each row, from which its table is padded to half vectors, sorted ones are
# interleaved, and they are shared out.
_BUSY, _LONG_RUN, _CROWDED = 3, 4, 32
_SMALLEST_SHARE, _MOST_SHARES, _LARGEST_SHARED_TABLE = 2**14, 16, 2**22
_MOST_BANDS, _LONGEST_BAND = 8, 2**22  # each one reads every index
_LARGEST_TABLE = 12 * 10**6  # bytes from which grouping pays
_SHORTEST_CHUNK, _MEAN_RUN = 4096, 512
# A link that misses the cache costs as much as a row of this length.
_CHAINED_ROW, _LONG_ROW, _CACHED_LINKS, _FEWEST_CHAINS = 2 * LANES, 256, 2**15, 4

_ATTEMPTS: dict[Rule, Rule] = {"mul": "plain mul", "div": "plain div"}

# (base, indices, updates, result, status)
_Launcher = Callable[[Array, Array, Array, Array, Array], None]


def scattered(
    base: Tensor,
    indices: Tensor,
    updates: Tensor,
    lookup: Lookup,
    how: Combination | Summary,
    are_sorted: bool = False,
) -> Tensor:
    """Of numbers of one dtype, none of them empty, and without a gradient."""
    # Where only the bits matter, one kernel serves each width.
    is_modular = how in ("add", "sub", "mul") and not is_float(base.dtype)
    dtype = bits_of(base.dtype) if how == "set" or is_modular else base.dtype
    outer, extent, inner, picks, sharing, width, _ = lookup
    if outer > 1 and (sharing > 1 or width < inner) and max(extent, picks) * inner <= _TINY_SLAB:
        # Only slabs with an index for each element can be joined.
        listed = indices.reshape((outer // sharing, 1, picks, 1))
        indices = listed.broadcast_to((outer // sharing, sharing, picks, inner))
        lookup = lookup._replace(sharing=1, width=inner)
    job = _Job(lookup, how, dtype, are_sorted)
    work = base.size + updates.size
    # A few updates of a large base should go in place, which an attempt cannot.
    attempts = (
        how in _ATTEMPTS
        and is_float(dtype)
        and updates.size >= max(_SMALLEST_SHARE, base.size // 8)
    )
    launch, room = _attempting(job) if attempts else _launcher(job)

    def run(old: Array, listed: Array, values: Array, out: Array) -> None:
        status = np.zeros(len(STATUS_WORDS), INT64)
        launch(old, listed, values, out, status)
        check_fault(status, listed, lookup)

    operands = [
        unless_uniform(base),
        indices,
        unless_uniform(updates) if lookup.inner == 1 else updates,
    ]
    overwrites = () if attempts else (0,)
    return compute(run, operands, base.spec, work=work, scratch_bytes=room, overwrites=overwrites)


def unless_uniform(x: Tensor) -> Tensor:
    """Its one element, if it only repeats that."""
    return x if any(x.view.strides) else x[(0,) * x.ndim]


class _Job(NamedTuple):
    lookup: Lookup
    how: Rule
    dtype: DType
    are_sorted: bool

    def lanes(self) -> int:
        """As `follower` takes them."""
        inner = self.lookup.inner // self.lookup.width
        return inner if inner <= LONGEST_SHORT_ROW else 0

    def cell_bytes(self) -> int:
        return sum(part.dtype.itemsize for part in total_of(self.how, self.dtype).blank)

    def slab_size(self) -> int:
        return (self.lookup.extent + self.lookup.picks) * self.lookup.inner

    def cost(self, items: int) -> int:
        outer, _, _, picks, _, width, _ = self.lookup
        return outer * (4 * self.slab_size() + INDEX_COST * picks * width) // items + 1

    def can_reorder(self) -> bool:
        return self.lookup.outer == 1 and total_of(self.how, self.dtype).merge is not None

    def shares(self) -> int:
        _, extent, inner, picks, _, _, _ = self.lookup
        is_small = (
            inner <= _LONGEST_SPAN and extent * inner * self.cell_bytes() <= _LARGEST_SHARED_TABLE
        )
        is_worthwhile = picks >= _CROWDED * extent and picks * inner >= 2 * _SMALLEST_SHARE
        if not (is_small and is_worthwhile and self.can_reorder()):
            return 1
        affordable = min(picks * inner // _SMALLEST_SHARE, picks // (_CROWDED * extent))
        return 1 << max(1, min(affordable, _MOST_SHARES).bit_length() - 1)

    def is_chained(self) -> bool:
        outer, extent, inner, picks, _, width, _ = self.lookup
        is_direct = totals_are_results(self.how, self.dtype) and inner % LANES == 0
        shortest = _CHAINED_ROW * (1 + is_direct) if picks <= _CACHED_LINKS else _LONG_ROW
        is_long = inner // width >= shortest
        return is_long and outer * extent >= _FEWEST_CHAINS and self.shares() == 1


def _launcher(job: _Job) -> tuple[_Launcher, int]:
    """And the bytes that it allocates."""
    return _by_chains(job) if job.is_chained() else _by_tables(job)


def _attempting(job: _Job) -> tuple[_Launcher, int]:
    attempt, least = _launcher(job._replace(how=_ATTEMPTS[job.how]))
    sure, room = _launcher(job)
    has_run = False

    def launch(old: Array, listed: Array, values: Array, out: Array, status: Array) -> None:
        nonlocal has_run
        if not has_run:  # a plan that has run compiles nothing more
            sure(old, listed, values, out, np.zeros_like(status))
            has_run = True
        attempt(old, listed, values, out, status)
        if status[GAVE_UP] and not status[FAULT]:
            sure(old, listed, values, out, np.zeros_like(status))

    return launch, max(least, room)


def _by_chains(job: _Job) -> tuple[_Launcher, int]:
    lookup = job.lookup
    wanted = max(thread_count() // lookup.outer, job.slab_size() // _LONGEST_BAND, 1)
    band = -(-lookup.extent // min(wanted, lookup.inner // 8))
    items, links = lookup.outer * -(-lookup.extent // band), links_needed(lookup, band)
    kernel, types = scatter_chains(job.how, job.dtype), dict.fromkeys((0, 2, 3), job.dtype)
    loop = BoundKernel(kernel, items, job.cost(items), lookup, band, seen_as=types)

    def launch(old: Array, listed: Array, values: Array, out: Array, status: Array) -> None:
        loop(old, listed, values, out, scratch(links, INT64), status)

    return launch, links * INT64.itemsize * thread_count()


def _by_tables(job: _Job) -> tuple[_Launcher, int]:
    lookup, lanes, blank = job.lookup, job.lanes(), total_of(job.how, job.dtype).blank
    (cuts, buckets), wide = _cuts(job), blank[0].dtype
    items = -(-lookup.outer // cuts.slabs) * cuts.bands * cuts.spans * cuts.shares
    table, known = len(blank) * cuts.plane, (lookup, buckets, cuts, _pattern(lookup, cuts))
    own, shared = (
        (table + CACHE_LINE, 0) if cuts.shares == 1 else (0, table * cuts.shares + CACHE_LINE)
    )
    types = dict.fromkeys((0, 2, 3), job.dtype) | {6: job.dtype if lanes else UINT32}
    is_straight = lanes == cuts.bands == 1 and not cuts.interleaves
    kernel = scatter_table(job.how, job.dtype, lanes, is_straight)
    loop = BoundKernel(kernel, items, job.cost(items), *known, seen_as=types)
    group, unshared = _Grouping(job, buckets), np.empty(0, wide)

    def launch(old: Array, listed: Array, values: Array, out: Array, status: Array) -> None:
        grouped = group(listed, values, status)
        if not status[FAULT]:
            tables = scratch(own, wide), memory.empty((shared,), wide) if shared else unshared
            loop(old, listed, values, out, *grouped, *tables, status)

    return launch, wide.itemsize * (own * thread_count() + shared) + group.nbytes


def _pattern(lookup: Lookup, cuts: Cuts) -> Array:
    """As in `Updates`."""
    slab_size = lookup.picks * lookup.inner
    period = cuts.span if cuts.slabs == 1 else cuts.slabs * slab_size
    places = np.arange(rounded_up(STRETCH, period)) % period
    return places // slab_size * lookup.extent * lookup.inner + places % cuts.span


def _cuts(job: _Job) -> tuple[Cuts, Buckets]:
    outer, extent, inner, picks, sharing, width, _ = job.lookup
    longest, shares = _LONGEST_SPAN, job.shares()
    if width > 1 and shares == 1:
        column = job.cell_bytes() * extent
        fitting = max(_NEAREST // column, min(_NEAR // column, _SHORT_SPAN))
        longest = max(LANES, min(longest, fitting // LANES * LANES))
    span = inner if inner <= longest else rounded_up(even_share(inner, longest), LANES)
    is_padded = not job.lanes() and picks >= _BUSY * extent
    pitch = rounded_up(span, HALF_VECTOR) if is_padded else span
    height, buckets = extent, Buckets(1, 0, 1, picks, job.are_sorted)
    slabs = 1
    if width == span == inner and sharing == 1:
        slabs = max(1, min(outer, _JOINED_SLABS // (max(extent, picks) * inner)))
    is_sparse = (
        width == slabs == 1 and span == inner and picks * (_VISIT + 2 * inner) < extent * inner
    )
    if width == shares == slabs == 1 and job.slab_size() >= 2 * _SMALLEST_SHARE:
        height, buckets = _bands(job, pitch * job.cell_bytes(), is_sparse, buckets)
    # The last vector may overhang, and planes should not lie a power of two apart.
    plane = rounded_up(slabs * min(height, extent) * pitch, LANES) + 5 * LANES
    interleaves = (
        job.are_sorted and job.can_reorder() and job.lanes() > 0 and picks >= _LONG_RUN * extent
    )
    bands, spans = -(-extent // height), -(-inner // span)
    return Cuts(
        slabs, height, bands, span, spans, shares, pitch, plane, interleaves, is_sparse
    ), buckets


def _bands(job: _Job, row_bytes: int, is_sparse: bool, ungrouped: Buckets) -> tuple[int, Buckets]:
    """Their height. A few bands sift the indices; for more, those are grouped first."""
    outer, extent, _, picks, _, _, _ = job.lookup
    whole = extent * row_bytes
    # Short rows move with their indices, which slabs may share.
    can_group = not is_sparse and (outer == 1 or not job.lanes())
    if can_group and (job.are_sorted or whole > _LARGEST_TABLE):
        bucket_bytes = min(_NEAR, max(min(_NEAREST, whole // 16), whole // 64))
        shift = min(16, max(1, bucket_bytes // row_bytes).bit_length() - 1)
        number = -(-extent >> shift)
        chunk = picks if job.are_sorted or number == 1 else max(_SHORTEST_CHUNK, _MEAN_RUN * number)
        return 1 << shift, Buckets(number, shift, -(-picks // chunk), chunk, job.are_sorted)
    return -(-extent // max(1, min(thread_count() // outer, _MOST_BANDS))), ungrouped


class _Grouping:
    """Gives the `bounds`, `rows` and `carried` of `group_by_bucket`: empty for one bucket."""

    def __init__(self, job: _Job, buckets: Buckets) -> None:
        lookup, lanes = job.lookup, job.lanes()
        lists = lookup.outer // lookup.sharing if buckets.number > 1 else 0
        chunks, moved = lists * buckets.chunks, 0 if job.are_sorted else lists * lookup.picks
        word = bits_of(job.dtype) if lanes else UINT32
        self._specs = [
            ((chunks * (buckets.number + 2),), INT64),
            ((moved,), UINT16),
            ((moved * (lanes or 1),), word),
        ]
        self.nbytes = sum(size * dtype.itemsize for (size,), dtype in self._specs)
        self._empty = [] if lists else [np.empty(*spec) for spec in self._specs]
        self._no_values = None if lanes else np.empty(0, word)
        cost = 64 * buckets.number + (0 if job.are_sorted else INDEX_COST * buckets.chunk)
        self._loop = BoundKernel(group_by_bucket, chunks, cost, lookup, buckets, seen_as={1: word})

    def __call__(self, indices: Array, values: Array, fault: Array) -> list[Array]:
        if self._empty:
            return self._empty
        made = [memory.empty(*spec) for spec in self._specs]
        self._loop(indices, values if self._no_values is None else self._no_values, *made, fault)
        return made
