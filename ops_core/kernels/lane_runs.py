"""Giving each lane a run of memory of its own, so that scalar code works on `LANES` runs at once.

A stage holds one vector for each element of a run, with room up to a multiple of `LANES`.
With `fetches`, the next `LANES` runs are asked for meanwhile.
"""

from ops_core.dtypes import Array
from ops_core.kernels.lanes.shuffles import transposed
from ops_core.kernels.simd import device, load_rows, prefetch, store_rows, subroutine
from ops_core.kernels.target import LANES


@device
def _prefetch_next(array: Array, first: int) -> None:
    """A square's share of the runs that follow."""
    for at in range(0, LANES * LANES, LANES):
        prefetch(array, first + at)


@subroutine
def spread_over_lanes(
    source: Array, first: int, pitch: int, length: int, live: int, stage: Array, fetches: bool
) -> None:
    """Vector k of the stage takes element k of `live` runs. Other lanes repeat the last run."""
    for k in range(0, length, LANES):
        if fetches:
            _prefetch_next(source, first + (pitch + k) * LANES)
        square = load_rows(source, first + k, pitch, live, length - k)
        store_rows(stage, k * LANES, LANES, transposed(square))


@subroutine
def collect_from_lanes(
    target: Array, first: int, pitch: int, length: int, live: int, stage: Array, fetches: bool
) -> None:
    for k in range(0, length, LANES):
        if fetches:
            _prefetch_next(target, first + (pitch + k) * LANES)
        square = transposed(load_rows(stage, k * LANES, LANES))
        store_rows(target, first + k, pitch, square, live, length - k)
