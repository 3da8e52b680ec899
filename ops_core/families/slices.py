"""Ops that take totals over each slice of a tensor, and then map the slice."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ops_core.dtypes import Array, Spec, widened
from ops_core.families.jobs import without_repeats
from ops_core.kernels import memory, pool
from ops_core.kernels.alignment import CACHE_LINE
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import scratch
from ops_core.kernels.slices.loop import (
    ADD_UP,
    EVERY_PHASE,
    RETRY,
    SETTLE,
    WRITE,
    slice_loop,
    spread_size,
)
from ops_core.kernels.slices.program import LAST_ATTEMPT, Program, SliceRule, program_of
from ops_core.kernels.slices.short import Blocks, blocks_of, short_loop
from ops_core.kernels.slices.tiling import Layout, fills_lanes, layout_of
from ops_core.kernels.target import LANES, PAST_THE_CACHES
from ops_core.trace import Tensor, broadcast_shape, compute_many, differentiable, full, gradients
from ops_core.trace.autodiff import alias, differentiable_many
from ops_core.trace.loop_lowering import are_fresh_and_aligned
from ops_core.trace.routines import slicewise
from ops_core.trace.shapes import dense_strides, without

_SHORTEST_STREAMED_RUN = 512
_FEWEST_FOR_SHORT_LOOP = 4096  # fewer elements do not repay a kernel of their own
_LARGEST_LONE_RETRY = 2**20

Arrays = tuple[Array, ...]


def over_slices(
    rule: SliceRule, operands: Sequence[Tensor], axes: Sequence[int], *numbers: float
) -> list[Tensor]:
    """The rule's result, if it has one, and then what it reports, with `axes` kept as ones.

    The operands broadcast to the first. An empty slice reports 0. There is no derivative.
    """
    x = operands[0]
    if x.size < _FEWEST_FOR_SHORT_LOOP or _blocks_of(operands, axes) or fills_lanes(x.shape, axes):
        return _in_one_step(rule, operands, axes, numbers)
    # Lanes would idle, so copies bring the slices' axes together: last if long, else first.
    is_long = math.prod(x.shape[axis] for axis in axes) ** 2 >= x.size
    order = sorted(range(x.ndim), key=lambda axis: (axis in axes) == is_long)
    moved = [operand.broadcast_to(x.shape).transpose(order) for operand in operands]
    results = _in_one_step(rule, moved, sorted(map(order.index, axes)), numbers)
    return [result.transpose(sorted(order, key=order.__getitem__)) for result in results]


def _blocks_of(operands: Sequence[Tensor], axes: Sequence[int]) -> Blocks | None:
    """If the short loop can take them."""
    x, *others = operands
    are_alike = all(
        (each.size, each.dtype) == (x.size, x.dtype) and not each.view.is_broadcast
        for each in others
    )
    is_worthwhile = are_alike and x.size >= _FEWEST_FOR_SHORT_LOOP
    return blocks_of(x.shape, tuple(axes), dense_strides(x.shape)) if is_worthwhile else None


def _in_one_step(
    rule: SliceRule, operands: Sequence[Tensor], axes: Sequence[int], numbers: tuple[float, ...]
) -> list[Tensor]:
    x = operands[0]
    program = program_of(rule, tuple(operand.dtype for operand in operands), len(numbers))
    working, result_count = widened(x.dtype), len(program.finish.results)
    specs = [x.spec] * result_count
    specs += [Spec(working, without(x.shape, axes, keep_dims=True))] * program.report_count
    if not x.size:
        zeros = [full(spec.shape, 0, spec.dtype) for spec in specs]
        return differentiable_many(zeros, operands, lambda *_: [None] * len(operands))

    stored = [x, *map(without_repeats, operands[1:])]
    strides = [_strides_within(operand, x) for operand in stored]
    work = x.size * (program.add.cost + program.finish.cost + len(operands))
    full_count = [*(each.size == x.size for each in stored), False].index(False)
    call = _Call(program, stored, tuple(map(float, numbers)), work, full_count)
    if blocks := _blocks_of(operands, axes):
        program = program_of(rule, (working,) * len(operands), len(numbers), is_short=True)
        run, scratch_size, may_retry = _short(call._replace(program=program), blocks), 0, False
    else:
        layout = layout_of(program, x.shape, axes, [*strides, strides[0]])
        run, scratch_size = _tiled(call, layout)
        may_retry = layout.tiling.parts > 1 and call.shares_retries()
    results = compute_many(
        run,
        stored,
        specs,
        work=work,
        scratch_bytes=scratch_size * working.itemsize,
        overwrites=tuple(range(len(operands))) if result_count else (),
        launches_only=not may_retry,
    )
    return slicewise(
        results, x.shape, axes, lambda others, over: _in_one_step(rule, others, over, numbers)
    )


class _Call(NamedTuple):
    program: Program
    operands: list[Tensor]
    numbers: tuple[float, ...]
    work: int
    full_count: int  # of the leading operands that are not broadcast

    def shares_retries(self) -> bool:
        """Among threads. That takes Python between the launches, which a small step would feel."""
        return bool(self.program.first_guesses) and self.operands[0].size > _LARGEST_LONE_RETRY

    def grouping(self) -> Callable[[Arrays], tuple[Arrays, Arrays, Arrays]]:
        """From a step's arrays to its operands, results and reports, all flat."""
        first = len(self.operands)
        second = first + len(self.program.finish.results)

        def grouped(arrays: Arrays) -> tuple[Arrays, Arrays, Arrays]:
            flat = tuple([array.ravel() for array in arrays])
            return flat[:first], flat[first:second], flat[second:]

        return grouped


