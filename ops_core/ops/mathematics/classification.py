"""Tests for NaN and the infinities."""

import math

from ops_core.declare import Anything, Example, elementwise
from ops_core.kernels.lanes import basic
from ops_core.kernels.lanes.expr import Expr
from ops_core.ops.arithmetic.comparisons import TRUTH


def _example(finite: bool, infinite: bool, nan: bool) -> list[Example]:
    return [Example([[1, "-Infinity", "NaN"]], [[finite, infinite, nan]])]


@elementwise(
    Anything,
    java="IsFinite",
    legacy=("TRANSFORM_BOOL", 3),
    tensorflow="IsFinite",
    outputs=TRUTH,
    examples=_example(True, False, False),
)
def isfinite(x: Expr) -> Expr:
    """Whether x is neither infinite nor NaN."""
    return abs(x) < math.inf


@elementwise(
    Anything,
    java="IsInf",
    legacy=("TRANSFORM_BOOL", 1),
    onnx="IsInf",
    tensorflow="IsInf",
    outputs=TRUTH,
    examples=_example(False, True, False),
)
def isinf(x: Expr) -> Expr:
    """Whether x is infinite, of either sign."""
    return abs(x) == math.inf


@elementwise(
    Anything,
    java="IsNaN",
    legacy=("TRANSFORM_BOOL", 2),
    onnx="IsNaN",
    tensorflow="IsNan",
    outputs=TRUTH,
    examples=_example(False, False, True),
)
def isnan(x: Expr) -> Expr:
    """Whether x is NaN."""
    return basic.isnan(x)
