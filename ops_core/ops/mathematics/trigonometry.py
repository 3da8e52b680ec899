"""The circular and hyperbolic functions and their inverses. `tanh` is among the activations."""

from ops_core.declare import Example, Real, Sample, elementwise
from ops_core.kernels.lanes import hyperbolic, trigonometric
from ops_core.kernels.lanes.expr import Expr
from ops_core.ops.mathematics.algebraic import SPREAD

_WITHIN_ONE = [Sample([(3, 37)], low=-0.9, high=0.9)]


@elementwise(
    Real,
    java="Sin",
    legacy=("TRANSFORM_STRICT", 27),
    onnx="Sin",
    tensorflow="Sin",
    examples=[Example([[0, 1]], [[0, 0.84147098]])],
    samples=SPREAD,
)
def sin(x: Expr) -> Expr:
    """The sine of an angle in radians.

    Within 3 ulps. That holds for angles of any size.
    """
    return trigonometric.sin(x)


@elementwise(
    Real,
    java="Cos",
    legacy=("TRANSFORM_STRICT", 22),
    onnx="Cos",
    tensorflow="Cos",
    examples=[Example([[0, 1]], [[1, 0.54030231]])],
    samples=SPREAD,
)
def cos(x: Expr) -> Expr:
    """The cosine of an angle in radians.

    Within 3 ulps. That holds for angles of any size.
    """
    return trigonometric.cos(x)


@elementwise(
    Real,
    java="Tan",
    legacy=("TRANSFORM_STRICT", 41),
    onnx="Tan",
    tensorflow="Tan",
    examples=[Example([[0, 1]], [[0, 1.5574077]])],
    samples=_WITHIN_ONE,
)
def tan(x: Expr) -> Expr:
    """The tangent of an angle in radians.

    Within 4 ulps. That holds for angles of any size.
    """
    return trigonometric.tan(x)


@elementwise(
    Real,
    java="ASin",
    legacy=("TRANSFORM_STRICT", 31),
    onnx="Asin",
    tensorflow="Asin",
    examples=[Example([[0, 1]], [[0, 1.5707963]])],
    samples=_WITHIN_ONE,
)
def asin(x: Expr) -> Expr:
    """The inverse sine, from -pi/2 to pi/2.

    Within 3 ulps. NaN outside [-1, 1].
    """
    return trigonometric.asin(x)


@elementwise(
    Real,
    java="ACos",
    legacy=("TRANSFORM_STRICT", 30),
    onnx="Acos",
    tensorflow="Acos",
    examples=[Example([[0, 1]], [[1.5707963, 0]])],
    samples=_WITHIN_ONE,
)
def acos(x: Expr) -> Expr:
    """The inverse cosine, from 0 to pi.

    Within 2 ulps. NaN outside [-1, 1].
    """
    return trigonometric.acos(x)


@elementwise(
    Real,
    java="ATan",
    legacy=("TRANSFORM_STRICT", 32),
    onnx="Atan",
    tensorflow="Atan",
    examples=[Example([[0, 1]], [[0, 0.78539816]])],
    samples=SPREAD,
)
def atan(x: Expr) -> Expr:
    """The inverse tangent, from -pi/2 to pi/2.

    Within 3 ulps.
    """
    return trigonometric.atan(x)


@elementwise(
    Real,
    java="Sinh",
    legacy=("TRANSFORM_STRICT", 39),
    onnx="Sinh",
    tensorflow="Sinh",
    examples=[Example([[0, 1]], [[0, 1.1752012]])],
    samples=SPREAD,
)
def sinh(x: Expr) -> Expr:
    """The hyperbolic sine.

    Within 3 ulps.
    """
    return hyperbolic.sinh(x)


@elementwise(
    Real,
    java="Cosh",
    legacy=("TRANSFORM_STRICT", 40),
    onnx="Cosh",
    tensorflow="Cosh",
    examples=[Example([[0, 1]], [[1, 1.5430806]])],
    samples=SPREAD,
)
def cosh(x: Expr) -> Expr:
    """The hyperbolic cosine.

    Within 2 ulps.
    """
    return hyperbolic.cosh(x)


@elementwise(
    Real,
    java="ASinh",
    legacy=("TRANSFORM_STRICT", 47),
    onnx="Asinh",
    tensorflow="Asinh",
    examples=[Example([[0, 1]], [[0, 0.88137359]])],
    samples=SPREAD,
)
def asinh(x: Expr) -> Expr:
    """The inverse hyperbolic sine.

    Within 3 ulps.
    """
    return hyperbolic.asinh(x)


@elementwise(
    Real,
    java="ACosh",
    legacy=("TRANSFORM_STRICT", 46),
    onnx="Acosh",
    tensorflow="Acosh",
    examples=[Example([[1, 2]], [[0, 1.3169579]])],
    samples=[Sample([(3, 37)], low=1.2, high=4)],
)
def acosh(x: Expr) -> Expr:
    """The inverse hyperbolic cosine.

    Within 3 ulps. NaN below 1.
    """
    return hyperbolic.acosh(x)


@elementwise(
    Real,
    java="ATanh",
    legacy=("TRANSFORM_STRICT", 52),
    onnx="Atanh",
    tensorflow="Atanh",
    examples=[Example([[0, 0.5]], [[0, 0.54930614]])],
    samples=_WITHIN_ONE,
)
def atanh(x: Expr) -> Expr:
    """The inverse hyperbolic tangent.

    Within 3 ulps. NaN outside [-1, 1].
    """
    return hyperbolic.atanh(x)
