"""Dealing rows out to parts, and merging parts again."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ops_core.dtypes import INT64, Array, Spec, bits_of, promote
from ops_core.families.lookups import INDEX_COST, check_indices
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.scattering.parts import deal_rows, stitch_rows
from ops_core.trace import Tensor, compute, compute_many, differentiable, differentiable_many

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


def _dealer(rows: Spec, count: int, takes_back: bool) -> Callable[..., None]:
    """It takes the rows, their indices and the parts."""
    # Each chunk counts the indices before it, so there are few.
    chunk = -(-rows.shape[0] // min(thread_count(), _MOST_CHUNKS)) or 1
    chunks, width = -(-rows.shape[0] // chunk), math.prod(rows.shape[1:])
    known, cost = (count, chunk, width, takes_back), chunk * (INDEX_COST + width)
    loop = BoundKernel(deal_rows, chunks, cost, *known, seen_as={0: bits_of(rows.dtype)})
    return lambda x, listed, *parts: loop(x, listed, parts, scratch(count, INT64))


def dealt(rows: Tensor, indices: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """The rows of each part. `sizes` counts how often each is named."""
    specs = [Spec(rows.dtype, (size, *rows.shape[1:])) for size in sizes]
    run = _dealer(rows.spec, len(sizes), takes_back=False)
    parts = compute_many(run, [rows, indices], specs, work=2 * rows.size)
    return differentiable_many(parts, [rows], lambda *grads: [rejoined(grads, indices)])


def rejoined(parts: Sequence[Tensor], indices: Tensor) -> Tensor:
    """The inverse of `dealt`."""
    dtype, sizes = promote(*(part.dtype for part in parts)), [part.shape[0] for part in parts]
    spec = Spec(dtype, (indices.size, *parts[0].shape[1:]))
    take_back = _dealer(spec, len(parts), takes_back=True)
    rows = compute(
        lambda *arrays: take_back(arrays[-1], *arrays[:-1]),
        [indices, *(part.astype(dtype) for part in parts)],
        spec,
        work=2 * spec.size,
    )
    return differentiable(rows, parts, lambda grad: dealt(grad, indices, sizes))
