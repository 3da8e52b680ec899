"""Ops that take totals over each slice of a tensor, and then map the slice."""

from collections.abc import Callable, Sequence

import numpy as np

from ops_core.dtypes import Array, Spec, widened
from ops_core.kernels import memory, pool
from ops_core.kernels.kernel import launch, scratch
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import FLAT, Scratch, signature_of
from ops_core.kernels.slices.loop import (
    ADD_UP,
    EVERY_PHASE,
    SETTLE,
    WRITE,
    slice_loop,
    spread_size,
)
from ops_core.kernels.slices.program import SliceRule, program_of
from ops_core.kernels.slices.tiling import layout_of
from ops_core.trace import Tensor, broadcast_shape, compute_many, differentiable, full, gradients
from ops_core.trace.autodiff import alias, differentiable_many
from ops_core.trace.shapes import dense_strides, without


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
    in_rows, steps, tiling, tiles, *walks, kept_size = layout_of(
        program, x.shape, axes, [*strides, strides[0]]
    )
    kernel = slice_loop(program, in_rows, steps[:-1])
    is_whole, items = tiling.parts == 1, tiles * tiling.parts
    own_size = spread_size(program) + kept_size * len(program.keep.results)
    own_size += tiling.board_size * is_whole
    shared_size = 0 if is_whole else tiles * tiling.board_size
    work = x.size * (program.add.cost + program.finish.cost + len(operands))
    cost = -(-work // items)
    fixed = (tiling, *walks, tuple(map(float, numbers)))
    signature = (
        *signature_of((0, 0, *fixed)),
        (tuple, *((operand.dtype, FLAT) for operand in operands)),
        (tuple, *((spec.dtype, FLAT) for spec in specs[:result_count])),
        (tuple, *((spec.dtype, FLAT) for spec in specs[result_count:])),
        (Scratch, (working, 2)),
        (working, 1),
        (working, 1),
    )
    unused, first_result = np.empty(0, working), len(operands)
    first_report = first_result + result_count
    code: Code | None = None  # compiled only once the plan has been admitted

    def run(*arrays: Array) -> None:
        nonlocal code
        code = code or kernel.code(signature)
        given = (arrays[:first_result], arrays[first_result:first_report], arrays[first_report:])
        args = (*fixed, *given, scratch(own_size, working))
        if is_whole:
            launch(code, items, cost, (EVERY_PHASE, 0, *args, unused, unused))
            return
        doubted, attempt = np.ones(1, working), 0
        args = (*args, memory.empty((shared_size,), working), doubted)
        while doubted[0]:
            doubted[0] = 0
            launch(code, items, cost // 2 + 1, (ADD_UP, attempt, *args))
            launch(code, tiles, tiling.board_size, (SETTLE, attempt, *args))
            attempt += 1
        if result_count:
            launch(code, items, cost // 2 + 1, (WRITE, attempt, *args))

    return compute_many(
        run,
        stored,
        specs,
        work=work,
        scratch_bytes=(own_size * pool.thread_count() + shared_size) * working.itemsize,
        overwrites=tuple(range(len(operands))) if result_count else (),
    )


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
