"""Resizing one axis: where each output cell lies in the input, and what its neighbours weigh."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ops_core.dtypes import INT64, Array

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
Terms = tuple[Array, Array, Array]  # outputs, inputs and weights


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

    def terms(self, stretch: Stretch) -> Terms:
        """A weight of 0 is left out, so that it meets no infinity."""
        radius = self.radius(stretch)
        places = stretch.places().clip(-1, stretch.size)[:, None]
        cells = np.floor(places).astype(INT64) + np.arange(1 - radius, radius + 1)
        factors = self.response(abs(cells - places) * self.squeeze(stretch))
        if self.exclude_outside:
            factors[(cells < 0) | (cells >= stretch.size)] = 0
        totals = factors.sum(1, keepdims=True)
        factors /= np.where(totals == 0, 1, totals)
        kept = np.nonzero(factors)
        return kept[0], cells[kept].clip(0, stretch.size - 1), factors[kept]

    def most_terms(self, stretch: Stretch) -> int:
        return 2 * self.radius(stretch) * stretch.output


class Nearest(NamedTuple):
    rounding: Rounding

    def cells(self, stretch: Stretch) -> Array:
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(self.rounding, 0)
        rounded = np.ceil if self.rounding in ("round_prefer_floor", "ceil") else np.floor
        chosen: Array = rounded((stretch.places() + shift).round(9)).clip(0, stretch.size - 1)
        return chosen.astype(INT64)

    def terms(self, stretch: Stretch) -> Terms:
        return np.arange(stretch.output), self.cells(stretch), np.ones(stretch.output)

    def most_terms(self, stretch: Stretch) -> int:
        return stretch.output