def _short(call: _Call, blocks: Blocks) -> Callable[..., None]:
    kernel, grouped = short_loop(call.program, len(call.operands)), call.grouping()
    cost = -(-call.work // blocks.items) + LANES * blocks.a_lane * call.program.settle.cost
    loop = BoundKernel(kernel, blocks.items, cost, blocks, call.numbers, keeps_shapes=True)
    return lambda *arrays: loop(*grouped(arrays))


def _tiled(call: _Call, layout: Layout) -> tuple[Callable[..., None], int]:
    """What runs it, and the elements of scratch that it takes."""
    program, tiling, tiles, grouped = call.program, layout.tiling, layout.tiles, call.grouping()
    kernel = slice_loop(program, layout.in_rows, layout.steps[:-1], call.full_count)
    known = (tiling, layout.slices_walk, layout.places_walk, call.numbers)
    items, working = tiles * tiling.parts, widened(call.operands[0].dtype)
    cost = -(-call.work // items)
    own_size = spread_size(program) + layout.kept_size * len(program.keep.results) + CACHE_LINE
    is_long = layout.in_rows and layout.places_walk[0, 0] >= _SHORTEST_STREAMED_RUN
    is_large = sum(x.spec.nbytes for x in call.operands) > PAST_THE_CACHES
    keeps = tiling.parts == 1 and bool(program.keep.results)
    # Streaming looks at addresses, but a step this large is never recorded.
    may_stream = bool(is_long and not keeps and program.finish.results and is_large)

    def bound(phases: int, count: int, cost: int) -> BoundKernel:
        return BoundKernel(kernel, count, cost, phases, *known, keeps_shapes=True)

    def arguments(arrays: Arrays) -> tuple[Any, ...]:
        operands, results, reports = grouped(arrays)
        streams = may_stream and are_fresh_and_aligned(results, operands)
        return streams, operands, results, reports, scratch(own_size, working)

    if tiling.parts == 1:
        own_size += tiling.board_size
        whole, unused = bound(EVERY_PHASE, items, cost), np.empty(0, working)
        return lambda *arrays: whole(0, *arguments(arrays), unused), own_size * pool.thread_count()

    shared_size = tiles * tiling.board_size + CACHE_LINE
    add_up, write = bound(ADD_UP, items, cost // 2 + 1), bound(WRITE, items, cost // 2 + 1)
    settle = bound(SETTLE if call.shares_retries() else SETTLE | RETRY, tiles, tiling.board_size)

    def run_in_parts(*arrays: Array) -> None:
        shared = memory.empty((shared_size,), working)
        args = (*arguments(arrays), shared)
        for attempt in range(LAST_ATTEMPT + 1):
            shared[-1] = 0
            add_up(attempt, *args)
            settle(attempt, *args)
            if not shared[-1]:
                break
        if program.finish.results:
            write(0, *args)

    return run_in_parts, own_size * pool.thread_count() + shared_size


def derived_from(
    in_steps: Callable[..., Tensor], inputs: Sequence[Tensor], result: Tensor
) -> Tensor:
    """A kernel's result, with the derivative of `in_steps(*inputs)`, which computes the same."""

    def pullback(grad: Tensor) -> list[Tensor]:
        sources = [alias(x) for x in inputs]
        return gradients([in_steps(*sources)], [grad], sources)

    return differentiable(result, inputs, pullback)


def _strides_within(operand: Tensor, x: Tensor) -> tuple[int, ...]:
    assert broadcast_shape(operand.shape, x.shape) == x.shape, (operand, x)
    extents = (1,) * (x.ndim - operand.ndim) + operand.shape
    return tuple(
        step if extent == whole else 0
        for step, extent, whole in zip(dense_strides(extents), extents, x.shape, strict=True)
    )
