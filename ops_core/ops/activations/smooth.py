"""The curved activations that grow without bound."""

from typing import Annotated, Literal

from pydantic import Field

from ops_core.declare import Args, Number, Real, Sample, TArg, backward, elementwise, op
from ops_core.declare.values import coded
from ops_core.kernels.lanes import exponential, gates
from ops_core.kernels.lanes.error_function import exact_gelu
from ops_core.kernels.lanes.exponential import expm1
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.ops.activations.saturating import either_side, slopes_either_side
from ops_core.ops.mathematics.algebraic import SPREAD
from ops_core.trace import Tensor, apply


@elementwise(Number, java="Cube", examples=either_side(-1, 8), samples=SPREAD)
def cube(x: Expr) -> Expr:
    """x^3."""
    return x * x * x


@cube.gradient(java="CubeBp", examples=slopes_either_side(3, 12))
def cube_bp(x: Expr, grad: Expr) -> Expr:
    """3 x^2 grad."""
    return grad * (3 * x * x)


class Depth(Args):
    alpha: Annotated[float, TArg(0)] = Field(
        1.0, allow_inf_nan=False, description="How far below 0 the curve levels off."
    )


@elementwise(
    Real,
    Depth,
    java="ELU",
    onnx="Elu",
    tensorflow="Elu",
    examples=either_side(-0.63212056, 2),
    samples=SPREAD,
)
def elu(x: Expr, alpha: Expr) -> Expr:
    """The exponential linear unit: alpha (exp(x) - 1) below 0, else x.

    Within 3 ulps.
    """
    return select(x >= 0, x, alpha * expm1(x))


elu_bp = backward(
    elu, "The slope at 0 is 1.", java="EluBp", examples=slopes_either_side(0.36787944, 1)
)


class SelfNormalising(Args):
    ignored = (TArg(0),)
    alpha: float = Field(1.6732632423543772, allow_inf_nan=False, description="As for `elu`.")
    gamma: float = Field(1.0507009873554805, allow_inf_nan=False, description="The outer factor.")


@elementwise(
    Real,
    SelfNormalising,
    java="SELU",
    onnx="Selu",
    tensorflow="Selu",
    examples=either_side(-1.1113307, 2.101402),
    samples=SPREAD,
)
def selu(x: Expr, alpha: Expr, gamma: Expr) -> Expr:
    """The scaled exponential linear unit: gamma x above 0, else gamma alpha (exp(x) - 1).

    Within 4 ulps.
    """
    return select(x > 0, gamma * x, gamma * alpha * expm1(x))


selu_bp = backward(
    selu,
    "The slope at 0 is gamma alpha.",
    java="SeluBp",
    examples=slopes_either_side(0.6467686, 1.050701),
)


@elementwise(
    Real,
    java="SoftPlus",
    onnx="Softplus",
    tensorflow="Softplus",
    examples=either_side(0.31326169, 2.126928),
    samples=SPREAD,
)
def softplus(x: Expr) -> Expr:
    """log(1 + exp(x)).

    Within 3 ulps. It stays finite for large x, where ND4J overflows.
    """
    return exponential.softplus(x)


softplus_bp = backward(
    softplus,
    java="SoftPlusBp",
    synonyms="SoftplusGrad",
    examples=slopes_either_side(0.26894142, 0.88079708),
)


@elementwise(
    Real,
    java="LogSigmoid",
    legacy=("TRANSFORM_STRICT", 49),
    examples=either_side(-1.3132617, -0.12692801),
    samples=SPREAD,
)
def logsigmoid(x: Expr) -> Expr:
    """log(sigmoid(x)).

    Within 3 ulps, in both tails.
    """
    return -exponential.softplus(-x)


@elementwise(
    Real,
    java="Swish",
    legacy=("TRANSFORM_STRICT", 43),
    examples=either_side(-0.26894142, 1.7615942),
    samples=SPREAD,
)
def swish(x: Expr) -> Expr:
    """x sigmoid(x), also known as SiLU.

    Within 4 ulps.
    """
    return gates.swish(x)


@elementwise(
    Real,
    java="Mish",
    legacy=("TRANSFORM_STRICT", 57),
    examples=either_side(-0.30340146, 1.943959),
    samples=SPREAD,
)
def mish(x: Expr) -> Expr:
    """x tanh(softplus(x)).

    Within 5 ulps.
    """
    return gates.mish(x)


GeluForm = Literal["sigmoid", "tanh", "erf"]
_GELUS = {"sigmoid": gates.sigmoid_gelu, "tanh": gates.tanh_gelu, "erf": exact_gelu}


class Gelu(Args):
    form: Annotated[GeluForm, coded(GeluForm)] = Field(
        "sigmoid", description="`erf` is the exact function; the others approximate it."
    )


@op(
    java="GELU",
    legacy=("TRANSFORM_STRICT", 53),
    in_place=True,
    examples=either_side(-0.15420423, 1.9356586),
    samples=[*SPREAD, Sample([(3, 37)], form="erf")],
)
def gelu(x: Real, args: Gelu) -> Tensor:
    """The Gaussian error linear unit, by default as x sigmoid(1.702 x).

    Within 4 ulps of that at an x that is off by an ulp. The default is ND4J's form. `tanh` is
    `precise_gelu`, and `erf` is x (1 + erf(x / sqrt(2))) / 2, the default of ONNX and PyTorch,
    to within 7 ulps.
    """
    return apply(_GELUS[args.form], x)


@elementwise(
    Real,
    java="PreciseGELU",
    legacy=("TRANSFORM_STRICT", 55),
    examples=either_side(-0.15880801, 1.9545977),
    samples=SPREAD,
)
def precise_gelu(x: Expr) -> Expr:
    """GELU as x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2.

    Within 4 ulps of that at an x that is off by an ulp or two. ND4J cubes the 0.044715 as well,
    which is not the published formula.
    """
    return gates.tanh_gelu(x)
