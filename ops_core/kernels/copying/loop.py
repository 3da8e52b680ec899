"""The kernel that works through the tiles of any number of copies."""

from collections.abc import Callable
from typing import Literal

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.copying.patterns import by_pattern
from ops_core.kernels.copying.rows import by_rows
from ops_core.kernels.copying.squares import by_transposing
from ops_core.kernels.copying.tiles import Plane, Tile
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.simd import Reference, address, array_among, fence, stack
from ops_core.kernels.walk import advance, seek

Method = Literal["rows", "transposing", "pattern"]
_MOST_AXES = MAX_RANK + 2


@kernel_family
def copy_loop(method: Method) -> Callable[..., None]:
    """An item of `schedule` is a job and a range of its tiles.

    A row of `jobs` is a `Plane`, the tiles' width and height, the places of its arrays, and the
    bounds of its part of `tables`. A job's walk has four operands: the source, the target, and the
    column and the row in the plane.
    """
    is_by_rows, is_by_transposing = method == "rows", method == "transposing"

    def body(
        start: int,
        stop: int,
        schedule: Array,
        jobs: Array,
        walks: Array,
        tables: Array,
        lanes: Array,
        is_large: int,
        arrays: Reference,
    ) -> None:
        counters, origins = stack(_MOST_AXES, jobs), stack(4, jobs)
        for item in range(start, stop):
            job, walk = jobs[schedule[item, 0]], walks[schedule[item, 0]]
            plane = Plane(job[0], job[1], job[2], job[3], job[4], job[5])
            source, target = array_among(arrays, job[8], lanes), array_among(arrays, job[9], lanes)
            if address(source, 0) == address(target, 0):
                continue  # a whole buffer, given up to be its own copy
            seek(walk, schedule[item, 1], counters, origins)
            for _ in range(schedule[item, 1], schedule[item, 2]):
                width = min(job[6], plane.width - origins[2])
                tile = Tile(origins[0], origins[1], width, min(job[7], plane.height - origins[3]))
                if is_by_rows:
                    by_rows(source, target, plane, tile, is_large)
                elif is_by_transposing:
                    by_transposing(source, target, plane, tile, tables[job[10] : job[11]], is_large)
                else:
                    by_pattern(source, target, plane, tile, tables[job[10] :], lanes, is_large)
                advance(walk, counters, origins)
        if is_large:
            fence()

    return body
