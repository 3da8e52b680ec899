"""The matrix product and the tensor contraction."""

from typing import Annotated

from pydantic import Field

from ops_core.declare import Args, Example, IArg, Number, Sample, TArg, backward, op
from ops_core.families import matmul as matrices
from ops_core.trace import Tensor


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
