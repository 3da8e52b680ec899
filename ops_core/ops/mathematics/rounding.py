"""Rounding to whole numbers, and clipping. Integers are their own rounding."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from ops_core.declare import Args, Example, Number, Sample, TArg, elementwise, op
from ops_core.declare.elementwise import number_in
from ops_core.declare.values import NotNaN
from ops_core.dtypes import is_float
from ops_core.kernels.lanes import basic
from ops_core.kernels.lanes.expr import Expr
from ops_core.ops.mathematics.algebraic import SPREAD
from ops_core.trace import Tensor, apply


def _rounded_to(*results: int) -> list[Example]:
    return [Example([[-2.5, 0.4, 1.5, 2.5]], [list(results)])]


@elementwise(
    Number,
    legacy=("TRANSFORM_SAME", 18),
    onnx="Floor",
    tensorflow="Floor",
    examples=_rounded_to(-3, 0, 1, 2),
    samples=SPREAD,
)
def floor(x: Expr) -> Expr:
    """Round down."""
    return basic.floor(x)


@elementwise(
    Number, name="Floor", java="Floor", synonyms="floor", examples=floor.examples, samples=SPREAD
)
def custom_floor(x: Expr) -> Expr:
    """Round down, the same as `floor`."""
    return basic.floor(x)


@elementwise(
    Number,
    java="Ceil",
    legacy=("TRANSFORM_SAME", 17),
    onnx="Ceil",
    tensorflow="Ceil",
    examples=_rounded_to(-2, 1, 2, 3),
    samples=SPREAD,
)
def ceil(x: Expr) -> Expr:
    """Round up."""
    return basic.ceil(x)


@elementwise(
    Number, java="Rint", tensorflow="Rint", examples=_rounded_to(-2, 0, 2, 2), samples=SPREAD
)
def rint(x: Expr) -> Expr:
    """Round to the nearest whole number, and halves to the even one."""
    return basic.rint(x)


@elementwise(
    Number,
    java="Round",
    legacy=("TRANSFORM_SAME", 4),
    onnx="Round",
    tensorflow="Round",
    examples=_rounded_to(-3, 0, 2, 3),
    samples=SPREAD,
)
def round_(x: Expr) -> Expr:
    """Round to the nearest whole number, and halves away from zero.

    ND4J sends halves away from zero; ONNX, TensorFlow and NumPy send them to even, as `rint` does.
    """
    if not is_float(x.dtype):
        return x
    # One half itself would carry the float just below a half up to 1.
    nearly_half = float(np.nextafter(x.dtype.type(0.5), x.dtype.type(0)))
    return basic.copysign(basic.trunc(abs(x) + nearly_half), x)


class Bounds(Args):
    clip_value_min: Annotated[NotNaN, TArg(0)] = Field(description="The lower bound.")
    clip_value_max: Annotated[NotNaN, TArg(1)] = Field(description="The upper bound.")

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.clip_value_min > self.clip_value_max:
            raise ValueError(
                f"clip_value_min is {self.clip_value_min}, but must not exceed clip_value_max, "
                f"{self.clip_value_max}"
            )
        return self


@op(
    java="ClipByValue",
    tensorflow="ClipByValue",
    in_place=True,
    examples=[Example([[-3, 1, 9]], [[-1, 1, 2]], clip_value_min=-1, clip_value_max=2)],
    samples=[Sample([(3, 37)], clip_value_min=-1, clip_value_max=1)],
)
def clipbyvalue(x: Number, args: Bounds) -> Tensor:
    """Clamp to [clip_value_min, clip_value_max].

    NaN stays NaN, and the gradient passes at both bounds. ND4J refuses equal bounds; we do not.
    For integers the bounds are whole numbers, or beyond the dtype's range.
    """

    def bound(name: str, value: float) -> float:
        if not is_float(x.dtype):
            value = min(max(value, np.iinfo(x.dtype).min), np.iinfo(x.dtype).max)
        return number_in(x.dtype, name, value)

    low = bound("clip_value_min", args.clip_value_min)
    return apply(basic.clamp, x, low, bound("clip_value_max", args.clip_value_max))
