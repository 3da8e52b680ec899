"""Dealing rows out to parts, and merging parts again."""

import math
from collections.abc import Sequence

import numpy as np

from ops_core.dtypes import INT64, Array, Spec, bits_of
from ops_core.families.lookups import INDEX_COST, check_indices
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.scattering.parts import deal_rows, stitch_rows
from ops_core.trace import Tensor, compute, compute_many

_MOST_CHUNKS = 8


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


def dealt(rows: Tensor, indices: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """The rows of each part, without a gradient. `sizes` counts how often each is named."""
    specs, count = [Spec(rows.dtype, (size, *rows.shape[1:])) for size in sizes], len(sizes)
    # Each chunk counts the indices before it, so there are few.
    chunk = -(-indices.size // min(thread_count(), _MOST_CHUNKS)) or 1
    chunks, width = -(-indices.size // chunk), math.prod(rows.shape[1:])
    known, cost = (count, chunk, width), chunk * (INDEX_COST + width)
    loop = BoundKernel(deal_rows, chunks, cost, *known, seen_as={0: bits_of(rows.dtype)})

    def run(x: Array, listed: Array, *parts: Array) -> None:
        loop(x, listed, parts, scratch(count, INT64))

    return compute_many(run, [rows, indices], specs, work=2 * rows.size)
