"""Activations that are made of straight lines, beside those of `rectifiers`."""

import math
from typing import Annotated

from pydantic import Field

from ops_core.declare import (
    Anything,
    Args,
    Example,
    IArg,
    Number,
    Real,
    Sample,
    TArg,
    backward,
    elementwise,
    op,
)
from ops_core.declare.values import Ints
from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.kernels.lanes.basic import clamp, isnan
from ops_core.kernels.lanes.expr import Expr, select
from ops_core.ops.activations.rectifiers import Cutoff, relu
from ops_core.ops.mathematics.algebraic import SPREAD
from ops_core.trace import Tensor, apply, constant, detached, differentiable, where


@op(
    java="Identity",
    synonyms="linear",
    onnx="Identity",
    tensorflow=["VariableV2", "Const", "Identity", "CopyHost", "Variable", "DeepCopy"],
    in_place=True,
    examples=[Example([[-1, 3]], [[-1, 3]])],
)
def identity(x: Anything) -> Tensor:
    """x itself."""
    return x


identity_bp = backward(
    identity, synonyms="LinearGrad", examples=[Example([[-1, 3], [5, 6]], [[5, 6]])]
)


@op(
    java="StopGradient",
    tensorflow="StopGradient",
    in_place=True,
    differentiable=False,
    examples=[Example([[-1, 3]], [[-1, 3]])],
)
def stop_gradient(x: Anything) -> Tensor:
    """x itself, as a constant: in a graph, no gradient flows back through it."""
    return detached(x)


class Leak(Args):
    alpha: Annotated[float, TArg(0)] = Field(
        0.01, allow_inf_nan=False, description="The slope below 0."
    )


def _leaky(x: Expr, alpha: Expr) -> Expr:
    return select(x < 0, select(alpha == 0, 0, alpha * x), x)  # even -inf is flattened


@elementwise(Real, Leak, examples=[Example([[-2, 3]], [[-0.2, 3]], alpha=0.1)], samples=SPREAD)
def lrelu(x: Expr, alpha: Expr) -> Expr:
    """The leaky rectifier: alpha x below 0, else x."""
    return _leaky(x, alpha)


lrelu_bp = backward(
    lrelu,
    "The slope at 0 is 1.",
    java="LeakyReLUBp",
    examples=[Example([[-2, 0, 3], [5, 6, 7]], [[0.5, 6, 7]], alpha=0.1)],
)


@elementwise(
    Real,
    Leak,
    java="LeakyReLU",
    legacy=("SCALAR", 35),
    onnx="LeakyRelu",
    tensorflow="LeakyRelu",
    examples=lrelu.examples,
    samples=SPREAD,
)
def leakyrelu(x: Expr, alpha: Expr) -> Expr:
    """alpha x below 0, else x, the same as `lrelu`."""
    return _leaky(x, alpha)


class SharedAxes(Args):
    shared_axes: Annotated[Ints, IArg(0, rest=True)] = Field(
        (), description="The axes of x, after the first, along which one slope serves."
    )


def _slopes_shape(shape: Shape, shared_axes: tuple[int, ...]) -> Shape:
    last = len(shape) - 1
    extents = list(shape[1:])
    for given in shared_axes:
        axis = given if given > 0 else given + last
        if not 1 <= axis <= last:
            raise InvalidCallError(
                f"The shared axis {given} is out of range for x of shape {brief(shape)}: they "
                "count from 1 after the batch axis, or back from 0 for the last.",
                ("args", "shared_axes"),
            )
        extents[axis - 1] = 1
    return tuple(extents)


