"""Comparisons, which give bools."""

from ops_core.declare import Anything, Example, Output, elementwise
from ops_core.dtypes import BOOL
from ops_core.kernels.lanes.expr import Expr

TRUTH = [Output("output", BOOL)]


def _around_two(below: bool, equal: bool, above: bool) -> list[Example]:
    return [Example([[1, 2, 3], 2], [[below, equal, above]])]


@elementwise(
    Anything,
    java="EqualTo",
    synonyms="equal",
    onnx="Equal",
    tensorflow=["ApproximateEqual", "Equal"],
    outputs=TRUTH,
    examples=_around_two(False, True, False),
)
def equals(x: Expr, y: Expr) -> Expr:
    """Whether x equals y exactly. NaN equals nothing."""
    return x == y


@elementwise(
    Anything,
    java="NotEqualTo",
    tensorflow="NotEqual",
    outputs=TRUTH,
    examples=_around_two(True, False, True),
)
def not_equals(x: Expr, y: Expr) -> Expr:
    """Whether x differs from y. NaN differs from everything."""
    return x != y


@elementwise(
    Anything,
    java="GreaterThan",
    onnx="Greater",
    tensorflow="Greater",
    outputs=TRUTH,
    examples=_around_two(False, False, True),
)
def greater(x: Expr, y: Expr) -> Expr:
    """Whether x > y. False if either is NaN."""
    return x > y


@elementwise(
    Anything,
    java="GreaterThanOrEqual",
    onnx="GreaterOrEqual",
    tensorflow="GreaterEqual",
    outputs=TRUTH,
    examples=_around_two(False, True, True),
)
def greater_equal(x: Expr, y: Expr) -> Expr:
    """Whether x >= y. False if either is NaN."""
    return x >= y


@elementwise(
    Anything,
    java="LessThan",
    onnx="Less",
    tensorflow="Less",
    outputs=TRUTH,
    examples=_around_two(True, False, False),
)
def less(x: Expr, y: Expr) -> Expr:
    """Whether x < y. False if either is NaN."""
    return x < y


@elementwise(
    Anything,
    java="LessThanOrEqual",
    onnx="LessOrEqual",
    tensorflow="LessEqual",
    outputs=TRUTH,
    examples=_around_two(True, True, False),
)
def less_equal(x: Expr, y: Expr) -> Expr:
    """Whether x <= y. False if either is NaN."""
    return x <= y
