"""What products and convolutions share: raw operands, and the work done as sums are stored."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ops_core.dtypes import Array, Spec
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import Kernel, scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.products.tiles import Finish
from ops_core.trace import Tensor, compute
from ops_core.trace.epilogues import Epilogue, absorbing
from ops_core.trace.nodes import Loop
from ops_core.trace.recording import current_trace
from ops_core.trace.shapes import dense_strides

_PLAIN = Epilogue()


class Job(NamedTuple):
    """A kernel that takes the settings, then each thread's scratch, then a step's arrays."""

    kernel: Kernel
    items: int
    cost: int
    work: int
    settings: tuple[Any, ...]
    room: Sequence[Spec] = ()
    forwards: bool = False
    afterwards: BoundKernel | None = None  # takes the step's arrays alone


def memory_of(x: Tensor) -> Tensor:
    """The whole flat buffer behind a view, for a kernel that follows the strides itself."""
    whole = Tensor(x.view.buffer.whole())
    return whole.reshape([whole.size])


def without_repeats(x: Tensor, rank: int = 0) -> Tensor:
    """With extent 1 on the axes that only repeat it, but for the last `rank`."""
    repeats = [step == 0 for step in x.view.strides[: x.ndim - rank]]
    return x[tuple(slice(1 if repeat else None) for repeat in repeats)] if any(repeats) else x


def once(key: Hashable, make: Callable[[], Tensor]) -> Tensor:
    """Both gradients of a layer, or two layers, often need the same rearranged copy."""
    made = current_trace().made
    if key not in made:
        made[key] = make()
    return made[key]


def dense(x: Tensor) -> Tensor:
    return once((dense, x.view), lambda: _uncopied(x).dense().reshape(x.shape))


def _uncopied(x: Tensor) -> Tensor:
    """If x only reorders the axes of a copy, as after a channel shuffle, its source, reordered."""
    node = x.view.buffer.node
    order = sorted(range(x.ndim), key=lambda axis: -x.view.strides[axis])
    is_reordered = not x.view.is_dense and x.view.permuted(order).is_whole
    if not (is_reordered and type(node) is Loop and node.is_copy):
        return x
    source = Tensor(node.operands[0])
    steps = dense_strides(source.shape)
    groups = [
        [
            k
            for k, step in enumerate(steps)
            if stride <= step < stride * extent and source.shape[k] > 1
        ]
        for extent, stride in zip(x.shape, x.view.strides, strict=True)
    ]
    if [math.prod(source.shape[k] for k in group) for group in groups] != list(x.shape):
        return x
    moved = [k for group in groups for k in group]
    return source.transpose([*(k for k in range(source.ndim) if k not in moved), *moved])


def step(job: Job, operands: Sequence[Tensor], spec: Spec, finishes: bool = False) -> Tensor:
    kernel, items, cost, work, settings, room, forwards, afterwards = job
    sizes = [(each.size, each.dtype) for each in room]
    absent = np.empty(0, spec.dtype)
    loop = BoundKernel(kernel, items, cost, *settings, keeps_shapes=True, forwards=forwards)

    def run(*arrays: Array, epilogue: Epilogue = _PLAIN) -> None:
        args = (*[scratch(*size) for size in sizes], *arrays)
        if finishes:
            bias, residual, low, high = epilogue
            bias = absent if bias is None else bias
            residual = absent if residual is None else residual.ravel()
            args += (Finish(bias, residual, low, high),)
        loop(*args)
        if afterwards:
            afterwards(*arrays)

    scratch_bytes = thread_count() * sum(each.nbytes for each in room)
    return compute(run, operands, spec, work=work, scratch_bytes=scratch_bytes, launches_only=True)


def finishing_step(
    job: Job, operands: Sequence[Tensor], spec: Spec, channels: int | None, repeats: int = 1
) -> Tensor:
    """A step whose kernel ends in a `Finish`, and so takes in the sums and clamp that follow."""
    return absorbing(step(job, operands, spec, finishes=True), channels, repeats)
