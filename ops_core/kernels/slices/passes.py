"""The inner loops: the totals and the map over one block of a tile, in rows and in columns.

Each takes the tile, the origins of the block in every array (the result comes last), the block's
length and columns, and a place among the kept values; it gives the next such place.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from ops_core.dtypes import Array
from ops_core.kernels.lanes.expr import Expr, lane_numbers
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    device,
    get_fields,
    load,
    load_each,
    load_fields,
    opaque,
    prefetch_each,
    stack,
    store_each,
    store_fields,
)
from ops_core.kernels.slices.program import Program
from ops_core.kernels.target import LANES

Pass = Callable[..., int]
MOST_ROWS = 4 * LANES  # in a tile
ROWS_PITCH = MOST_ROWS * LANES
# How far ahead memory is asked for, in elements. Some processors never prefetch masked accesses.
_NEAREST_AHEAD, _FARTHEST_AHEAD = 1024, 4096
_WORTH_PAIRING = 3


class Tile(NamedTuple):
    operands: tuple[Array, ...]
    streamed: tuple[Array, ...]  # the operands of full size, which are worth prefetching
    results: tuple[Array, ...]
    strides: Array  # from one turn of a block's middle loop to the next
    own: Array  # this thread's: in rows, a vector for each total of each slice; then kept values
    board: Array
    guesses: int  # places on the board
    settled: int
    pitch: int
    is_whole: bool  # not cut into parts, so that values can be kept
    jump: int
    streams: bool  # only in rows, and only if no values are kept
    totals: int  # where the part being added up has them; last, since each part replaces it


@lanewise
def below(mask: Expr, count: Expr) -> Expr:
    return mask & (lane_numbers() < count)


def _reader(steps: tuple[int, ...]) -> Callable[..., Any]:
    operand_count = len(steps)

    @device
    def read(operands: tuple[Array, ...], origins: Array, index: int, count: int) -> Any:
        # Constant steps, which the optimiser turns into plain loads and broadcasts.
        known = stack(operand_count, origins)
        for operand in range(operand_count):
            known[operand] = steps[operand]
        return load_each(operands, origins, known, index, count)

    return read


def row_passes(program: Program, steps: tuple[int, ...]) -> tuple[Pass, Pass]:
    start, add, merge = program.start, program.add, program.merge
    keep, finish, read = program.keep, program.finish, _reader(steps)
    guess_count, total_count, settled_count, kept_count = program.field_counts
    result, array_count = len(steps), len(steps) + 1
    # Processors with narrower vectors look less far ahead, so a long formula waits for itself.
    takes_pairs = LANES < 16 and add.cost >= _WORTH_PAIRING
    add_pair, keep_pair = add.doubled(), keep.doubled()

    @device
    def ask(tile: Tile, origins: Array, index: int, ahead: int, is_written_next: bool) -> None:
        if is_written_next:
            prefetch_each(tile.results, origins[result] + index)
        if tile.jump or not tile.is_whole:
            prefetch_each(tile.streamed, origins[0] + index + ahead)

    @device
    def add_up(tile: Tile, first: Array, length: int, slices: int, spot: int, fresh: bool) -> int:
        operands, own, origins = tile.operands, tile.own, stack(array_count, first)
        stride, whole = kept_count * LANES * tile.is_whole, length // LANES * LANES
        ahead, is_written_next = tile.jump or _NEAREST_AHEAD, tile.is_whole and not tile.streams
        for row in range(slices):
            for array in range(array_count):
                origins[array] = first[array] + row * tile.strides[array]
            guesses = get_fields(tile.board, tile.guesses + row, tile.pitch, guess_count)
            totals, paired = start(load(own, 0)), 0
            if takes_pairs:
                others, paired = totals, whole & -2 * LANES
                for index in range(0, paired, 2 * LANES):
                    left = read(operands, origins, index, LANES)
                    right = read(operands, origins, index + LANES, LANES)
                    both = add_pair(totals, guesses, left, LANES, others, guesses, right, LANES)
                    totals, others = both[:total_count], both[total_count:]
                    ask(tile, origins, index, ahead, is_written_next)
                    store_fields(own, spot, LANES, keep_pair(guesses, left, guesses, right))
                    spot += 2 * stride
                totals = merge(totals, others)
            for index in range(paired, whole, LANES):
                elements = read(operands, origins, index, LANES)
                totals = add(totals, guesses, elements, LANES)
                ask(tile, origins, index, ahead, is_written_next)
                store_fields(own, spot, LANES, keep(guesses, elements))
                spot += stride
            if whole < length:
                elements = read(operands, origins, whole, length - whole)
                totals = add(totals, guesses, elements, length - whole)
                ask(tile, origins, whole, ahead, is_written_next)
                store_fields(own, spot, LANES, keep(guesses, elements))
                spot += stride
            if not fresh:
                totals = merge(totals, load_fields(own, row * LANES, ROWS_PITCH, total_count))
            store_fields(own, row * LANES, ROWS_PITCH, totals)
        return spot

    @device
    def write_vector(
        tile: Tile, origins: Array, index: int, count: int, spot: int, known: Any, ahead: int
    ) -> None:
        guesses, settled = known
        elements = read(tile.operands, origins, index, count)
        kept = (
            load_fields(tile.own, spot, LANES, kept_count)
            if tile.is_whole
            else keep(guesses, elements)
        )
        values = finish(settled, kept, elements)
        prefetch_each(tile.streamed, origins[0] + index + ahead)
        if not (tile.is_whole or tile.streams):
            prefetch_each(tile.results, origins[result] + index + ahead)
        store_each(tile.results, origins[result] + index, values, count, tile.streams)

    @device
    def write(tile: Tile, first: Array, length: int, slices: int, spot: int, fresh: bool) -> int:
        origins = stack(array_count, first)
        # The next tile comes in while this one goes out.
        ahead = min(length * slices, _FARTHEST_AHEAD) if tile.is_whole else _NEAREST_AHEAD
        ahead = tile.jump or ahead
        for row in range(slices):
            for array in range(array_count):
                origins[array] = first[array] + row * tile.strides[array]
            known = (
                get_fields(tile.board, tile.guesses + row, tile.pitch, guess_count),
                get_fields(tile.board, tile.settled + row, tile.pitch, settled_count),
            )
            # Streamed vectors must be aligned, as the result itself is.
            index, count = 0, min(length, -origins[result] % LANES if tile.streams else 0)
            prefetch_each(tile.results, origins[result] + length - 1)
            while index < length:
                if count:
                    write_vector(tile, origins, index, count, spot, known, ahead)
                    index, spot = index + count, spot + kept_count * LANES
                while index + LANES <= length:
                    write_vector(tile, origins, index, LANES, spot, known, ahead)
                    index, spot = index + LANES, spot + kept_count * LANES
                count = length - index
        return spot

    return add_up, write


def column_passes(program: Program, steps: tuple[int, ...]) -> tuple[Pass, Pass]:
    """Unrolled, the loops over rows would keep more pointers than there are registers."""
    start, add, merge = program.start, program.add, program.merge
    keep, finish, read = program.keep, program.finish, _reader(steps)
    guess_count, total_count, settled_count, kept_count = program.field_counts
    result, array_count = len(steps), len(steps) + 1

    @device
    def add_up(tile: Tile, first: Array, rows: int, columns: int, spot: int, fresh: bool) -> int:
        operands, own, board, pitch = tile.operands, tile.own, tile.board, tile.pitch
        origins, stride = stack(array_count, first), kept_count * LANES * tile.is_whole
        ahead = tile.jump or max(rows * tile.strides[0], _NEAREST_AHEAD)
        one = opaque(1)
        for column in range(0, columns, LANES):
            count = min(LANES, columns - column)
            guesses = load_fields(board, tile.guesses + column, pitch, guess_count)
            totals = start(load(own, 0))
            row = 0
            while row < rows:
                for array in range(array_count):
                    origins[array] = first[array] + row * tile.strides[array]
                elements = read(operands, origins, column, count)
                totals = add(totals, guesses, elements, count)
                prefetch_each(tile.streamed, origins[0] + column + ahead)
                store_fields(own, spot, LANES, keep(guesses, elements))
                spot, row = spot + stride, row + one
            if not fresh:
                totals = merge(totals, load_fields(board, tile.totals + column, pitch, total_count))
            store_fields(board, tile.totals + column, pitch, totals)
        return spot

    @device
    def write(tile: Tile, first: Array, rows: int, columns: int, spot: int, fresh: bool) -> int:
        operands, results, own, board = tile.operands, tile.results, tile.own, tile.board
        origins = stack(array_count, first)
        ahead = tile.jump or max(rows * tile.strides[0], _NEAREST_AHEAD)
        one = opaque(1)
        for column in range(0, columns, LANES):
            count = min(LANES, columns - column)
            guesses = load_fields(board, tile.guesses + column, tile.pitch, guess_count)
            settled = load_fields(board, tile.settled + column, tile.pitch, settled_count)
            row = 0
            while row < rows:
                for array in range(array_count):
                    origins[array] = first[array] + row * tile.strides[array]
                elements = read(operands, origins, column, count)
                kept = (
                    load_fields(own, spot, LANES, kept_count)
                    if tile.is_whole
                    else keep(guesses, elements)
                )
                values = finish(settled, kept, elements)
                prefetch_each(results, origins[0] + column + ahead)
                prefetch_each(tile.streamed, origins[0] + column + ahead)
                store_each(results, origins[result] + column, values, count, False)
                spot, row = spot + kept_count * LANES, row + one
        return spot

    return add_up, write
