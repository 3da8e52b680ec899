"""Pools over the two axes of `Images`, as steps of a trace."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT64, Array, DType, Spec, widened
from ops_core.families.pooling.schedule import Schedule
from ops_core.families.pooling.tiling import Images
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.pooling import folding
from ops_core.kernels.pooling.magnitudes import magnitude_range
from ops_core.kernels.pooling.routing import route_gradient
from ops_core.kernels.pooling.rules import KEY_DTYPES
from ops_core.trace import Tensor, compute, differentiable

Kind = Literal["max", "avg", "pnorm"]
# Along one axis. Sums of more terms than this would drift in float32.
_LONGEST_SHORT_SUM = 256
# The part of a dtype's exponents that powers may use; the rest is for sums and gradients.
_POWER_ROOM = 0.75


class Pool(NamedTuple):
    kind: Kind
    counts_padding: bool = False
    p: int = 1
    divides: bool = True  # without it, an average is a sum


class _Arithmetic(NamedTuple):
    rule: str
    working: DType  # of sums and gradients

    @property
    def value_dtype(self) -> DType:
        return KEY_DTYPES.get(self.working, self.working) if self.rule == "max" else self.working


def _longest_sum(images: Images) -> int:
    axes = (images.rows, images.columns)
    return max(min(axis.kernel, max(axis.size, axis.output)) for axis in axes)


def _arithmetic(pool: Pool, images: Images, x: Array) -> _Arithmetic:
    if pool.kind == "max":
        return _Arithmetic("max", widened(x.dtype))
    working = FLOAT64 if _longest_sum(images) > _LONGEST_SHORT_SUM else widened(x.dtype)
    if pool.kind == "avg" or pool.p == 1:
        return _Arithmetic("sum" if pool.kind == "avg" else "norm1", working)
    least, greatest = magnitude_range(x)
    exponent = pool.p * max(-math.log2(least), math.log2(greatest)) if greatest else 0
    for dtype in (working, FLOAT64):
        if exponent < _POWER_ROOM * np.finfo(dtype).maxexp:
            return _Arithmetic(f"norm{pool.p}" if pool.p <= 3 else "norm", dtype)
    return _Arithmetic("scaled norm", FLOAT64)


def _scratch_bytes(schedule: Schedule, size: int) -> int:
    return schedule.table_bytes + thread_count() * size * FLOAT64.itemsize


def _work(schedule: Schedule, pool: Pool) -> int:
    return schedule.work * (8 if pool.kind == "pnorm" and pool.p > 3 else 1)


def _fold(
    schedule: Schedule, arithmetic: _Arithmetic, division: int, p: float, x: Array, out: Array
) -> None:
    jobs, tables, divisors = schedule.program
    if division == folding.DIVIDE_TARGET:
        divisors = divisors * math.sqrt(p)
    folding.fold_windows(arithmetic.rule)(
        schedule.items,
        schedule.work // schedule.items,
        jobs,
        tables,
        divisors.astype(arithmetic.value_dtype),
        division,
        p,
        x.reshape(-1),
        out.reshape(-1),
        scratch(schedule.stage_size, arithmetic.value_dtype),
    )


def _pooled_spec(images: Images, dtype: DType) -> Spec:
    return Spec(dtype, (images.batch, images.rows.output, images.columns.output, images.channels))


def pool_planes(x: Tensor, images: Images, pool: Pool) -> Tensor:
    """`x` has the shape of `images`, and is not empty."""
    schedule = Schedule(images, "fold", pool.counts_padding)
    division, parameter = folding.UNDIVIDED, float(pool.p)
    if pool.kind == "avg" and pool.divides:
        # Terms and divisors shrink by the same power of two, so that no sum overflows.
        division, parameter = folding.DIVIDE_TARGET, 0.25 ** _longest_sum(images).bit_length()

    def run(x: Array, out: Array) -> None:
        _fold(schedule, _arithmetic(pool, images, x), division, parameter, x, out)

    y = compute(
        run,
        [x],
        _pooled_spec(images, x.dtype),
        work=_work(schedule, pool),
        scratch_bytes=_scratch_bytes(schedule, schedule.stage_size),
    )
    gradient = _spread if pool.kind == "avg" else _route
    return differentiable(y, [x], lambda grad: [gradient(x, grad, images, pool)])


def _spread(x: Tensor, grad: Tensor, images: Images, pool: Pool) -> Tensor:
    """The average's gradient. It takes `x` only for its memory."""
    schedule = Schedule(images, "spread", pool.counts_padding)

    def run(_: Array, grad: Array, out: Array) -> None:
        division = folding.DIVIDE_SOURCE if pool.divides else folding.UNDIVIDED
        _fold(schedule, _arithmetic(pool, images, grad), division, 1.0, grad, out)

    result = compute(
        run,
        [x if x.view.is_dense else grad, grad],
        x.spec,
        work=schedule.work,
        scratch_bytes=_scratch_bytes(schedule, schedule.stage_size),
        overwrites=(0,) if x.view.is_dense else (),
    )
    return differentiable(result, [grad], lambda second: [pool_planes(second, images, pool)])


def _route(x: Tensor, grad: Tensor, images: Images, pool: Pool) -> Tensor:
    schedule = Schedule(images, "route")

    def run(x: Array, grad: Array, out: Array) -> None:
        arithmetic = _arithmetic(pool, images, x)
        route_gradient(arithmetic.rule)(
            schedule.items,
            3 * schedule.work // schedule.items,
            schedule.program.jobs,
            schedule.program.tables,
            float(pool.p),
            x.reshape(-1),
            grad.reshape(-1),
            out.reshape(-1),
            scratch(schedule.held_size, arithmetic.value_dtype),
            scratch(schedule.stage_size, arithmetic.working),
        )

    return compute(
        run,
        [x, grad],
        x.spec,
        work=3 * _work(schedule, pool),
        scratch_bytes=_scratch_bytes(schedule, schedule.held_size + schedule.stage_size),
        overwrites=(0,) if schedule.works_in_place else (),
    )
