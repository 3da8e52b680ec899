"""Moving blocks of rows between arrays and scratch, where every cell is one whole vector."""

from typing import Any

from ops_core.dtypes import Array
from ops_core.kernels.lanes.basic import minimum
from ops_core.kernels.lanes.expr import Expr, lane_numbers
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.lanes.shuffles import transposed
from ops_core.kernels.pooling.jobs import QUAD, Job, Region
from ops_core.kernels.simd import (
    device,
    get,
    load,
    load_rows,
    load_scattered,
    prefetch,
    put,
    splat,
    store,
    store_rows,
    store_scattered,
    subroutine,
)
from ops_core.kernels.target import LANES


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


@lanewise
def _in_turn(first: Expr, step: Expr, last: Expr) -> Expr:
    return first + step * minimum(lane_numbers(), last)


@subroutine
def find_origins(
    job: Job, region: Region, tables: Array, first: int, tiles: int, origins: Array
) -> None:
    """Lanes that are left over repeat the last tile."""
    if job.tiles_an_image == 1:
        corner = splat(first * region.image_step + get(tables, region.origins))
        store(origins, 0, _in_turn(corner, splat(region.image_step), splat(tiles - 1)))
        return
    image, tile = first // job.tiles_an_image, first % job.tiles_an_image
    for lane in range(LANES if job.transposed else 1):
        put(origins, lane, image * region.image_step + get(tables, region.origins + tile))
        tile += lane + 1 < tiles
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


@device
def load_pair(array: Array, at: int, count: int) -> Any:
    return load(array, at, count), load(array, at + LANES, count - LANES)


@device
def store_pair(array: Array, at: int, vectors: Any, count: int) -> None:
    store(array, at, vectors[0], count)
    store(array, at + LANES, vectors[1], count - LANES)


@device
def load_apart(array: Array, at: int, gap: int, lanes: Any) -> Any:
    return (
        load(array, at, lanes),
        load(array, at + gap, lanes),
        load(array, at + 2 * gap, lanes),
        load(array, at + 3 * gap, lanes),
    )


@device
def store_apart(array: Array, at: int, gap: int, vectors: Any, count: int) -> None:
    store(array, at, vectors[0], count)
    store(array, at + gap, vectors[1], count)
    store(array, at + 2 * gap, vectors[2], count)
    store(array, at + 3 * gap, vectors[3], count)


@device
def prefetch_apart(array: Array, at: int, gap: int) -> None:
    for member in range(QUAD):
        prefetch(array, at + member * gap)


@device
def _runs(job: Job, region: Region, rows: int) -> tuple[int, int]:
    """Rows and their length, where rows that are contiguous on both sides count as one."""
    length = region.run_length
    if region.row_step == length and region.pitch == length * (LANES if job.transposed else 1):
        return 1, length * rows
    return rows, length


@subroutine
def fetch(
    job: Job,
    region: Region,
    array: Array,
    origins: Array,
    first_row: int,
    row_count: int,
    stage: Array,
    start: int,
) -> None:
    rows, length = _runs(job, region, row_count)
    ahead, whole = region.ahead, length & -LANES
    for row in range(rows):
        offset, to = (first_row + row) * region.row_step, start + row * region.pitch
        if job.transposed:
            for at in range(offset, offset + length, LANES):
                for lane in range(LANES):
                    prefetch(array, get(origins, lane) + at + ahead)
                if at < offset + whole:
                    square = load_scattered(array, at, origins)
                else:
                    square = load_scattered(array, at, origins, length - whole)
                store_rows(stage, to, LANES, transposed(square))
                to += LANES * LANES
            continue
        for run in range(region.runs):
            first = get(origins, 0) + offset + run * region.run_step
            for at in range(first, first + whole, LANES):
                prefetch(array, at + ahead)
                store(stage, to, load(array, at))
                to += LANES
            if whole < length:
                prefetch(array, first + whole + ahead)
                store(stage, to, load(array, first + whole, length - whole))
                to += LANES


@subroutine
def emit(
    job: Job, array: Array, origins: Array, first_row: int, row_count: int, stage: Array, start: int
) -> None:
    """The inverse of `fetch`, to the job's target."""
    region = job.target
    rows, length = _runs(job, region, row_count)
    ahead, whole = region.ahead, length & -LANES
    for row in range(rows):
        offset, at = (first_row + row) * region.row_step, start + row * region.pitch
        if job.transposed:
            for to in range(offset, offset + length, LANES):
                for lane in range(LANES):
                    prefetch(array, get(origins, lane) + to + ahead)
                square = transposed(load_rows(stage, at, LANES))
                if to < offset + whole:
                    store_scattered(array, to, origins, square)
                else:
                    store_scattered(array, to, origins, square, length - whole)
                at += LANES * LANES
            continue
        for run in range(region.runs):
            first = get(origins, 0) + offset + run * region.run_step
            for to in range(first, first + whole, LANES):
                prefetch(array, to + ahead)
                store(array, to, load(stage, at))
                at += LANES
            if whole < length:
                prefetch(array, first + whole + ahead)
                store(array, first + whole, load(stage, at), length - whole)
                at += LANES
