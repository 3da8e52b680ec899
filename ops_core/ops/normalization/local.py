"""Local response normalisation."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ops_core.declare import Args, Example, IArg, Real, Sample, TArg, backward, op
from ops_core.declare.values import Extent, Int, Margin, NotNaN
from ops_core.families.local_response import Response, normalized_locally
from ops_core.trace import Tensor, axis_of


class Neighbourhood(Args):
    bias: Annotated[NotNaN, TArg(0)] = Field(1.0, description="Added to the scaled sum.")
    alpha: Annotated[NotNaN, TArg(1)] = Field(1.0, description="Scales the sum of squares.")
    beta: Annotated[NotNaN, TArg(2)] = Field(0.5, description="The exponent of the divisor.")
    depth: Annotated[Margin, IArg(0)] = Field(5, description="The neighbours on each side.")
    window: Extent | None = Field(
        None,
        description="In place of depth, all channels in it; an even count has its extra one after.",
    )
    dimension: Int = Field(-1, description="The axis of the channels.")

    @model_validator(mode="after")
    def _has_one_size(self) -> Self:
        if self.window is not None and "depth" in self.model_fields_set:
            raise ValueError("Both depth and window are given; give one of them")
        return self


@op(
    java="LocalResponseNormalization",
    synonyms="local_response_normalization",
    onnx="LRN",
    tensorflow="LRN",
    in_place=True,
    examples=[Example([[3, 4, 0]], [[0.6, 0.8, 0]], bias=0, depth=1)],
    samples=[Sample([(2, 3, 2, 21)], depth=2, alpha=0.3, beta=0.75)],
)
def lrn(x: Real, args: Neighbourhood) -> Tensor:
    """x / (bias + alpha * s)^beta, where s is the sum of squares of the neighbouring channels.

    The window holds the channel itself, and is cut off at both ends. x may have any rank from 1
    up, where ND4J takes only 4.
    """
    axis = axis_of(args.dimension, x.ndim)
    window = args.window or 2 * args.depth + 1
    farthest = max(x.shape[axis] - 1, 0)
    before, after = min((window - 1) // 2, farthest), min(window // 2, farthest)
    return normalized_locally(x, axis, Response(before, after, args.bias, args.alpha, args.beta))


lrn_bp = backward(
    lrn,
    java="LocalResponseNormalizationDerivative",
    examples=[Example([[3, 4], [1, 0]], [[0.128, -0.096]], bias=0, depth=1)],
    samples=[Sample([(2, 3, 2, 21)] * 2, depth=2, alpha=0.3, beta=0.75)],
)
