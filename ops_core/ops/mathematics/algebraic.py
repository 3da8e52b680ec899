"""Signs, small powers and roots."""

from ops_core.declare import Example, Number, Real, Sample, elementwise
from ops_core.kernels.lanes import basic
from ops_core.kernels.lanes.expr import Expr, select

SPREAD = [Sample([(3, 37)], low=-3, high=3)]
POSITIVE = [Sample([(3, 37)], low=0.2, high=4)]


@elementwise(
    Number,
    java="Abs",
    legacy=("TRANSFORM_SAME", 0),
    onnx="Abs",
    tensorflow="Abs",
    examples=[Example([[-2, 3]], [[2, 3]])],
    samples=SPREAD,
)
def abs_(x: Expr) -> Expr:
    """The absolute value.

    The lowest integer wraps to itself. The gradient at 0 is 0.
    """
    return abs(x)


@elementwise(
    Number,
    java="Negative",
    legacy=("TRANSFORM_SAME", 3),
    onnx="Neg",
    tensorflow="Neg",
    examples=[Example([[-2, 3]], [[2, -3]])],
    samples=SPREAD,
)
def neg(x: Expr) -> Expr:
    """-x. Integers wrap."""
    return -x


@elementwise(
    Number,
    java="Sign",
    legacy=("TRANSFORM_SAME", 1),
    onnx="Sign",
    tensorflow="Sign",
    examples=[Example([[-2, 0, 3]], [[-1, 0, 1]])],
    samples=SPREAD,
)
def sign(x: Expr) -> Expr:
    """-1, 0 or 1, as x is negative, zero or positive.

    NaN stays NaN, where ND4J gives 0.
    """
    return select(x > 0, 1, select(x < 0, -1, x))


sign.rule.derivative(lambda g, y, x: (None,))


@elementwise(
    Number,
    java="Square",
    tensorflow="Square",
    examples=[Example([[-2, 3]], [[4, 9]])],
    samples=SPREAD,
)
def square(x: Expr) -> Expr:
    """x^2."""
    return x * x


@elementwise(
    Real,
    name="Reciprocal",
    java="Reciprocal",
    legacy=("TRANSFORM_SAME", 11),
    tensorflow=["Reciprocal", "Inv"],
    examples=[Example([[-2, 4]], [[-0.5, 0.25]])],
    samples=POSITIVE,
)
def reciprocal(x: Expr) -> Expr:
    """1 / x.

    Integers give float32, where ND4J rounds the quotient to an integer.
    """
    return 1 / x


@elementwise(
    Real,
    java="Sqrt",
    legacy=("TRANSFORM_FLOAT", 1),
    onnx="Sqrt",
    tensorflow="Sqrt",
    examples=[Example([[4, 9]], [[2, 3]])],
    samples=POSITIVE,
)
def sqrt(x: Expr) -> Expr:
    """The square root, correctly rounded. NaN below 0."""
    return basic.sqrt(x)


@elementwise(
    Real,
    java="RSqrt",
    legacy=("TRANSFORM_FLOAT", 3),
    tensorflow="Rsqrt",
    examples=[Example([[4, 25]], [[0.5, 0.2]])],
    samples=POSITIVE,
)
def rsqrt(x: Expr) -> Expr:
    """1 / sqrt(x).

    Within 2 ulps.
    """
    return 1 / basic.sqrt(x)


rsqrt.rule.derivative(lambda g, y, x: g * (-0.5 * y / x))
