"""Dealing rows out to parts, and merging parts again."""

from collections.abc import Sequence

import numpy as np

from ops_core.dtypes import INT64, Array, Spec, bits_of
from ops_core.families.lookups import INDEX_COST, check_fault, check_indices
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.gathering import Lookup
from ops_core.kernels.pool import thread_count
from ops_core.kernels.scattering.parts import sort_by_index, stitch_rows
from ops_core.trace import Tensor, compute, compute_many


def stitched(places: Sequence[Tensor], parts: Sequence[Tensor], spec: Spec) -> Tensor:
    """As `indexing.stitch`, for a result that is not empty, and without a gradient."""
    extent, work = spec.shape[0], spec.size + sum(part.size for part in parts)
    bands, count = thread_count(), len(parts)
    known = count, spec.size // extent, -(-extent // bands)
    loop = BoundKernel(
        stitch_rows, bands, work // bands + 1, *known, seen_as={2: bits_of(spec.dtype)}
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
    loop = BoundKernel(sort_by_index, groups, cost, lookup)

    def run(listed: Array, bounds: Array, order: Array) -> None:
        fault = np.zeros(1, INT64)
        loop(listed, bounds, order, fault)
        check_fault(fault, listed, lookup)

    return compute_many(run, [indices], specs, work=specs[0].size + 2 * indices.size)
