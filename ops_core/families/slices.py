"""Ops that take totals over each slice of a tensor, and then map the slice."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ops_core.dtypes import FLOAT32, Array, Spec, widened
from ops_core.kernels import memory, pool
from ops_core.kernels.kernel import Kernel, launch, scratch
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, Scratch, Signature, signature_of
from ops_core.kernels.slices.loop import (
    ADD_UP,
    CACHE_LINE,
    EVERY_PHASE,
    SETTLE,
    WRITE,
    slice_loop,
    spread_size,
)
from ops_core.kernels.slices.packed import Packing, packed_loop, packing_of
from ops_core.kernels.slices.program import LAST_ATTEMPT, Program, SliceRule, program_of
from ops_core.kernels.slices.tiling import Layout, layout_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES
from ops_core.trace import Tensor, broadcast_shape, compute_many, differentiable, full, gradients
from ops_core.trace.autodiff import alias, differentiable_many
from ops_core.trace.loop_lowering import are_fresh_and_aligned
from ops_core.trace.shapes import dense_strides, without

_SHORTEST_STREAMED_RUN = 512
_FEWEST_PACKED_FLOAT64 = 4096  # fewer do not repay a kernel of their own


def over_slices(
    rule: SliceRule, operands: Sequence[Tensor], axes: Sequence[int], *numbers: float
) -> list[Tensor]:
    """The rule's result, if it has one, and then what it reports, with `axes` kept as ones.

    The operands broadcast to the first. An empty slice reports 0. There is no derivative.
    """
    x = operands[0]
    program = program_of(rule, tuple(operand.dtype for operand in operands), len(numbers))
    working, result_count = widened(x.dtype), len(program.finish.results)
    specs = [x.spec] * result_count
    specs += [Spec(working, without(x.shape, axes, keep_dims=True))] * program.report_count
    if not x.size:
        zeros = [full(spec.shape, 0, spec.dtype) for spec in specs]
        return differentiable_many(zeros, operands, lambda *_: [None] * len(operands))

    stored = [x, *map(_without_repeats, operands[1:])]
    strides = [_strides_within(operand, x) for operand in stored]
    work = x.size * (program.add.cost + program.finish.cost + len(operands))
    call = _Call(program, stored, specs, numbers, work)
    is_worth_packing = working == FLOAT32 or x.size >= _FEWEST_PACKED_FLOAT64
    can_pack = call.full_count == len(operands) and x.ndim and is_worth_packing
    packing = packing_of(x.shape, tuple(axes), strides[0]) if can_pack else None
    if packing:
        run, scratch_size, may_retry = _packed(call, packing), 0, False
    else:
        layout = layout_of(program, x.shape, axes, [*strides, strides[0]])
        run, scratch_size = _tiled(call, layout)
        may_retry = layout.tiling.parts > 1 and bool(program.first_guesses)
    return compute_many(
        run,
        stored,
        specs,
        work=work,
        scratch_bytes=scratch_size * working.itemsize,
        overwrites=tuple(range(len(operands))) if result_count else (),
        launches_only=not may_retry,
    )


class _Call:
    """What both loops take: numbers, then operands, results and reports."""

    def __init__(
        self,
        program: Program,
        operands: list[Tensor],
        specs: list[Spec],
        numbers: Sequence[float],
        work: int,
    ) -> None:
        self.program, self.numbers, self.work = program, tuple(map(float, numbers)), work
        self.working = widened(operands[0].dtype)
        self.operand_count = len(operands)
        self.is_large = sum(x.spec.nbytes for x in operands) > PAST_THE_CACHES
        self.first_report = len(operands) + len(program.finish.results)
        self.full_count = [*(x.size == operands[0].size for x in operands), False].index(False)
        _, *groups = self.args((*(x.dtype for x in operands), *(spec.dtype for spec in specs)))
        flat = [(tuple, *((dtype, FLAT) for dtype in group)) for group in groups]
        self.signature = (*signature_of((self.numbers,)), *flat)

    def args(self, arrays: tuple[Any, ...]) -> tuple[Any, ...]:
        first, second = self.operand_count, self.first_report
        return self.numbers, arrays[:first], arrays[first:second], arrays[second:]


def _on_first_use(kernel: Kernel, signature: Signature) -> Callable[[], Code]:
    """Nothing is compiled until the plan has been admitted."""
    return functools.cache(functools.partial(kernel.code, signature))


def _packed(call: _Call, packing: Packing) -> Callable[..., None]:
    kernel = packed_loop(call.program, call.operand_count)
    code = _on_first_use(kernel, (*signature_of((packing,)), *call.signature))
    count = -(-packing.size // packing.span)
    cost = call.work // count + LANES * call.program.settle.cost
    return lambda *arrays: launch(code(), count, cost, (packing, *call.args(arrays)))


def _tiled(call: _Call, layout: Layout) -> tuple[Callable[..., None], int]:
    """What runs it, and the elements of scratch that it takes."""
    program, tiling, tiles, working = call.program, layout.tiling, layout.tiles, call.working
    fixed = (tiling, layout.slices_walk, layout.places_walk)
    code = _on_first_use(
        slice_loop(program, layout.in_rows, layout.steps[:-1], call.full_count),
        (
            *signature_of((0, 0, False, *fixed)),
            *call.signature,
            (Scratch, (working, 2)),
            (working, 1),
        ),
    )
    items = tiles * tiling.parts
    cost = -(-call.work // items)
    own_size = spread_size(program) + layout.kept_size * len(program.keep.results) + CACHE_LINE
    is_long = layout.in_rows and layout.places_walk[0, 0] >= _SHORTEST_STREAMED_RUN
    keeps = tiling.parts == 1 and bool(program.keep.results)
    may_stream = bool(is_long and not keeps and program.finish.results and call.is_large)

    def arguments(arrays: tuple[Array, ...]) -> tuple[Any, ...]:
        numbers, operands, results, reports = call.args(arrays)
        streams = may_stream and are_fresh_and_aligned(results, operands)
        return streams, *fixed, numbers, operands, results, reports, scratch(own_size, working)

    if tiling.parts == 1:
        own_size += tiling.board_size
        unused = np.empty(0, working)

        def run_whole(*arrays: Array) -> None:
            launch(code(), items, cost, (EVERY_PHASE, 0, *arguments(arrays), unused))

        return run_whole, own_size * pool.thread_count()

    shared_size = tiles * tiling.board_size + CACHE_LINE

    def run_in_parts(*arrays: Array) -> None:
        shared = memory.empty((shared_size,), working)
        args = (*arguments(arrays), shared)
        for attempt in range(LAST_ATTEMPT + 1):
            shared[-1] = 0
            launch(code(), items, cost // 2 + 1, (ADD_UP, attempt, *args))
            launch(code(), tiles, tiling.board_size, (SETTLE, attempt, *args))
            if not shared[-1]:
                break
        if program.finish.results:
            launch(code(), items, cost // 2 + 1, (WRITE, 0, *args))

    return run_in_parts, own_size * pool.thread_count() + shared_size


def derived_from(
    in_steps: Callable[..., Tensor], inputs: Sequence[Tensor], result: Tensor
) -> Tensor:
    """A kernel's result, with the derivative of `in_steps(*inputs)`, which computes the same."""

    def pullback(grad: Tensor) -> list[Tensor]:
        sources = [alias(x) for x in inputs]
        return gradients([in_steps(*sources)], [grad], sources)

    return differentiable(result, inputs, pullback)


def _without_repeats(x: Tensor) -> Tensor:
    """A broadcast tensor as it was before, so that it is not copied out in full."""
    repeats = [step == 0 for step in x.view.strides]
    return x[tuple(slice(1 if repeat else None) for repeat in repeats)] if any(repeats) else x


def _strides_within(operand: Tensor, x: Tensor) -> tuple[int, ...]:
    assert broadcast_shape(operand.shape, x.shape) == x.shape, (operand, x)
    extents = (1,) * (x.ndim - operand.ndim) + operand.shape
    return tuple(
        step if extent == whole else 0
        for step, extent, whole in zip(dense_strides(extents), extents, x.shape, strict=True)
    )
