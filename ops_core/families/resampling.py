"""Resizing one axis: where each output cell lies in the input, and what its neighbours weigh."""

import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from ops_core.dtypes import BOOL, INT64, Array, DType, Spec
from ops_core.families.indexing import take_known
from ops_core.kernels.resampling import SPAN, Weights, weighted_sums
from ops_core.kernels.target import LANES
from ops_core.trace import Tensor, compute, differentiable

Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_BYTES_A_TERM = 96


class Stretch(NamedTuple):
    """`output` is `size * scale`, rounded; `start` and `end` are a crop, as shares of the axis."""

    size: int
    output: int
    scale: float
    coordinates: Coordinates
    start: float
    end: float

    def places(self) -> Array:
        """Of the output's cells, in units in which the input's lie at 0, 1, 2..."""
        cells, length = np.arange(self.output, dtype=float), self.size * self.scale
        if math.isclose(length, self.output, rel_tol=1e-12):
            length = self.output
        places: Array = (cells + 0.5) * self.size / length - 0.5
        match self.coordinates:
            case "half_pixel_symmetric":
                places += self.size / 2 * (1 - self.output / length)
            case "pytorch_half_pixel" if self.output == 1:
                return cells
            case "asymmetric":
                return cells * self.size / length
            case "tf_half_pixel_for_nn":
                places += 0.5
            case "align_corners":
                return cells * (self.size - 1) / (length - 1) if length > 1 else cells
            case "tf_crop_and_resize":
                share = cells / (length - 1) if length > 1 else cells + 0.5
                places = (self.start + share * (self.end - self.start)) * (self.size - 1)
        return places


class Filter(NamedTuple):
    cubic_coefficient: float | None  # linear without one
    antialias: bool
    exclude_outside: bool

    def squeeze(self, stretch: Stretch) -> float:
        return min(1.0, stretch.scale) if self.antialias else 1.0

    def radius(self, stretch: Stretch) -> int:
        return math.ceil((1 if self.cubic_coefficient is None else 2) / self.squeeze(stretch))

    def response(self, distance: Array) -> Array:
        a = self.cubic_coefficient
        if a is None:
            return (1 - distance).clip(min=0)
        near = (distance - 1) * ((a + 2) * distance**2 - distance - 1)
        far = a * (distance - 1) * np.minimum(0, distance - 2) ** 2
        weights: Array = np.where(distance < 1, near, far)
        return weights


def _terms(stretch: Stretch, shape: Filter) -> tuple[Array, Array, Array]:
    """Outputs, inputs and weights. A weight of 0 is left out, so that it meets no infinity."""
    radius = shape.radius(stretch)
    places = stretch.places().clip(-1, stretch.size)[:, None]
    cells = np.floor(places).astype(INT64) + np.arange(1 - radius, radius + 1)
    factors = shape.response(abs(cells - places) * shape.squeeze(stretch))
    if shape.exclude_outside:
        factors[(cells < 0) | (cells >= stretch.size)] = 0
    totals = factors.sum(1, keepdims=True)
    factors /= np.where(totals == 0, 1, totals)
    kept = np.nonzero(factors)
    return kept[0], cells[kept].clip(0, stretch.size - 1), factors[kept]


def interpolate(
    x: Tensor, axis: int, stretch: Stretch, shape: Filter, back: bool = False
) -> Tensor:
    """Of float32 or float64. With `back`, by the transposed weights, which is the gradient."""
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    if inner < LANES and outer > 1:
        return interpolate(x.moveaxis(axis, 0), 0, stretch, shape, back).moveaxis(0, axis)
    results, terms = (
        stretch.size if back else stretch.output,
        2 * shape.radius(stretch) * stretch.output,
    )
    items, work = outer * results * -(-inner // SPAN), outer * max(inner, LANES) * (terms + results)
    dtype = x.dtype

    @functools.cache
    def weights() -> Weights:
        outputs, inputs, factors = _terms(stretch, shape)
        targets, sources = (inputs, outputs) if back else (outputs, inputs)
        order = np.argsort(targets, kind="stable")
        bounds = np.searchsorted(targets[order], np.arange(results + 1))
        return Weights(bounds, sources[order], factors[order].astype(dtype))

    def run(source: Array, out: Array) -> None:
        arrays = source.reshape(outer, -1, inner), out.reshape(outer, results, inner)
        weighted_sums(items, work // items, weights(), *arrays)

    spec = Spec(dtype, (*x.shape[:axis], results, *x.shape[axis + 1 :]))
    y = compute(run, [x], spec, work=work, scratch_bytes=_BYTES_A_TERM * (terms + results))
    return differentiable(y, [x], lambda grad: [interpolate(grad, axis, stretch, shape, not back)])


def _of_places(stretch: Stretch, rule: Callable[[Array], Array], dtype: DType) -> Tensor:
    def run(out: Array) -> None:
        out[:] = rule(stretch.places())

    spec, size = Spec(dtype, (stretch.output,)), stretch.output
    return compute(run, [], spec, work=16 * size, scratch_bytes=_BYTES_A_TERM * size)


def nearest(x: Tensor, axis: int, stretch: Stretch, rounding: Rounding) -> Tensor:
    def cells(places: Array) -> Array:
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
        rounded = np.ceil if rounding in ("round_prefer_floor", "ceil") else np.floor
        chosen: Array = rounded((places + shift).round(9)).clip(0, stretch.size - 1)
        return chosen

    return take_known(x, _of_places(stretch, cells, INT64), axis)


def lies_outside(stretch: Stretch) -> Tensor:
    """For each output cell of a crop, whether it misses the input by more than rounding."""
    middle = (stretch.size - 1) / 2
    return _of_places(stretch, lambda places: abs(places - middle) > middle * (1 + 1e-12), BOOL)
