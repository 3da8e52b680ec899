"""The slice loop for slices so short that several lie in one vector, and never leave it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT64, INT32, UINT32, UINT64, Array, Shape
from ops_core.kernels.kernel import kernel_family
from ops_core.kernels.lanes.expr import Expr, bitcast, cast
from ops_core.kernels.lanes.floats import bits
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import (
    Vector,
    device,
    load,
    load_fields,
    mask_bits,
    permute,
    prefetch_each,
    stack,
    store,
    store_each,
    store_fields,
)
from ops_core.kernels.slices.passes import NEAREST_AHEAD, below, reader
from ops_core.kernels.slices.program import LAST_ATTEMPT, Program, larger
from ops_core.kernels.target import LANES, PERMUTES
from ops_core.kernels.walk import coalesced


class Packing(NamedTuple):
    size: int  # elements in all
    span: int  # elements in one vector
    length: int  # of a slice
    step: int  # between a slice's elements
    lanes: Array  # for each lane, where its slice begins; then where each slice in turn begins


def packing_of(shape: Shape, axes: Shape, strides: Shape) -> Packing | None:
    """For dense operands, if only one run of axes is reduced, and it is short and near the end."""
    marks = tuple(step * (axis in axes) for axis, step in enumerate(strides))
    reduced = [axis for axis in coalesced(shape, [strides, marks]) if axis[-1]]
    if len(reduced) != 1:
        return None
    length, step, _ = reduced[0]
    block = length * step
    if block > LANES or length > LANES // 2:
        return None
    lane = np.arange(LANES, dtype=np.int32)
    beginnings = [lane // block * block + lane % step, lane // step * block + lane % step]
    return Packing(
        shape[0] * strides[0], LANES // block * block, length, step, np.array(beginnings)
    )


_larger_of_each = lanewise(lambda a, b: tuple(map(larger, a, b)))


@lanewise
def _as_words(vectors: Sequence[Expr]) -> Sequence[Expr]:
    """LLVM takes apart a permutation of floats whose lane numbers do not change in the loop."""
    if INT32.itemsize not in PERMUTES:
        return vectors
    shifts = range(0, 8 * vectors[0].dtype.itemsize, 32)
    return [cast(bits(x) >> shift, INT32) for x in vectors for shift in shifts]


@lanewise
def _as_floats(words: Sequence[Expr], models: Sequence[Expr]) -> Sequence[Expr]:
    if len(words) == len(models):
        return [bitcast(word, models[0].dtype) for word in words]
    halves = [cast(bitcast(word, UINT32), UINT64) for word in words]
    pairs = zip(halves[::2], halves[1::2], strict=True)
    return [bitcast(low | high << 32, FLOAT64) for low, high in pairs]


@device
def _permuted(vectors: Any, lanes: Vector) -> Any:
    return _as_floats(permute(_as_words(vectors), lanes), vectors)


@kernel_family
def packed_loop(program: Program, operand_count: int) -> Callable[..., None]:
    begin, add, merge, keep = program.start, program.add, program.merge, program.keep
    doubt, revise, settle, finish = program.doubt, program.revise, program.settle, program.finish
    first_guesses, report_count = program.first_guesses, program.report_count
    guess_count, read = len(first_guesses), reader((1,) * operand_count)
    peaks, seeks_peaks = program.peaks, program.peaks.results != tuple(range(guess_count))
    field_size = LANES * max(guess_count, len(settle.results))

    def body(
        start: int,
        stop: int,
        packing: Packing,
        numbers: tuple[float, ...],
        operands: tuple[Array, ...],
        results: tuple[Array, ...],
        reports: tuple[Array, ...],
    ) -> None:
        fields, origins = stack(field_size, operands[0]), stack(operand_count, packing.size)
        for operand in range(operand_count):
            origins[operand] = 0
        store_fields(fields, 0, LANES, first_guesses)
        fresh = load_fields(fields, 0, LANES, guess_count)
        heads, firsts = load(packing.lanes, 0), load(packing.lanes, LANES)
        nothing = begin(load(operands[0], 0, 0))
        for index in range(start * packing.span, stop * packing.span, packing.span):
            count = min(packing.span, packing.size - index)
            elements, guesses, attempt = read(operands, origins, index, count), fresh, 0
            prefetch_each(operands, index + NEAREST_AHEAD)
            prefetch_each(results, index + NEAREST_AHEAD)
            if seeks_peaks:
                candidates = peaks(fresh, elements)
                guesses, lanes = _permuted(candidates, heads), heads
                for _ in range(1, packing.length):
                    lanes += packing.step
                    guesses = _larger_of_each(guesses, _permuted(candidates, lanes))
            while True:
                terms = add(nothing, guesses, elements, LANES)
                totals, lanes = _permuted(terms, heads), heads
                for _ in range(1, packing.length):
                    lanes += packing.step
                    totals = merge(totals, _permuted(terms, lanes))
                doubts = below(doubt(totals, guesses, numbers)[0], count)
                if not mask_bits(doubts) or attempt == LAST_ATTEMPT:
                    break
                guesses, attempt = revise(totals, guesses, numbers), attempt + 1
            settled = settle(totals, guesses, numbers)
            values = finish(settled, keep(guesses, elements), elements)
            store_each(results, index, values, count, False)
            if report_count > 0:
                store_fields(fields, 0, LANES, _permuted(settled, firsts))
                for report in range(report_count):
                    each = load(fields, report * LANES)
                    store(reports[report], index // packing.length, each, count // packing.length)

    return body