@op(
    java="PRelu",
    onnx="PRelu",
    in_place=True,
    examples=[Example([[[-2, -2], [3, -4]], [0.5, 0.25]], [[[-1, -0.5], [3, -1]]])],
    samples=[Sample([(2, 3, 37), (3,)], shared_axes=[2])],
)
def prelu(x: Real, alpha: Real, args: SharedAxes) -> Tensor:
    """The rectifier with learned slopes: alpha x below 0, else x.

    `alpha` has one value for each position along the axes of x that are neither the first nor
    shared, in any shape. Failing that, and with no shared axes, it may broadcast to x. As in ND4J,
    the shared axis 0 is the last axis, and -1 the one before it.
    """
    shape = _slopes_shape(x.shape, args.shared_axes)
    if alpha.size == math.prod(shape):
        return apply(_leaky, x, alpha.reshape(shape))
    extents = zip(reversed(alpha.shape), reversed(x.shape), strict=False)
    if args.shared_axes or alpha.ndim > x.ndim or any(a not in (1, b) for a, b in extents):
        raise InvalidCallError(
            f"alpha has shape {brief(alpha.shape)}, but x of shape {brief(x.shape)} needs slopes "
            f"of shape {brief(shape)}."
        )
    return apply(_leaky, x, alpha)


prelu_bp = backward(
    prelu,
    "The slope at 0 is 1.",
    java="PReluBp",
    examples=[Example([[[-2, 3]], [0.5, 0.25], [[4, 6]]], [[[2, 6]], [-8, 0]])],
)


@op(java="CReLU", examples=[Example([[-2, 3]], [[0, 3, 2, 0]])], samples=SPREAD)
def crelu(x: Real) -> Tensor:
    """relu(x) and relu(-x), joined along the last axis. A scalar gives a pair."""
    *outer, width = x.shape or (1,)
    rows = x.reshape((math.prod(outer), 1, width))

    def pullback(grad: Tensor) -> list[Tensor]:
        return [where(rows > 0, grad[:, :1], where(rows < 0, 0 - grad[:, 1:], 0))]

    rectified = differentiable(relu(rows * constant([[1], [-1]], x.dtype)), [rows], pullback)
    return rectified.reshape((*outer, 2 * width))


crelu_bp = backward(crelu, java="CReluBp", examples=[Example([[-2, 3], [5, 6, 7, 8]], [[-7, 6]])])


@elementwise(
    Number,
    Cutoff,
    java="Step",
    legacy=("SCALAR", 41),
    examples=[Example([[-2, 0, 3]], [[0, 0, 1]])],
    samples=SPREAD,
)
def step(x: Expr, cutoff: Expr) -> Expr:
    """1 where x exceeds the cutoff, else 0.

    NaN stays NaN, where ND4J gives 0.
    """
    return select(isnan(x), x, select(x > cutoff, 1, 0))


@elementwise(
    Number, java="HardTanh", examples=[Example([[-2, 0.5, 3]], [[-1, 0.5, 1]])], samples=SPREAD
)
def hardtanh(x: Expr) -> Expr:
    """Clamp to [-1, 1]. NaN stays NaN."""
    return clamp(x, 0 if x.dtype.kind == "u" else -1, 1)


hardtanh_bp = backward(
    hardtanh,
    "It passes at both corners.",
    java="HardTanhBp",
    examples=[Example([[-2, 0, 1], [5, 6, 7]], [[0, 6, 7]])],
)


class Ramp(Args):
    alpha: float = Field(0.2, allow_inf_nan=False, description="The slope.")
    beta: float = Field(0.5, allow_inf_nan=False, description="The value at 0.")


@elementwise(Real, Ramp, examples=[Example([[-3, 1, 3]], [[0, 0.7, 1]])], samples=SPREAD)
def hardsigmoid(x: Expr, alpha: Expr, beta: Expr) -> Expr:
    """alpha x + beta, clamped to [0, 1]. NaN stays NaN."""
    return clamp(alpha * x + beta, 0, 1)


hardsigmoid_bp = backward(
    hardsigmoid,
    "It passes at both corners.",
    java="HardSigmoidBp",
    examples=[Example([[-3, 1, 2.5], [5, 10, 15]], [[0, 2, 3]])],
)


@elementwise(
    Real,
    Ramp,
    java="HardSigmoid",
    legacy=("TRANSFORM_STRICT", 36),
    onnx="HardSigmoid",
    examples=hardsigmoid.examples,
    samples=SPREAD,
)
def hard_sigmoid(x: Expr, alpha: Expr, beta: Expr) -> Expr:
    """alpha x + beta, clamped to [0, 1], the same as `hardsigmoid`."""
    return hardsigmoid.rule(x, alpha, beta)
