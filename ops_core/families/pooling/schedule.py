"""From tiles to the jobs, tables and scratch of the pooling kernels."""

import functools
from typing import Literal, NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array
from ops_core.families.pooling import taps
from ops_core.families.pooling.tiling import Images, Segment, Tiles, choose_tiles
from ops_core.families.windows import Axis
from ops_core.kernels.pooling.jobs import QUAD, Job, Region, Sources, Taps, record_dtype
from ops_core.kernels.target import LANES

# "fold" goes from cells to windows, "spread" back, and "route" back after a look at the cells.
Direction = Literal["fold", "spread", "route"]
_Part = Literal["cells", "windows", "owned"]
_PARTS: dict[Direction, tuple[_Part, _Part]] = {
    "fold": ("cells", "windows"),
    "spread": ("windows", "owned"),
    "route": ("cells", "owned"),
}
_BLOCK_VECTORS = 2048 // LANES
_SQUARE = LANES * LANES  # what a transposition may touch past the end of its rows
_JOB = record_dtype(Job)


class Program(NamedTuple):
    jobs: Array
    tables: Array
    divisors: Array


class _Tables:
    def __init__(self) -> None:
        self.parts: list[Array] = []
        self.size = 0

    def add(self, table: Array) -> int:
        self.parts.append(table.reshape(-1))
        self.size += table.size
        return self.size - table.size


