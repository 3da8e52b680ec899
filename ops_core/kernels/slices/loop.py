"""The slice loop. A whole tile takes all phases in one launch; one in parts takes several."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.alignment import aligned
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.basic import as_float64
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    device,
    fence,
    load,
    load_fields,
    load_rows,
    mask_bits,
    stack,
    store,
    store_fields,
    subroutine,
)
from ops_core.kernels.slices.merging import larger, max_of_each, sum_of_each
from ops_core.kernels.slices.passes import ROWS_PITCH, Pass, Tile, below, column_passes, row_passes
from ops_core.kernels.slices.program import LAST_ATTEMPT, Program
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import advance, seek

# With RETRY, the item that settles a tile adds all of it up again if it has to.
ADD_UP, SETTLE, RETRY, WRITE = 1, 2, 4, 8
EVERY_PHASE = ADD_UP | SETTLE | RETRY | WRITE
# A block is added up on its own before it joins the totals, which keeps long sums from drifting.
_BLOCK_LENGTH, _BLOCK_ROWS = 128 * LANES, 8


class Tiling(NamedTuple):
    width: int  # slices in a whole tile
    across: int  # tiles along the innermost axis that is not reduced
    length: int  # places on the walk through a slice: elements in rows, rows in columns
    part_length: int
    parts: int  # above 1, totals and map are separate launches
    copies: int  # columns that a slice is folded over
    slice_step: int  # in columns, from one slice to the next
    copy_step: int
    last_copies: int  # in the last row of a run
    pitch: int  # a tile's columns, in whole vectors
    board_size: int  # a tile's guesses, settled values and each part's totals
    jump: int  # to the memory to ask for, where that is not simply what follows; or 0


def spread_size(program: Program) -> int:
    """The start of a thread's scratch: a vector for each total of each slice in a tile."""
    return len(program.add.results) * ROWS_PITCH


_larger = lanewise(larger)


@device
def _merge_lanes(
    own: Array, source: int, board: Array, target: int, slices: int, is_sum: bool
) -> None:
    """From a vector a slice to a lane a slice."""
    for first in range(0, slices, LANES):
        vectors = load_rows(own, source + first * LANES, LANES, slices - first)
        store(board, target + first, sum_of_each(vectors) if is_sum else max_of_each(vectors))


@subroutine
def _merge_parts(board: Array, first: int, stride: int, is_sum: bool, tiling: Tiling) -> None:
    for place in range(first, first + tiling.pitch, LANES):
        total = as_float64(load(board, place))
        for part in range(1, tiling.parts):
            other = as_float64(load(board, place + part * stride))
            total = total + other if is_sum else _larger(total, other)
        store(board, place, total)


@subroutine
def _merge_copies(board: Array, first: int, slices: int, is_sum: bool, tiling: Tiling) -> None:
    """Leave the total of a folded slice in each of its columns."""
    step, span = tiling.copy_step, tiling.copy_step * tiling.copies
    for place in range(first, first + slices * tiling.slice_step, tiling.slice_step):
        total = as_float64(board[place])
        for copy in range(place + step, place + span, step):
            total = total + board[copy] if is_sum else max(total, board[copy])
        for copy in range(place, place + span, step):
            board[copy] = total


