"""Resizing tensors, two neighbouring axes at a time where that can be done."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import BOOL, FLOAT64, INT64, Array, DType, Shape, Spec, is_float, widened
from ops_core.families.indexing import scatter, take_known
from ops_core.families.stretches import Filter, Nearest, Stretch
from ops_core.kernels.bound import BoundKernel
from ops_core.kernels.kernel import scratch
from ops_core.kernels.pool import thread_count
from ops_core.kernels.resampling import (
    SPAN,
    Planes,
    Weights,
    pick_lines,
    stage_size,
    weigh_deep_lines,
    weigh_transposed_lines,
    weighted_sums,
)
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, compute, differentiable, full

_BYTES_A_TERM = 96
_LARGEST_STAGE = 2**18  # elements
_SHORTEST_RUN = 4  # fewer elements are quicker one at a time
_UNCHANGED = Stretch(1, 1, 1.0, "asymmetric", 0.0, 1.0)


class _Matrix(NamedTuple):
    """What resamples one axis, or with `back` its transpose, which gives the gradient."""

    stretch: Stretch
    rule: Filter | Nearest
    back: bool = False

    @property
    def results(self) -> int:
        return self.stretch.size if self.back else self.stretch.output

    @property
    def size(self) -> int:
        return self.rule.most_terms(self.stretch) + self.results

    def transposed(self) -> _Matrix:
        return self._replace(back=not self.back)

    def weights(self, dtype: DType, pitch: int, depth: int = 1) -> Weights:
        """For cells that are `depth` results each, whose sources lie `pitch` apart."""
        outputs, inputs, factors = self.rule.terms(self.stretch)
        targets, sources = (
            (cells[:, None] * depth + np.arange(depth)).ravel()
            for cells in ((inputs, outputs) if self.back else (outputs, inputs))
        )
        order = np.argsort(targets, kind="stable")
        bounds = np.searchsorted(targets[order], np.arange(self.results * depth + 1))
        return Weights(bounds, sources[order] * pitch, factors[order // depth].astype(dtype))


def resampled(x: Tensor, stretches: Mapping[int, Stretch], rule: Filter | Nearest) -> Tensor:
    """Of a tensor that is not empty. Interpolated integers come as float64."""
    passes = _passes(stretches)
    if isinstance(rule, Filter) and passes and not (is_float(x.dtype) and len(passes) == 1):
        x = x.astype(widened(x.dtype) if is_float(x.dtype) else FLOAT64)
    for axes in passes:
        x = _along(x, axes[-1], [_Matrix(stretches[axis], rule) for axis in axes])
    return x


def _passes(stretches: Mapping[int, Stretch]) -> list[Shape]:
    """Reductions go first, so that no step is larger than both the input and the output."""
    left, passes = sorted(stretches), list[Shape]()
    while left:
        axis = left.pop()
        scales = [stretches[each].scale for each in (axis - 1, axis) if each in stretches]
        # Where one axis grows much and the other shrinks much, their order matters.
        is_pair = len(scales) == 2 and (max(scales) <= 2 or min(scales) >= 0.5)
        passes.append((left.pop(), axis) if is_pair else (axis,))
    return sorted(passes, key=lambda axes: math.prod(stretches[axis].scale for axis in axes))


def _along(x: Tensor, last: int, matrices: list[_Matrix]) -> Tensor:
    """One matrix for the axis `last`, or two for it and the one before."""
    first, columns = last + 1 - len(matrices), matrices[-1]
    rows = matrices[0] if first < last else _Matrix(_UNCHANGED, Nearest("floor"))
    outer, depth = math.prod(x.shape[:first]), math.prod(x.shape[last + 1 :])
    lengths = x.size // outer, x.shape[last] * depth, columns.results * depth
    planes = Planes(outer * rows.results, rows.results, *lengths, depth)
    has_use = first < last if depth >= LANES else 2 * planes.lines >= LANES
    if not has_use or stage_size(planes) > _LARGEST_STAGE:
        y = x.astype(widened(x.dtype)) if first < last and isinstance(columns.rule, Filter) else x
        for axis, matrix in sorted(enumerate(matrices, first), key=lambda m: m[1].stretch.scale):
            y = _along_one(y, axis, matrix)
        return y.astype(x.dtype)
    shape = (*x.shape[:first], *(matrix.results for matrix in matrices), *x.shape[last + 1 :])

    def pullback(grad: Tensor) -> list[Tensor]:
        if isinstance(columns.rule, Filter):
            return [_along(grad, last, [matrix.transposed() for matrix in matrices])]
        for axis, matrix in enumerate(matrices, first):
            zeros = full((*grad.shape[:axis], x.shape[axis], *grad.shape[axis + 1 :]), 0, x.dtype)
            grad = scatter(zeros, _cells(matrix.stretch, columns.rule), grad, axis)
        return [grad]

    in_planes = _weighed if isinstance(columns.rule, Filter) else _picked
    return differentiable(in_planes(x, planes, rows, columns).reshape(shape), [x], pullback)


def _picked(x: Tensor, planes: Planes, rows: _Matrix, columns: _Matrix) -> Tensor:
    bits, depth = np.dtype(f"u{x.dtype.itemsize}"), planes.depth
    across = (depth, 1) if depth >= _SHORTEST_RUN else (1, depth)

    @functools.cache
    def loop() -> BoundKernel:
        tables = rows.weights(FLOAT64, planes.source_length), columns.weights(FLOAT64, *across)
        known, seen_as = (planes, *(table.sources for table in tables)), {0: bits, 1: bits}
        cost = planes.length * (1 if depth >= LANES else 4)
        return BoundKernel(pick_lines, planes.lines, cost, *known, seen_as=seen_as)

    spec = Spec(x.dtype, (planes.lines, planes.length))
    scratch_bytes = _BYTES_A_TERM * (rows.size + columns.size * across[1])
    return compute(
        lambda *arrays: loop()(*arrays),
        [x],
        spec,
        work=spec.size,
        scratch_bytes=scratch_bytes,
        launches_only=True,
    )


def _weighed(x: Tensor, planes: Planes, rows: _Matrix, columns: _Matrix) -> Tensor:
    working, is_deep = widened(x.dtype), planes.depth >= LANES
    across = (planes.depth, 1) if is_deep else (LANES, planes.depth)
    items = planes.lines if is_deep else -(-planes.lines // LANES)
    down = planes.lines * rows.size // rows.results * planes.source_length
    work = down + planes.lines * columns.size * planes.depth

    @functools.cache
    def loop() -> BoundKernel:
        tables = rows.weights(working, planes.source_length), columns.weights(working, *across)
        kernel = weigh_deep_lines if is_deep else weigh_transposed_lines
        return BoundKernel(kernel, items, work // items + 1, planes, *tables)

    def run(source: Array, out: Array) -> None:
        loop()(source, out, scratch(stage_size(planes), working))

    scratch_bytes = _BYTES_A_TERM * (rows.size + columns.size * across[1])
    scratch_bytes += thread_count() * stage_size(planes) * working.itemsize
    spec = Spec(x.dtype, (planes.lines, planes.length))
    return compute(run, [x], spec, work=work, scratch_bytes=scratch_bytes, launches_only=True)


def _along_one(x: Tensor, axis: int, matrix: _Matrix) -> Tensor:
    if isinstance(matrix.rule, Nearest):
        return take_known(x, _cells(matrix.stretch, matrix.rule), axis)
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if inner < LANES and outer > 1:
        return _along_one(x.moveaxis(axis, 0), 0, matrix).moveaxis(0, axis)
    results, work = matrix.results, outer * max(inner, LANES) * matrix.size
    items = outer * results * -(-inner // SPAN)
    weights = functools.cache(functools.partial(matrix.weights, widened(x.dtype), inner))

    def run(source: Array, out: Array) -> None:
        arrays = source.reshape(outer, -1, inner), out.reshape(outer, results, inner)
        weighted_sums(items, work // items, weights(), *arrays)

    spec = Spec(x.dtype, (*x.shape[:axis], results, *x.shape[axis + 1 :]))
    scratch_bytes = _BYTES_A_TERM * matrix.size
    y = compute(run, [x], spec, work=work, scratch_bytes=scratch_bytes, launches_only=True)
    return differentiable(y, [x], lambda grad: [_along_one(grad, axis, matrix.transposed())])


def _for_outputs(stretch: Stretch, values: Callable[[Stretch], Array], dtype: DType) -> Tensor:
    def run(out: Array) -> None:
        out[:] = values(stretch)

    spec, size = Spec(dtype, (stretch.output,)), stretch.output
    return compute(run, [], spec, work=16 * size, scratch_bytes=_BYTES_A_TERM * size)


def _cells(stretch: Stretch, rule: Nearest) -> Tensor:
    return _for_outputs(stretch, rule.cells, INT64)


def lies_outside(stretch: Stretch) -> Tensor:
    """For each output cell of a crop, whether it misses the input by more than rounding."""
    middle = (stretch.size - 1) / 2
    return _for_outputs(stretch, lambda s: abs(s.places() - middle) > middle * (1 + 1e-12), BOOL)
