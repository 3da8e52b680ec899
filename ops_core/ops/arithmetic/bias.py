"""A vector added along the channel axis."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, BArg, Example, Number, Sample, backward, op
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import Tensor


class Channels(Args):
    channels_first: Annotated[bool, BArg(0)] = Field(
        False, description="The channels are axis 1, as in NCHW, rather than the last axis."
    )


@op(
    java="BiasAdd",
    synonyms="bias_add",
    tensorflow="BiasAdd",
    in_place=True,
    examples=[Example([[[1, 2], [3, 4]], [10, 20]], [[[11, 22], [13, 24]]])],
    samples=[Sample([(3, 37), (37,)]), Sample([(2, 3, 37), (3,)], channels_first=True)],
)
def biasadd(x: Number, bias: Number, args: Channels) -> Tensor:
    """x plus one value of `bias` for each channel."""
    axis = 1 if args.channels_first else x.ndim - 1
    if not 0 <= axis < x.ndim or bias.shape != (x.shape[axis],):
        raise InvalidCallError(
            f"The bias has shape {brief(bias.shape)}, but must be a vector as long as the "
            f"{'second' if args.channels_first else 'last'} axis of x, {brief(x.shape)}."
        )
    return x + bias.reshape(bias.shape + (1,) * (x.ndim - 1 - axis))


biasadd_bp = backward(
    biasadd,
    java="BiasAddGrad",
    in_place=False,
    examples=[Example([[[1, 2], [3, 4]], [0, 0], [[5, 6], [7, 8]]], [[[5, 6], [7, 8]], [12, 14]])],
)
