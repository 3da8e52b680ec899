"""The piecewise linear activations."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, Number, Sample, TArg, elementwise
from ops_core.declare.values import NotNaN
from ops_core.kernels.lanes.expr import Expr, select

_AROUND_THE_CORNERS = [Sample([(3, 37)], low=-3, high=9, cutoff=1)]


class Cutoff(Args):
    cutoff: Annotated[NotNaN, TArg(0)] = Field(0.0, description="The lower corner.")


@elementwise(
    Number,
    Cutoff,
    java="RectifiedLinear",
    legacy=("SCALAR", 39),
    onnx="Relu",
    tensorflow="Relu",
    examples=[Example([[-1, 3, 9]], [[0, 3, 9]])],
    samples=_AROUND_THE_CORNERS,
)
def relu(x: Expr, cutoff: Expr) -> Expr:
    """The greater of x and the cutoff.

    NaN stays NaN.
    """
    return select(x < cutoff, cutoff, x)


@relu.gradient(
    java="RectifiedLinearDerivative",
    synonyms="ReluGrad",
    tensorflow="ReluGrad",
    examples=[Example([[1, 2, 3], [5, 6, 7]], [[0, 0, 7]], cutoff=2)],
)
def relu_bp(x: Expr, grad: Expr, cutoff: Expr) -> Expr:
    """`grad` where x > cutoff, else 0, even if `grad` is infinite. ND4J ignores the cutoff here."""
    return select(x > cutoff, grad, 0)


@elementwise(
    Number,
    Cutoff,
    java="Relu6",
    legacy=("SCALAR", 40),
    tensorflow="Relu6",
    examples=[Example([[-1, 3, 9]], [[0, 3, 6]], cutoff=0)],
    samples=_AROUND_THE_CORNERS,
)
def relu6(x: Expr, cutoff: Expr) -> Expr:
    """Clamp to [cutoff, 6].

    min(max(x, cutoff), 6). NaN stays NaN, where ND4J gives 6.
    """
    raised = select(x < cutoff, cutoff, x)
    return select(raised > 6, 6, raised)


@relu6.gradient(
    java="Relu6Derivative",
    tensorflow="Relu6Grad",
    examples=[Example([[0, 3, 6], [5, 6, 7]], [[0, 6, 0]])],
)
def relu6_bp(x: Expr, grad: Expr, cutoff: Expr) -> Expr:
    """`grad` where cutoff < x < 6, else 0: zero at both corners. ND4J ignores the cutoff here."""
    return select((x > cutoff) & (x < 6), grad, 0)


@elementwise(
    Number,
    Cutoff,
    java="ThresholdRelu",
    onnx="ThresholdedRelu",
    examples=[Example([[1, 2, 3]], [[0, 0, 3]], cutoff=2)],
    samples=_AROUND_THE_CORNERS,
)
def thresholdedrelu(x: Expr, cutoff: Expr) -> Expr:
    """x where it exceeds the cutoff, else 0.

    NaN stays NaN, where ND4J gives 0.
    """
    return select(x <= cutoff, 0, x)


@thresholdedrelu.gradient(
    java="ThresholdReluBp", examples=[Example([[1, 2, 3], [5, 6, 7]], [[0, 0, 7]], cutoff=2)]
)
def thresholdedrelu_bp(x: Expr, grad: Expr, cutoff: Expr) -> Expr:
    """`grad` where x > cutoff, else 0."""
    return select(x > cutoff, grad, 0)
