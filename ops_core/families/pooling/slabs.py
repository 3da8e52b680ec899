"""A pool of several passes, run on one slab at a time, so that what lies between stays small.

Tensors here are [batch, *spatial axes, channels]. A slab is some whole items of the batch, or a
stretch of one item's first axis.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ops_core.control import Control
from ops_core.dtypes import Array, Spec
from ops_core.families.pooling.tiling import Segment, cut
from ops_core.families.windows import Axis
from ops_core.trace import Tensor, compute, differentiable, full, gradients
from ops_core.trace.autodiff import alias
from ops_core.trace.plan import Plan
from ops_core.trace.recording import Trace

SLAB_SIZE = 2**20  # elements

Passes = Callable[[Tensor, Sequence[Axis]], Tensor]


class _Slabs(NamedTuple):
    """Those of one shape."""

    items: range  # where each begins in the batch
    segment: Segment
    plan: Plan


def pool_in_slabs(passes: Passes, x: Tensor, axes: Sequence[Axis], is_linear: bool) -> Tensor:
    def pullback(grad: Tensor) -> list[Tensor]:
        x_grad = _step(passes, [x, grad][is_linear:], axes, x.spec, backward=True)
        if is_linear:
            return [
                differentiable(x_grad, [grad], lambda g: [pool_in_slabs(passes, g, axes, True)])
            ]
        return [x_grad]

    pooled = Spec(x.dtype, (x.shape[0], *(axis.output for axis in axes), x.shape[-1]))
    return differentiable(_step(passes, [x], axes, pooled, backward=False), [x], pullback)


def _step(
    passes: Passes, operands: list[Tensor], axes: Sequence[Axis], result: Spec, backward: bool
) -> Tensor:
    """Going backward, the operands are x, unless the pool is linear, and the upstream gradient."""
    (batch, *_, channels), first = result.shape, axes[0]
    item_size = channels * math.prod(max(axis.size, axis.output) for axis in axes)
    together = min(batch, max(1, SLAB_SIZE // item_size))
    rest = batch % together
    parts = (["cells", "windows"] if backward else ["cells"])[-len(operands) :]
    parts.append("owned" if backward else "windows")
    shapes = [
        _Slabs(items, segment, _plan(passes, axes, result, items.step, segment, parts))
        for items in (range(0, batch - rest, together), range(batch - rest, batch, rest or 1))
        for segment in cut(first, _pieces(first, item_size), False, backward)
        if items and segment.owned
    ]

    def run(*arrays: Array) -> None:
        unlimited = Control()  # the whole step has been admitted
        for items, segment, plan in shapes:
            for item, repeat in itertools.product(items, range(segment.repeats)):
                *sources, target = (
                    array[item : item + items.step, _stretch(first, segment, part, repeat)]
                    for array, part in zip(arrays, parts, strict=True)
                )
                assert plan.outlets[0]
                plan.run(unlimited, sources, targets=[(plan.outlets[0].slot, target)])

    work = sum(len(items) * segment.repeats * plan.work for items, segment, plan in shapes)
    scratch_bytes = max(slabs.plan.working_bytes for slabs in shapes)
    return compute(run, operands, result, work=work, scratch_bytes=scratch_bytes)


def _pieces(axis: Axis, item_size: int) -> int:
    """Neighbouring slabs both read the cells that their windows share, so none is very thin."""
    return max(1, min(item_size // SLAB_SIZE, axis.size // (3 * (axis.span - 1) + 1)))


def _stretch(axis: Axis, segment: Segment, part: str, repeat: int) -> slice:
    places: range = getattr(segment, part)
    shift = repeat * segment.advance * (1 if part == "windows" else axis.stride)
    return slice(places.start + shift, places.stop + shift)


def _plan(
    passes: Passes,
    axes: Sequence[Axis],
    whole: Spec,
    batch: int,
    segment: Segment,
    parts: list[str],
) -> Plan:
    (first, *others), (windows, cells, owned, *_) = axes, segment
    own = first._replace(
        size=len(cells),
        before=cells.start - windows.start * first.stride + first.before,
        after=first.size + first.after - cells.stop,
        output=len(windows),
    )
    extents = {"cells": [own.size, *(axis.size for axis in others)]}
    extents["windows"] = [own.output, *(axis.output for axis in others)]
    specs = {part: Spec(whole.dtype, (batch, *e, whole.shape[-1])) for part, e in extents.items()}
    with Trace([specs[part] for part in parts[:-1]]) as trace:
        if parts[-1] == "windows":
            return trace.plan([passes(trace.inputs[0], [own, *others])])
        x = alias(
            trace.inputs[0] if "cells" in parts else full(specs["cells"].shape, 0, whole.dtype)
        )
        (x_grad,) = gradients([passes(x, [own, *others])], trace.inputs[-1:], [x])
        return trace.plan([x_grad[:, owned.start - cells.start : owned.stop - cells.start]])
