"""Normalising by a given mean and variance for each channel."""

from collections.abc import Callable
from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, IArg, Known, Output, Real, Sample, TArg, op
from ops_core.declare.backward import check_grad_shape
from ops_core.declare.values import Ints
from ops_core.dtypes import Shape, widened
from ops_core.errors import InvalidCallError, brief
from ops_core.families.standardizing import training_gradients
from ops_core.kernels.lanes.basic import fma, sqrt
from ops_core.kernels.lanes.expr import Expr
from ops_core.trace import Tensor, apply, axes_of, full

_GAMMA, _BETA, _GRAD = 3, 4, 5


class Channels(Args):
    apply_scale: Annotated[bool | None, IArg(0)] = Field(
        None, description="Whether to multiply by gamma; by default, if it is given."
    )
    apply_offset: Annotated[bool | None, IArg(1)] = Field(
        None, description="Whether to add beta; by default, if it is given."
    )
    dimensions: Annotated[Ints, IArg(2, rest=True)] = Field(
        (-1,), description="The axes along which the mean and the variance vary."
    )
    epsilon: Annotated[float, TArg(0)] = Field(
        1e-5, ge=0, allow_inf_nan=False, description="Added to the variance, under the root."
    )


class _Parameters:
    """The per-channel inputs with the rank of x, in the dtype of the arithmetic."""

    def __init__(self, x: Tensor, args: Channels) -> None:
        self.axes = axes_of(args.dimensions or (-1,), x.ndim)
        self.shape = tuple(n if axis in self.axes else 1 for axis, n in enumerate(x.shape))
        self.dtype = widened(x.dtype)

    def of(self, name: str, values: Tensor) -> Tensor:
        if _squeezed(values.shape) != _squeezed(self.shape):
            wanted = self.shape if len(self.axes) > 1 else (self.shape[self.axes[0]],)
            raise InvalidCallError(
                f"The input {name} has shape {brief(values.shape)}, but along the axes "
                f"{brief(self.axes)} of x it must have shape {brief(wanted)}."
            )
        return values.reshape(self.shape).astype(self.dtype)

    def optional(self, name: str, values: Tensor | None, flag: bool | None, default: int) -> Tensor:
        if values is None and flag:
            raise InvalidCallError(f"The input {name} is missing, but the arguments ask for it.")
        if values is None or flag is False:
            return full(self.shape, default, self.dtype)
        return self.of(name, values)


def _squeezed(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _layout(*last: int) -> Callable[[int, Channels], list[int]]:
    def places(count: int, args: Channels) -> list[int]:
        optional = count - _GAMMA - len(last)
        if not 0 <= optional <= 2:
            raise InvalidCallError(
                f"Batch normalisation takes x, mean, variance, gamma (optional), beta (optional)"
                f"{', grad' * len(last)}, but {count} inputs were given.",
                ("inputs",),
            )
        is_beta = args.apply_scale is False or (args.apply_offset and not args.apply_scale)
        middle = [_BETA] if optional == 1 and is_beta else [_GAMMA, _BETA][:optional]
        return [*range(_GAMMA), *middle, *last]

    return places


def _factor(gamma: Expr, variance: Expr, epsilon: Expr) -> Expr:
    root: Expr = sqrt(variance + epsilon)
    return gamma / root


def _normalized(x: Expr, mean: Expr, factor: Expr, beta: Expr) -> Expr:
    result: Expr = fma(x - mean, factor, beta)
    return result


@op(
    java="BatchNorm",
    onnx="BatchNormalization",
    layout=_layout(),
    examples=[Example([[[3, 8]], [1, 2], [4, 9], [10, 1], [0, 5]], [[[10, 7]]], epsilon=0)],
    samples=[Sample([(2, 3, 21), (3,), (3,), (3,), (3,)], low=0.5, dimensions=[1])],
)
def batchnorm(
    x: Real, mean: Real, variance: Real, gamma: Real | None, beta: Real | None, args: Channels
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) * gamma + beta, with one value of each a channel.

    The mean and the variance are inputs, and its gradient treats them as such; `batchnorm_bp` is
    the gradient in training.
    """
    each = _Parameters(x, args)
    gain = each.optional("gamma", gamma, args.apply_scale, 1)
    factor = apply(_factor, gain, each.of("variance", variance), args.epsilon)
    offset = each.optional("beta", beta, args.apply_offset, 0)
    return apply(_normalized, x, each.of("mean", mean), factor, offset, dtype=x.dtype)


def _if_applied(name: str, flag: str) -> Output:
    def count(known: Known) -> int:
        return len(known.dtypes[name]) if getattr(known.args, flag) is not False else 0

    return Output(f"{name}_grad", count=count)


@op(
    java="BatchNormDerivative",
    layout=_layout(_GRAD),
    outputs=[
        "x_grad",
        "mean_grad",
        "variance_grad",
        _if_applied("gamma", "apply_scale"),
        _if_applied("beta", "apply_offset"),
    ],
    examples=[
        Example(
            [[[-1], [-1], [1], [1]], [0], [1], [3], [0], [[4], [0], [0], [0]]],
            [[[6], [-6], [0], [0]], [0], [0], [-4], [4]],
            epsilon=0,
        )
    ],
    samples=[
        Sample([(2, 3, 21), *[(3,)] * 4, (2, 3, 21)], low=0.5, dimensions=[1]),
        Sample([(9, 21), *[(21,)] * 4, (9, 21)], low=0.5),
    ],
)
def batchnorm_bp(
    x: Real,
    mean: Real,
    variance: Real,
    gamma: Real | None,
    beta: Real | None,
    grad: Real,
    args: Channels,
) -> list[Tensor | None]:
    """The gradient of batch normalisation in training, given the upstream gradient `grad`.

    As in ND4J, the mean and the variance are taken to be those of this batch: the gradient of x
    passes through them, and their own is 0. So this is not the derivative of `batchnorm`.
    """
    check_grad_shape(grad, x)
    each = _Parameters(x, args)
    gain = each.optional("gamma", gamma, args.apply_scale, 1)
    each.optional("beta", beta, args.apply_offset, 0)
    factor = apply(_factor, 1.0, each.of("variance", variance), args.epsilon)
    batch = tuple(axis for axis in range(x.ndim) if axis not in each.axes)
    x_grad, gamma_grad, beta_grad = training_gradients(
        x, grad, each.of("mean", mean), factor, gain, batch
    )
    return [
        x_grad,
        full(mean.shape, 0, x.dtype),
        full(variance.shape, 0, x.dtype),
        None if gamma is None or args.apply_scale is False else gamma_grad.reshape(gamma.shape),
        None if beta is None or args.apply_offset is False else beta_grad.reshape(beta.shape),
    ]
