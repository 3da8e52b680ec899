"""The S-shaped activations."""

import numpy as np

from ops_core.declare import Example, Real, backward, elementwise
from ops_core.kernels.lanes import exponential
from ops_core.kernels.lanes.basic import clamp, copysign, fma
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.ops.mathematics.algebraic import SPREAD

_RATIONAL_HEIGHT = 1.7159
_RATIONAL_QUARTIC = 1.41645


def either_side(below: float, above: float) -> list[Example]:
    """An activation's values at -1 and 2."""
    return [Example([[-1, 2]], [[below, above]])]


def slopes_either_side(below: float, above: float) -> list[Example]:
    """An activation's slopes at -1 and 2, as an example of its `_bp` op."""
    return [Example([[-1, 2], [1, 10]], [[below, 10 * above]])]


@elementwise(
    Real,
    java="Sigmoid",
    onnx="Sigmoid",
    tensorflow="Sigmoid",
    examples=either_side(0.26894142, 0.88079708),
    samples=SPREAD,
)
def sigmoid(x: Expr) -> Expr:
    """1 / (1 + exp(-x)).

    Within 3 ulps.
    """
    return exponential.sigmoid(x)


sigmoid_bp = backward(
    sigmoid,
    "It takes the forward input, not the output. Within 5 ulps.",
    java="SigmoidDerivative",
    examples=slopes_either_side(0.19661193, 0.10499359),
)


@elementwise(
    Real,
    java="Tanh",
    onnx="Tanh",
    tensorflow="Tanh",
    examples=either_side(-0.76159416, 0.96402758),
    samples=SPREAD,
)
def tanh(x: Expr) -> Expr:
    """The hyperbolic tangent.

    Within 3 ulps.
    """
    return exponential.tanh(x)


tanh_bp = backward(
    tanh,
    "It takes the forward input, not the output. Within 5 ulps.",
    java="TanhDerivative",
    synonyms="TanhGrad",
    examples=slopes_either_side(0.41997434, 0.07065082),
)


@elementwise(
    Real,
    java="RectifiedTanh",
    synonyms="rectified_tanh",
    examples=either_side(0, 0.96402758),
    samples=SPREAD,
)
def rectifiedtanh(x: Expr) -> Expr:
    """max(0, tanh(x)).

    Within 3 ulps. NaN stays NaN.
    """
    return select(x <= 0, 0, exponential.tanh(x))


rectifiedtanh_bp = backward(
    rectifiedtanh, java="RectifiedTanhBp", examples=slopes_either_side(0, 0.07065082)
)


def _rational_terms(x: Expr) -> tuple[Expr, Expr]:
    """a = 2 |x| / 3, capped where its fourth power is still finite, and the polynomial in it."""
    a = clamp(abs(x) * (2 / 3), 0, float(np.finfo(x.dtype).max) ** 0.25 / 2)
    return a, fma(a * a, fma(a * a, _RATIONAL_QUARTIC, 1.0), a)


@elementwise(
    Real,
    java="RationalTanh",
    synonyms="rational_tanh",
    examples=either_side(-0.99822158, 1.5160931),
    samples=SPREAD,
)
def rationaltanh(x: Expr) -> Expr:
    """A rational function near to 1.7159 tanh(2 x / 3).

    With a = 2 |x| / 3 and p = a + a^2 + 1.41645 a^4, it is 1.7159 sign(x) p / (1 + p).
    """
    _, p = _rational_terms(x)
    return copysign(_RATIONAL_HEIGHT * (p / (1 + p)), x)


@rationaltanh.gradient(java="RationalTanhBp", examples=slopes_either_side(0.80287344, 0.26518576))
def rationaltanh_bp(x: Expr, grad: Expr) -> Expr:
    """The exact derivative of the rational function."""
    a, p = _rational_terms(x)
    inverse = 1 / (1 + p)
    growth = fma(a, fma(a * a, 4 * _RATIONAL_QUARTIC, 2.0), 1.0)
    return grad * (_RATIONAL_HEIGHT * 2 / 3 * growth * inverse * inverse)


@elementwise(
    Real,
    java="SoftSign",
    onnx="Softsign",
    tensorflow="Softsign",
    examples=either_side(-0.5, 2 / 3),
    samples=SPREAD,
)
def softsign(x: Expr) -> Expr:
    """x / (1 + |x|), which is -1 and 1 at the infinities."""
    finite = clamp(x, -(2.0**100), 2.0**100)
    return finite / (1 + abs(finite))


@softsign.gradient(
    java="SoftSignBp", synonyms="SoftsignGrad", examples=slopes_either_side(1 / 4, 1 / 9)
)
def softsign_bp(x: Expr, grad: Expr) -> Expr:
    """grad / (1 + |x|)^2."""
    inverse = 1 / (1 + abs(x))
    return grad * inverse * inverse
