"""The slice loop for short slices of dense operands. Each lane takes whole slices of its own."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array, Shape
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lane_runs import collect_from_lanes, spread_over_lanes
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    device,
    load,
    load_fields,
    mask_bits,
    prefetch_each,
    stack,
    store,
    store_fields,
)
from ops_core.kernels.slices.merging import larger
from ops_core.kernels.slices.passes import below
from ops_core.kernels.slices.program import LAST_ATTEMPT, Program
from ops_core.kernels.target import LANES
from ops_core.kernels.walk import coalesced

_STAGE_VECTORS = 128
_STAGE = _STAGE_VECTORS * LANES
_LONGEST_ROW, _LONGEST_COLUMN, _LARGEST_BLOCK = 5 * LANES, 32, _STAGE_VECTORS


class Blocks(NamedTuple):
    """The operands as [number, length, step], with the slices along the middle axis.

    Where the step fills a vector, a lane takes a column; otherwise it takes whole blocks.
    """

    number: int
    length: int
    step: int
    a_lane: int  # blocks or columns, in an item

    @property
    def items(self) -> int:
        if self.step >= LANES:
            return self.number * -(-self.step // (LANES * self.a_lane))
        return -(-self.number // (LANES * self.a_lane))


class _Piece(NamedTuple):
    """What is staged at once. Each lane has `groups` times `inner` slices."""

    block: int
    column: int
    groups: int
    inner: int
    live: int  # lanes, or columns
    following: int  # where the next piece begins, whose memory is asked for between the sums


def blocks_of(shape: Shape, axes: Shape, strides: Shape) -> Blocks | None:
    """If only one run of axes is reduced, and it is short."""
    marks = tuple(step * (axis in axes) for axis, step in enumerate(strides))
    reduced = [axis for axis in coalesced(shape, [strides, marks]) if axis[-1]]
    if len(reduced) != 1:
        return None
    length, step, _ = reduced[0]
    number = shape[0] * strides[0] // (length * step)
    if step >= LANES:
        a_lane = min(_STAGE_VECTORS // length, -(-step // LANES))
        return Blocks(number, length, step, a_lane) if length <= _LONGEST_COLUMN else None
    if length > _LONGEST_ROW or length * step > _LARGEST_BLOCK:
        return None
    return Blocks(number, length, step, _STAGE_VECTORS // (length * step))


@device
def _piece(blocks: Blocks, item: int, done: int) -> tuple[_Piece, int]:
    """The next piece of an item, and how many blocks or columns it takes; 0 at the end."""
    most, area = blocks.a_lane * LANES, blocks.length * blocks.step
    if blocks.step >= LANES:
        block, part = divmod(item, -(-blocks.step // most))
        left = min(most, blocks.step - part * most) - done
        end = part * most + left
        following = block * area + (end if end < blocks.step else area)
        return _Piece(block, part * most, 1, -(-left // LANES), left, following), left
    left = min(most, blocks.number - item * most) - done
    groups, live = max(left // LANES, 1), min(left, LANES)
    block, taken = item * most + done, groups * live
    return _Piece(block, 0, groups, blocks.step, live, (block + taken) * area), taken


@device
def _move(array: Array, length: int, step: int, piece: _Piece, stage: Array, inwards: bool) -> None:
    first, run = piece.block * length * step + piece.column, piece.groups * length * step
    if step >= LANES:
        for k in range(length):
            for column in range(0, piece.live, LANES):
                at, staged = first + k * step + column, k * piece.inner * LANES + column
                if inwards:
                    store(stage, staged, load(array, at, piece.live - column))
                else:
                    store(array, at, load(stage, staged), piece.live - column)
    elif inwards:
        spread_over_lanes(array, first, run, run, piece.live, stage, False)
    else:
        collect_from_lanes(array, first, run, run, piece.live, stage, False)


_larger_of_each = lanewise(lambda a, b: tuple(map(larger, a, b, strict=True)))


@kernel_family
def short_loop(program: Program, operand_count: int) -> Callable[..., None]:
    """The program is for widened operands, and all operands have one dtype."""
    begin, add, keep, peaks = program.start, program.add, program.keep, program.peaks
    doubt, revise, settle, finish = program.doubt, program.revise, program.settle, program.finish
    first_guesses, report_count = program.first_guesses, program.report_count
    guess_count, _, settled_count, kept_count = program.field_counts
    seeks_peaks, has_result = peaks.results != tuple(range(guess_count)), bool(finish.results)
    stage_size, kept_size = operand_count * _STAGE, kept_count * _STAGE
    reported_size, field_size = report_count * _STAGE, LANES * max(guess_count, settled_count)

    def body(
        start: int,
        stop: int,
        blocks: Blocks,
        numbers: tuple[float, ...],
        operands: tuple[Array, ...],
        results: tuple[Array, ...],
        reports: tuple[Array, ...],
    ) -> None:
        stage, kept = stack(stage_size, operands[0]), stack(kept_size, operands[0])
        fields, reported = stack(field_size, stage), stack(reported_size, stage)
        store_fields(fields, 0, LANES, first_guesses)
        fresh = load_fields(fields, 0, LANES, guess_count)
        nothing, length, step = begin(load(operands[0], 0, 0)), blocks.length, blocks.step
        item, done = start, 0
        while item < stop:
            piece, taken = _piece(blocks, item, done)
            if not taken:
                item, done = item + 1, 0
                continue
            done, stride = done + taken, piece.inner * LANES
            for operand in range(operand_count):
                _move(operands[operand], length, step, piece, stage[operand * _STAGE :], True)
            first = column = 0
            for number in range(0, piece.groups * stride, LANES):
                places = range(first + column, first + length * stride, stride)
                guesses, attempt, live = fresh, 0, piece.live - (column if step >= LANES else 0)
                if seeks_peaks:
                    elements = load_fields(stage, first + column, _STAGE, operand_count)
                    guesses = peaks(fresh, elements)
                    for at in places:
                        elements = load_fields(stage, at, _STAGE, operand_count)
                        guesses = _larger_of_each(guesses, peaks(fresh, elements))
                while True:
                    totals, ahead = nothing, piece.following + first + column
                    for at in places:
                        elements = load_fields(stage, at, _STAGE, operand_count)
                        totals = add(totals, guesses, elements, LANES)
                        prefetch_each(operands, ahead)
                        prefetch_each(results, ahead)
                        ahead += stride if step < LANES else step
                        store_fields(kept, at, _STAGE, keep(guesses, elements))
                    doubts = below(doubt(totals, guesses, numbers)[0], live)
                    if not mask_bits(doubts) or attempt == LAST_ATTEMPT:
                        break
                    guesses, attempt = revise(totals, guesses, numbers), attempt + 1
                settled = settle(totals, guesses, numbers)
                for at in places:
                    elements = load_fields(stage, at, _STAGE, operand_count)
                    values = finish(settled, load_fields(kept, at, _STAGE, kept_count), elements)
                    store_fields(stage, at, _STAGE, values)
                store_fields(fields, 0, LANES, settled)
                store_fields(reported, number, _STAGE, load_fields(fields, 0, LANES, report_count))
                column += LANES
                if column == stride:
                    first, column = first + length * stride, 0
            if has_result:
                _move(results[0], length, step, piece, stage, False)
            if report_count > 0:
                for report in range(report_count):
                    _move(reports[report], 1, step, piece, reported[report * _STAGE :], False)

    return body
