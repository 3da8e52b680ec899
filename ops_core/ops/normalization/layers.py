"""Normalising by each slice's own mean and variance."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import (
    Args,
    BArg,
    Example,
    IArg,
    Index,
    Real,
    Sample,
    backward,
    op,
)
from ops_core.declare.values import Ints
from ops_core.dtypes import Shape
from ops_core.errors import InvalidCallError, brief
from ops_core.families.standardizing import layer_normalized, standardized
from ops_core.trace import Tensor, axes_of


class Spread(Args):
    dimensions: Annotated[Ints, IArg(0, rest=True)] = Field(
        (-1,), description="The axes that one mean and variance span; an empty list for all."
    )
    epsilon: float = Field(
        0.0, ge=0, allow_inf_nan=False, description="Added to the variance, under the root."
    )

    def axes(self, x: Tensor, given: Tensor | None = None) -> Shape:
        """A scalar is a slice of one element."""
        listed = self.dimensions if given is None else given.ints()
        return axes_of(listed or range(x.ndim), max(x.ndim, 1))[: x.ndim]


class LayerSpread(Spread):
    channels_first: Annotated[bool, BArg(0)] = Field(
        True, description="Whether a vector of gains or biases lies along axis 1 or the last axis."
    )

    def aligned(self, name: str, values: Tensor, x: Tensor) -> Tensor:
        """With the rank of x."""
        shape = (1,) * (x.ndim - values.ndim) + values.shape
        if values.ndim == 1 and self.channels_first and x.ndim > 2:
            shape = (1, values.size) + (1,) * (x.ndim - 2)
        if len(shape) > x.ndim or any(n not in (1, x.shape[k]) for k, n in enumerate(shape)):
            along = "axis 1 (channels_first is true)" if self.channels_first else "the last axis"
            raise InvalidCallError(
                f"The {name} has shape {brief(values.shape)}, but must be a vector along {along} "
                f"of x, of shape {brief(x.shape)}, or have another rank and broadcast to x."
            )
        return values.reshape(shape)


@op(
    java="Standardize",
    in_place=True,
    examples=[Example([[[1, 3], [5, 5]]], [[[-1, 1], [0, 0]]], dimensions=[1])],
    samples=[Sample([(5, 37)], dimensions=[1]), Sample([(9, 21)], dimensions=[0], epsilon=0.1)],
)
def standardize(x: Real, axes: Index | None, args: Spread) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) over each slice, with the biased variance.

    The input `axes` takes the place of `dimensions`. A constant slice gives 0. A NaN spreads over
    its slice, where ND4J gives 0.
    """
    return standardized(x, args.axes(x, axes), args.epsilon)


standardize_bp = backward(
    standardize,
    "With an `epsilon` of 0, a constant slice gets 0.",
    java="StandardizeBp",
    in_place=False,
    examples=[Example([[-1, -1, 1, 1], [4, 0, 0, 0]], [[2, -2, 0, 0]], dimensions=[0])],
    samples=[Sample([(5, 37)] * 2, dimensions=[1]), Sample([(9, 21)] * 2, dimensions=[0])],
)


@op(
    java="LayerNorm",
    examples=[Example([[[1, 3]], [2, 3], [10, 20]], [[[8, 23]]], dimensions=[1])],
    samples=[
        Sample([(2, 3, 37), (37,), (37,)], channels_first=False, epsilon=1e-5),
        Sample([(2, 3, 21), (3,), (3,)], dimensions=[1, 2]),
    ],
)
def layer_norm(x: Real, gain: Real, bias: Real | None, args: LayerSpread) -> Tensor:
    """`standardize` x, then multiply by `gain` and add `bias`.

    Vectors of gains and biases lie along axis 1, or without `channels_first` along the last axis.
    At any other rank they broadcast to x.
    """
    offset = None if bias is None else args.aligned("bias", bias, x)
    return layer_normalized(x, args.aligned("gain", gain, x), offset, args.axes(x), args.epsilon)


layer_norm_bp = backward(
    layer_norm,
    java="LayerNormBp",
    examples=[Example([[[1, 3]], [2, 3], [0, 0], [[5, 7]]], [[[0, 0]], [-5, 7], [5, 7]])],
    samples=[Sample([(5, 37), (37,), (37,), (5, 37)], epsilon=1e-5)],
)
