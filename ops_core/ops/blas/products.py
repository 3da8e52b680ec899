"""The matrix product, the dense layer and contractions."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ops_core.declare import (
    Args,
    BArg,
    Example,
    Float,
    IArg,
    Number,
    Sample,
    TArg,
    backward,
    op,
    pull_back,
)
from ops_core.declare.arguments import Positional
from ops_core.declare.values import Ints
from ops_core.errors import InvalidCallError, brief
from ops_core.families import contraction
from ops_core.families import matmul as matrices
from ops_core.families.contraction import Labelled
from ops_core.trace import Tensor, axes_of


class MatmulArgs(Args):
    transpose_x: Annotated[bool, IArg(0)] = Field(False, description="Transpose x first.")
    transpose_y: Annotated[bool, IArg(1)] = Field(False, description="Transpose y first.")
    transpose_z: Annotated[bool, IArg(2)] = Field(False, description="Transpose the product.")
    alpha: Annotated[float, TArg(0)] = Field(1.0, description="A factor on the product.")
    ignored = (TArg(1),)


@op(
    java="Mmul",
    synonyms=["mMul", "mmul", "gemm", "gemv", "dot"],
    onnx=["MatMul", "Gemm"],
    tensorflow=["MatMul", "BatchMatMulV2", "BatchMatMul"],
    examples=[Example([[[1, 2], [3, 4]], [[5], [6]]], [[[17], [39]]])],
    samples=[Sample([(2, 7, 5), (5, 19)]), Sample([(5, 7), (5,)], transpose_x=True, alpha=0.5)],
)
def matmul(x: Number, y: Number, args: MatmulArgs) -> Tensor:
    """The matrix product, times `alpha`.

    The last two axes are the matrices. A vector is a row on the left or a column on the right, and
    is never transposed. Integers wrap; 16-bit floats are summed as float32. Batch axes broadcast,
    where ND4J wants them equal, and ND4J's `beta` is ignored, as there is no earlier output.
    """
    x = matrices.transposed(x) if args.transpose_x else x
    y = matrices.transposed(y) if args.transpose_y else y
    if args.transpose_z and min(x.ndim, y.ndim) > 1:
        x, y = matrices.transposed(y), matrices.transposed(x)
    product = matrices.matmul(x, y)
    return product if args.alpha == 1 else product * args.alpha


backward(
    matmul,
    java="MmulBp",
    examples=[Example([[[1, 2]], [[3], [4]], [[10]]], [[[30, 40]], [[10], [20]]])],
)


class DenseArgs(Args):
    transpose_weights: Annotated[bool, IArg(0)] = Field(
        False, description="The weights are [outputs, inputs] rather than [inputs, outputs]."
    )


@op(
    family="nn",
    java="XwPlusB",
    widen=True,
    examples=[Example([[[1, 2]], [[3, 4], [5, 6]], [10, 20]], [[[23, 36]]])],
    samples=[Sample([(7, 5), (19, 5), (19,)], transpose_weights=True)],
)
def xw_plus_b(x: Number, weights: Number, bias: Number, args: DenseArgs) -> Tensor:
    """A dense layer: x times the weights, plus the bias on each row.

    x may have any batch axes, where ND4J takes exactly one.
    """
    shapes = f"{brief(weights.shape)} and {brief(bias.shape)}"
    weights = matrices.transposed(weights) if args.transpose_weights else weights
    if weights.ndim != 2 or bias.shape != weights.shape[1:]:
        raise InvalidCallError(
            f"The weights and the bias have the shapes {shapes}, but must be a matrix and a vector "
            "with one value for each output."
        )
    return matrices.matmul(x, weights) + bias


backward(
    xw_plus_b,
    examples=[Example([[[1, 2]], [[3], [4]], [0], [[10]]], [[[30, 40]], [[10], [20]], [10]])],
)


class ContractionArgs(Args):
    dimensions_x: Ints = Field(
        description="The axes of x to sum over. In iArgs, their count and then the axes."
    )
    dimensions_y: Ints = Field(
        description="The matching axes of y. In iArgs they follow, again after their count."
    )
    ignored = (BArg(0, count=3),)

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        values = super().from_positional(op, {**lists, "iArgs": ()})
        given = list(lists.get("iArgs", ()))
        if not given:
            return values
        count = len(given) // 2 - 1
        if count < 0 or len(given) % 2 or given[0] != count or given[count + 1] != count:
            raise InvalidCallError(
                f"The iArgs of {op} are {brief(given)}, but must be a count, that many axes of x, "
                "the same count, and that many axes of y.",
                ("iArgs",),
            )
        return values | {"dimensions_x": given[1 : count + 1], "dimensions_y": given[count + 2 :]}


@op(
    java="TensorMmul",
    synonyms="tensordot",
    examples=[Example([[[1, 2], [3, 4]], [5, 6]], [[23, 34]], dimensions_x=[0], dimensions_y=[0])],
    samples=[Sample([(3, 4, 5), (5, 2, 3)], dimensions_x=[0, -1], dimensions_y=[2, 0])],
)
def tensormmul(x: Number, y: Number, args: ContractionArgs) -> Tensor:
    """The sum of products over pairs of axes.

    The result has the remaining axes of x, then those of y.
    """
    of_x, of_y = axes_of(args.dimensions_x, x.ndim), axes_of(args.dimensions_y, y.ndim)
    if [x.shape[axis] for axis in of_x] != [y.shape[axis] for axis in of_y]:
        raise InvalidCallError(
            f"The axes {brief(of_x)} of shape {brief(x.shape)} and {brief(of_y)} of shape "
            f"{brief(y.shape)} must pair up with equal extents."
        )
    paired = dict(zip(of_y, of_x, strict=True))
    left = Labelled(x, tuple(range(x.ndim)))
    right = Labelled(y, tuple(paired.get(axis, x.ndim + axis) for axis in range(y.ndim)))
    return contraction.contract(left, right, {*left.labels} ^ {*right.labels}).tensor


@op(
    outputs=["x_grad", "y_grad"],
    examples=[Example([[1, 2], [3, 4], 10], [[30, 40], [10, 20]], dimensions_x=0, dimensions_y=0)],
)
def tensormmul_bp(x: Float, y: Float, grad: Float, args: ContractionArgs) -> list[Tensor]:
    """The gradient of `tensormmul`, given the upstream gradient `grad`.

    As in ND4J, the gradient of a result of one element may have any rank.
    """

    def forward(x: Tensor, y: Tensor) -> Tensor:
        result: Tensor = tensormmul.function(x, y, args)
        return result.reshape(grad.shape) if result.size == grad.size == 1 else result

    return pull_back(forward, [x, y], grad)


class EinsumArgs(Args):
    equation: Annotated[
        str, Field(max_length=4096), AfterValidator(contraction.checked_equation)
    ] = Field(description="A letter for each axis of each input, such as `bij,bjk->bik`.")


@op(
    onnx="Einsum",
    tensorflow="Einsum",
    widen=True,
    examples=[Example([[[1, 2], [3, 4]], [5, 6]], [[17, 39]], equation="ij,j->i")],
    samples=[Sample([(2, 3, 3, 4), (4, 5), (1, 5)], equation="...iij,jk,...k->k...i")],
)
def einsum(operands: list[Number], args: EinsumArgs) -> Tensor:
    """Einstein summation: the product of the inputs, summed over the letters not in the output.

    As in NumPy, `...` stands for batch axes, a letter repeated in one term takes a diagonal, and
    extents of 1 broadcast. Without `->` the output has the batch axes and then the letters that
    occur once, in ASCII order. ND4J has no such op.
    """
    return contraction.einsum(args.equation, operands)
