"""Softmax and its logarithm."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, IArg, Real, Sample, backward, op
from ops_core.declare.values import Int
from ops_core.families import softmax as family
from ops_core.trace import Tensor, axis_of


class ClassAxis(Args):
    dimension: Annotated[Int, IArg(0)] = Field(-1, description="The axis of the classes.")

    def axis(self, x: Tensor) -> int:
        """A scalar counts as one class."""
        return axis_of(self.dimension, max(x.ndim, 1))


def _samples(input_count: int) -> list[Sample]:
    return [Sample([(5, 37)] * input_count), Sample([(2, 9, 21)] * input_count, dimension=1)]


@op(
    java="SoftMax",
    onnx="Softmax",
    tensorflow="Softmax",
    in_place=True,
    examples=[Example([[1, 2, 3]], [[0.09003057, 0.24472847, 0.66524096]])],
    samples=_samples(1),
)
def softmax(x: Real, args: ClassAxis) -> Tensor:
    """exp(x) over its sum along one axis.

    It never overflows, and -inf gives exactly 0. A slice with a NaN or +inf, or with nothing but
    -inf, is NaN.
    """
    return family.softmax(x, args.axis(x))


softmax_bp = backward(
    softmax,
    "y * (grad - sum(y * grad)), where y is softmax(x).",
    java="SoftmaxBp",
    examples=[Example([[0, 0], [3, 1]], [[0.5, -0.5]])],
    samples=_samples(2),
)


@op(
    java="LogSoftMax",
    onnx="LogSoftmax",
    tensorflow="LogSoftmax",
    in_place=True,
    examples=[Example([[1, 2, 3]], [[-2.40760596, -1.40760596, -0.40760596]])],
    samples=_samples(1),
)
def log_softmax(x: Real, args: ClassAxis) -> Tensor:
    """x - log(sum(exp(x))) along one axis.

    It stays finite where `softmax` underflows to 0.
    """
    return family.log_softmax(x, args.axis(x))


log_softmax_bp = backward(
    log_softmax,
    "grad - softmax(x) * sum(grad). ND4J's grad - sum(softmax(x) * grad) is not the derivative.",
    java="LogSoftMaxDerivative",
    examples=[Example([[0, 0], [3, 1]], [[1, -1]])],
    samples=_samples(2),
)