def _sweep(visit: Pass, in_rows: bool, array_count: int, first_spot: int) -> Callable[..., None]:
    block = _BLOCK_LENGTH if in_rows else _BLOCK_ROWS

    @device
    def sweep(tile: Tile, tiling: Tiling, walk: Array, base: Array, part: int, slices: int) -> None:
        counters, run = stack(MAX_RANK, walk), stack(array_count, walk)
        origins, run_length = stack(array_count, walk), walk[0, 0]
        first = part * tiling.part_length
        place, end = first, min(first + tiling.part_length, tiling.length)
        seek(walk, place // run_length if place else 0, counters, run)
        index, spot = place % run_length if place else 0, first_spot
        # The last row of a folded run may be short, and is then a block of its own.
        even_length = run_length - (tiling.last_copies < tiling.copies)
        while place < end:
            length, columns = min(block, end - place, even_length - index), slices * tiling.copies
            if length == 0:
                length, columns = 1, slices * tiling.last_copies
            for array in range(array_count):
                origins[array] = base[array] + run[array] + index * walk[0, 1 + array]
            spot = visit(tile, origins, length, columns, spot, place == first)
            place, index = place + length, index + length
            if index == run_length:
                index = 0
                advance(walk, counters, run)

    return sweep


@kernel_family
def slice_loop(
    program: Program, in_rows: bool, steps: tuple[int, ...], full_count: int
) -> Callable[..., None]:
    """The first `full_count` operands are not broadcast."""
    begin, doubt, revise, settle = program.start, program.doubt, program.revise, program.settle
    first_guesses, sum_count = program.first_guesses, program.sum_count
    guess_count, total_count, settled_count, _ = program.field_counts
    report_count = program.report_count
    array_count, has_result = len(steps) + 1, bool(program.finish.results)
    spread = spread_size(program)
    add_up, write = (
        _sweep(visit, in_rows, array_count, spread)
        for visit in (row_passes if in_rows else column_passes)(program, steps)
    )

    def body(
        start: int,
        stop: int,
        phases: int,
        tiling: Tiling,
        slices_walk: Array,
        places_walk: Array,
        numbers: tuple[float, ...],
        first_attempt: int,
        streams: bool,
        operands: tuple[Array, ...],
        results: tuple[Array, ...],
        reports: tuple[Array, ...],
        scratch: Array,
        shared: Array,
    ) -> None:
        counters = stack(MAX_RANK, slices_walk)
        base, strides = stack(array_count, slices_walk), stack(array_count, slices_walk)
        for array in range(array_count):
            strides[array] = (slices_walk if in_rows else places_walk)[0, 1 + array]
        own = scratch[aligned(scratch) :]
        is_whole, pitch, extent = phases == EVERY_PHASE, tiling.pitch, slices_walk[0, 0]
        board = own if is_whole else shared[aligned(shared) :]
        items_a_tile = 1 if phases & SETTLE else tiling.parts
        for item in range(start, stop):
            number, part = divmod(item, items_a_tile)
            row, first = number // tiling.across, number % tiling.across * tiling.width
            slices = min(tiling.width, extent - first)
            columns = slices * tiling.copies
            seek(slices_walk, row, counters, base)
            for array in range(array_count):
                base[array] += first * slices_walk[0, 1 + array]
            guessed = (
                (len(own) - tiling.board_size) // LANES * LANES
                if is_whole
                else number * tiling.board_size
            )
            settled = guessed + guess_count * pitch
            added = settled + settled_count * pitch
            tile = Tile(
                operands,
                operands[:full_count],
                results,
                strides,
                own,
                board,
                guessed,
                settled,
                pitch,
                is_whole,
                tiling.jump,
                streams,
                added,
            )
            if first_attempt == 0 and phases & ADD_UP:
                for column in range(0, pitch, LANES):
                    store_fields(board, guessed + column, pitch, first_guesses)
            fresh_parts = range(part, part + 1 if phases & ADD_UP else part)
            for attempt in range(first_attempt, LAST_ATTEMPT + 1):
                for fresh in fresh_parts:
                    own_totals = added + fresh * total_count * pitch
                    if tiling.last_copies < tiling.copies:  # a part may begin on a short row
                        for column in range(0, pitch, LANES):
                            store_fields(board, own_totals + column, pitch, begin(load(own, 0)))
                    add_up(Tile(*tile[:-1], own_totals), tiling, places_walk, base, fresh, slices)
                    for total in range(total_count if in_rows else 0):
                        source, target = total * ROWS_PITCH, own_totals + total * pitch
                        _merge_lanes(own, source, board, target, slices, total < sum_count)
                if not phases & SETTLE:
                    break
                for total in range(total_count):
                    place, is_sum = added + total * pitch, total < sum_count
                    if tiling.parts > 1:
                        _merge_parts(board, place, total_count * pitch, is_sum, tiling)
                    if tiling.copies > 1:
                        _merge_copies(board, place, slices, is_sum, tiling)
                again = False
                for column in range(0, columns, LANES):
                    totals = load_fields(board, added + column, pitch, total_count)
                    guesses = load_fields(board, guessed + column, pitch, guess_count)
                    store_fields(board, settled + column, pitch, settle(totals, guesses, numbers))
                    doubts = below(doubt(totals, guesses, numbers)[0], columns - column)
                    if mask_bits(doubts) and attempt < LAST_ATTEMPT:
                        again = True
                        better = revise(totals, guesses, numbers)
                        store_fields(board, guessed + column, pitch, better)
                if again and not phases & RETRY:
                    shared[len(shared) - 1] = 1  # asks for another attempt
                if not (again and phases & RETRY):
                    break
                fresh_parts = range(tiling.parts)
            if report_count > 0:
                for report in range(report_count if phases & SETTLE else 0):
                    values, source = reports[report], settled + report * pitch
                    for k in range(slices):
                        values[row * extent + first + k] = board[source + k * tiling.slice_step]
            if has_result and phases & WRITE:
                write(tile, tiling, places_walk, base, part, slices)
        if streams:
            fence()

    return body
