"""Moving blocks of rows between arrays and scratch, where every cell is one whole vector."""

from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.lanes.expr import Expr, shuffle
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.pooling.jobs import Job, Region
from ops_core.kernels.simd import (
    Vector,
    address,
    device,
    get,
    load,
    prefetch,
    put,
    store,
    subroutine,
)
from ops_core.kernels.target import LANES


@device
def aligned(scratch: Array) -> int:
    """The first index of `scratch` that starts a cache line."""
    index: int = (-address(scratch, 0) & 63) // scratch.itemsize
    return index


@device
def find_job(jobs: Any, item: int) -> tuple[int, int, int]:
    """The place of an item's job, its first tile and its number of tiles."""
    place, before = 0, 0
    while jobs[place].end <= item:
        before = jobs[place].end
        place += 1
    job = jobs[place]
    width = LANES if job.transposed else 1
    tile = (item - before) * width
    return place, tile, min(width, job.tiles - tile)


@subroutine
def find_origins(
    job: Job, region: Region, tables: Array, first: int, tiles: int, origins: Array
) -> None:
    image, tile = first // job.tiles_an_image, first % job.tiles_an_image
    for lane in range(tiles):
        put(origins, lane, image * region.image_step + get(tables, region.origins + tile))
        tile += 1
        if tile == job.tiles_an_image:
            image, tile = image + 1, 0


@device
def load_quad(array: Array, at: int) -> Any:
    return (
        load(array, at),
        load(array, at + LANES),
        load(array, at + 2 * LANES),
        load(array, at + 3 * LANES),
    )


@device
def store_quad(array: Array, at: int, vectors: Any) -> None:
    store(array, at, vectors[0])
    store(array, at + LANES, vectors[1])
    store(array, at + 2 * LANES, vectors[2])
    store(array, at + 3 * LANES, vectors[3])


@lanewise
def _transposed(rows: tuple[Expr, ...]) -> tuple[Expr, ...]:
    """Each round swaps one bit of the row's number with the same bit of the lane's."""
    result, bit = list(rows), 1
    while bit < LANES:
        low = [LANES + lane - bit if lane & bit else lane for lane in range(LANES)]
        high = [LANES + lane if lane & bit else lane + bit for lane in range(LANES)]
        for row in (row for row in range(LANES) if not row & bit):
            pair = result[row], result[row + bit]
            result[row], result[row + bit] = shuffle(*pair, low), shuffle(*pair, high)
        bit *= 2
    return tuple(result)


@subroutine
def _transpose(stage: Array, start: int, length: int) -> None:
    """Each square of `LANES` vectors, in place."""
    quarter = 4 * LANES
    for at in range(start, start + length * LANES, LANES * LANES):
        if LANES == 4:
            store_quad(stage, at, _transposed(load_quad(stage, at)))
        elif LANES == 8:
            square = _transposed(load_quad(stage, at) + load_quad(stage, at + quarter))
            store_quad(stage, at, square[:4])
            store_quad(stage, at + quarter, square[4:])
        else:
            upper = load_quad(stage, at) + load_quad(stage, at + quarter)
            lower = load_quad(stage, at + 2 * quarter) + load_quad(stage, at + 3 * quarter)
            square = _transposed(upper + lower)
            store_quad(stage, at, square[:4])
            store_quad(stage, at + quarter, square[4:8])
            store_quad(stage, at + 2 * quarter, square[8:12])
            store_quad(stage, at + 3 * quarter, square[12:])


@device
def _runs(job: Job, region: Region, tiles: int, rows: int) -> tuple[int, int, int, int, int]:
    """Rows, runs, their length, and the steps in scratch between runs and between vectors."""
    length = region.run_length
    spread = LANES if job.transposed else 1
    if region.row_step == length and region.pitch == length * spread:
        rows, length = 1, length * rows
    if job.transposed:
        return rows, tiles, length, LANES, LANES * LANES
    return rows, region.runs, length, (length + LANES - 1) & -LANES, LANES


@subroutine
def fetch(
    enter: Any,
    p: Any,
    job: Job,
    region: Region,
    array: Array,
    origins: Array,
    tiles: int,
    first_row: int,
    row_count: int,
    stage: Array,
    start: int,
) -> None:
    rows, runs, length, run_pitch, spacing = _runs(job, region, tiles, row_count)
    transposed, run_step, whole = job.transposed, region.run_step, length & -LANES
    ahead = region.block * region.row_step
    for row in range(rows):
        offset, row_start = (first_row + row) * region.row_step, start + row * region.pitch
        for run in range(runs):
            at = offset + get(origins, run * transposed) + run * run_step
            to, end = row_start + run * run_pitch, at + whole
            while at < end:
                prefetch(array, at + ahead)
                store(stage, to, enter(load(array, at), p))
                at, to = at + LANES, to + spacing
            if whole < length:
                prefetch(array, at + ahead)
                store(stage, to, enter(load(array, at, length - whole), p))
        if transposed:
            _transpose(stage, row_start, length)


@subroutine
def emit(
    leave: Any,
    p: Vector,
    job: Job,
    beside: Array,
    array: Array,
    origins: Array,
    tiles: int,
    first_row: int,
    row_count: int,
    stage: Array,
    start: int,
) -> None:
    """Write to the job's target. `leave` also sees the same cells of `beside`."""
    region = job.target
    rows, runs, length, run_pitch, spacing = _runs(job, region, tiles, row_count)
    transposed, run_step, whole = job.transposed, region.run_step, length & -LANES
    ahead = region.block * region.row_step
    for row in range(rows):
        offset, row_start = (first_row + row) * region.row_step, start + row * region.pitch
        if transposed:
            _transpose(stage, row_start, length)
        for run in range(runs):
            to = offset + get(origins, run * transposed) + run * run_step
            at, end = row_start + run * run_pitch, to + whole
            while to < end:
                prefetch(array, to + ahead)
                store(array, to, leave(load(stage, at), load(beside, to), p))
                at, to = at + spacing, to + LANES
            if whole < length:
                rest = length - whole
                prefetch(array, to + ahead)
                store(array, to, leave(load(stage, at), load(beside, to, rest), p), rest)
