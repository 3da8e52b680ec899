"""Exponentials, logarithms and the error function."""

from ops_core.declare import Example, Real, elementwise
from ops_core.kernels.lanes import error_function, exponential
from ops_core.kernels.lanes.expr import Expr
from ops_core.ops.mathematics.algebraic import POSITIVE, SPREAD


@elementwise(
    Real,
    java="Exp",
    legacy=("TRANSFORM_STRICT", 23),
    onnx="Exp",
    tensorflow="Exp",
    examples=[Example([[0, 1]], [[1, 2.7182818]])],
    samples=SPREAD,
)
def exp(x: Expr) -> Expr:
    """e to the power x.

    Within 2 ulps.
    """
    return exponential.exp(x)


@elementwise(
    Real,
    java="Expm1",
    legacy=("TRANSFORM_STRICT", 51),
    tensorflow="Expm1",
    examples=[Example([[0, 1]], [[0, 1.7182818]])],
    samples=SPREAD,
)
def expm1(x: Expr) -> Expr:
    """exp(x) - 1.

    Within 2 ulps. It keeps its digits near 0, where ND4J's loses them.
    """
    return exponential.expm1(x)


@elementwise(
    Real,
    java="Log",
    legacy=("TRANSFORM_STRICT", 24),
    onnx="Log",
    tensorflow="Log",
    examples=[Example([[1, 2]], [[0, 0.69314718]])],
    samples=POSITIVE,
)
def log(x: Expr) -> Expr:
    """The natural logarithm.

    Within 2 ulps. Minus infinity at 0, and NaN below.
    """
    return exponential.log(x)


@elementwise(
    Real,
    legacy=("TRANSFORM_STRICT", 44),
    tensorflow="Log1p",
    examples=[Example([[0, 1]], [[0, 0.69314718]])],
    samples=POSITIVE,
)
def log1p(x: Expr) -> Expr:
    """log(1 + x).

    Within 2 ulps. It keeps its digits near 0, where ND4J's loses them.
    """
    return exponential.log1p(x)


@elementwise(
    Real,
    java="Erf",
    legacy=("TRANSFORM_STRICT", 45),
    onnx="Erf",
    tensorflow="Erf",
    examples=[Example([[0, 1]], [[0, 0.84270079]])],
    samples=SPREAD,
)
def erf(x: Expr) -> Expr:
    """The error function.

    Within 3 ulps.
    """
    return error_function.erf(x)


@elementwise(
    Real,
    java="Erfc",
    legacy=("TRANSFORM_STRICT", 50),
    tensorflow="Erfc",
    examples=[Example([[0, 1]], [[1, 0.15729921]])],
    samples=SPREAD,
)
def erfc(x: Expr) -> Expr:
    """1 - erf(x), which keeps its digits for large x.

    Within 5 ulps.
    """
    return error_function.erfc(x)


@elementwise(
    Real, name="Log1p", java="Log1p", synonyms="log1p", examples=log1p.examples, samples=POSITIVE
)
def custom_log1p(x: Expr) -> Expr:
    """log(1 + x), the same as `log1p`.

    Within 2 ulps.
    """
    return exponential.log1p(x)