class _Shape:
    """The scratch of one shape of tile. It takes no memory until `job` is called."""

    def __init__(self, images: Images, tiles: Tiles, direction: Direction) -> None:
        self.images, self.tiles, self.direction = images, tiles, direction
        self.depth = images.vectors(len(tiles.channels.cells))
        self.source_part, self.target_part = _PARTS[direction]
        self.result_part: _Part = "owned" if direction == "spread" else "windows"
        self.source = self._region(self.source_part)
        self.results = self._region(self.result_part)
        reach = min(images.rows.span, len(tiles.rows.cells))
        if direction == "spread":
            reach = (images.rows.span - 1) // images.rows.stride + 1
        block = self.source.block
        self.slots = min(-(-(reach - 1) // block) + 1, -(-self.source.rows // block))
        self.slot_size = block * self.source.pitch + _SQUARE
        self.ring_rows = min(self.source.rows, (reach - 1) + block)
        if direction == "route":
            self.ring_rows = min(self.source.rows, self.slots * block)
        self.ring_pitch = -(-self._vectors(self.result_part) // QUAD) * QUAD * LANES
        self.ring_size = self.ring_rows * self.ring_pitch

    @property
    def stage_size(self) -> int:
        """All the scratch of a fold, and the scratch of a route's gradients."""
        return self.ring_size + self.slot_size + self.results.block * self.results.pitch + _SQUARE

    @property
    def work(self) -> int:
        rows, columns = self.images.rows, self.images.columns
        across = self.source.rows * min(columns.kernel, self._vectors(self.source_part))
        down = self.results.rows * min(rows.kernel, self.source.rows)
        moved = self.source.rows * self.source.pitch + self.results.rows * self.results.pitch
        return self.tiles.items(self.images) * ((across + down) * self.ring_pitch + moved)

    @property
    def table_size(self) -> int:
        widths = self._vectors(self.source_part) + self._vectors(self.result_part)
        return 5 * (self.source.rows + self.results.rows + widths + self.tiles.in_an_image)

    def _vectors(self, part: _Part) -> int:
        return len(getattr(self.tiles.columns, part)) * self.depth

    def _region(self, part: _Part) -> Region:
        images, channels = self.images, len(self.tiles.channels.cells)
        rows, width = len(getattr(self.tiles.rows, part)), len(getattr(self.tiles.columns, part))
        row_step = _extent(images.columns, part) * images.channels
        image_step = _extent(images.rows, part) * row_step
        runs = (1, 0, width * channels)
        if not images.transposed and (channels < images.channels or channels % LANES):
            runs = (width, images.channels, channels)
        pitch = self._vectors(part) * LANES
        block = min(rows, max(1, _BLOCK_VECTORS * LANES // pitch))
        block = -(-rows // max(1, rows // block))
        ahead = block * row_step
        if block == rows and self.tiles.in_an_image == 1:
            ahead = image_step * (LANES if images.transposed else 1)
        return Region(0, image_step, rows, row_step, *runs, pitch, block, ahead)

    def _placed(self, part: _Part, tables: _Tables) -> Region:
        def starts(segment: Segment, stride: int) -> Array:
            step = segment.advance * (1 if part == "windows" else stride)
            first: int = getattr(segment, part).start
            return first + np.arange(segment.repeats) * step

        images, tiles, region = self.images, self.tiles, self._region(part)
        rows = starts(tiles.rows, images.rows.stride) * region.row_step
        columns = starts(tiles.columns, images.columns.stride) * images.channels
        origins = rows[:, None, None] + columns[:, None] + starts(tiles.channels, 1)
        return region._replace(origins=tables.add(origins))

    def _sources(self, axis: Axis, segment: Segment) -> Sources:
        """Counted from the tile's corner. A result without sources points at that corner."""
        if self.direction == "spread":
            first, count, step = taps.windows_of_cells(axis, segment.owned)
        else:
            first, count, step = taps.cells_of_windows(axis, segment.windows)
        corner = getattr(segment, self.source_part).start
        step = min(step, len(getattr(segment, self.source_part)))
        return Sources(np.where(count > 0, first - corner, 0), count, step)

    def job(self, end: int, tables: _Tables, divisors: _Tables, divisor: taps.Divisor) -> Job:
        images, tiles, depth = self.images, self.tiles, self.depth
        rows = self._sources(images.rows, tiles.rows)
        columns = self._sources(images.columns, tiles.columns)
        widths = taps.divisors(images.columns, tiles.columns.windows, divisor)
        across = Taps(
            results=self._vectors(self.result_part),
            first=tables.add((columns.first[:, None] * depth + np.arange(depth)) * LANES),
            length=tables.add(columns.length.repeat(depth)),
            step=columns.step * depth * LANES,
            divisors=divisors.add(np.append(widths.repeat(depth), [1] * QUAD)),
        )
        down = Taps(
            results=self.results.rows,
            first=tables.add(rows.first % self.ring_rows * self.ring_pitch),
            length=tables.add(rows.length),
            step=rows.step * self.ring_pitch,
            divisors=divisors.add(taps.divisors(images.rows, tiles.rows.windows, divisor)),
        )
        next_starts = taps.window_starts(images.rows, tiles.rows.windows[1:])
        target = self._placed(self.target_part, tables)
        if self.direction == "route":
            target = target._replace(pitch=self.source.pitch, ahead=self.source.ahead)
        return Job(
            end=end,
            tiles=images.batch * tiles.in_an_image,
            tiles_an_image=tiles.in_an_image,
            transposed=images.transposed,
            source=self._placed(self.source_part, tables),
            pooled=self._placed("windows", tables),
            target=target,
            across=across,
            down=down,
            needs=tables.add(rows.first + (rows.length - 1) * rows.step + 1),
            frees=tables.add(np.append(next_starts - tiles.rows.cells.start, self.source.rows)),
            source_vectors=self._vectors(self.source_part),
            skipped_rows=tiles.rows.owned.start - tiles.rows.cells.start,
            skipped_columns=(tiles.columns.owned.start - tiles.columns.cells.start) * depth * LANES,
            slot_size=self.slot_size,
            slots=self.slots,
            ring_pitch=self.ring_pitch,
            ring_size=self.ring_size,
        )


def _extent(axis: Axis, part: _Part) -> int:
    return axis.output if part == "windows" else axis.size


class Schedule:
    """Its sizes are known at once; its tables are built at the first run, past the limits."""

    def __init__(self, images: Images, direction: Direction, divisor: taps.Divisor) -> None:
        tiling = choose_tiles(images, backward=direction != "fold")
        self._shapes = [_Shape(images, tiles, direction) for tiles in tiling]
        self._divisor = divisor
        self.items = sum(tiles.items(images) for tiles in tiling)
        self.work = sum(shape.work for shape in self._shapes)
        self.table_bytes = INT64.itemsize * sum(shape.table_size for shape in self._shapes)
        self.stage_size = max(shape.stage_size for shape in self._shapes)
        self.held_size = max(s.ring_size + s.slots * s.slot_size for s in self._shapes)
        self.works_in_place = all(tiles.reads_only_its_own for tiles in tiling)

    @functools.cached_property
    def program(self) -> Program:
        tables, divisors, jobs, end = _Tables(), _Tables(), [], 0
        for shape in self._shapes:
            end += shape.tiles.items(shape.images)
            jobs.append(shape.job(end, tables, divisors, self._divisor))
        return Program(
            np.array(jobs, _JOB), np.concatenate(tables.parts), np.concatenate(divisors.parts)
        )
