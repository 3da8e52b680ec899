"""The matrix product, under NumPy's rules for batches and vectors."""

import numpy as np

from ops_core.dtypes import Array, Spec, promote, widened
from ops_core.errors import InvalidCallError, brief
from ops_core.trace import Tensor, broadcast_shape, compute, differentiable


def transposed(x: Tensor) -> Tensor:
    """Each matrix of a batch, transposed. A vector stays as it is."""
    return x if x.ndim < 2 else x.moveaxis(-1, -2)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Batch axes broadcast, and a vector is a row on the left or a column on the right."""
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[max(-2, -b.ndim)]:
        raise InvalidCallError(
            f"The shapes {brief(a.shape)} and {brief(b.shape)} cannot be multiplied as matrices: "
            "the first must have as many columns as the second has rows."
        )
    dtype = promote(a.dtype, b.dtype)
    left = a[None] if a.ndim == 1 else a
    right = b[:, None] if b.ndim == 1 else b
    product = _of_matrices(left.astype(widened(dtype)), right.astype(widened(dtype)))
    shape = (*product.shape[:-2], *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    return product.reshape(shape).astype(dtype)


def _of_matrices(a: Tensor, b: Tensor) -> Tensor:
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    a, b = a.broadcast_to((*batch, *a.shape[-2:])), b.broadcast_to((*batch, *b.shape[-2:]))
    spec = Spec(a.dtype, (*batch, a.shape[-2], b.shape[-1]))

    def run(left: Array, right: Array, out: Array) -> None:
        with np.errstate(all="ignore"):
            np.matmul(left, right, out=out)

    product = compute(run, [a, b], spec, work=spec.size * a.shape[-1], strided=True)
    return differentiable(
        product, [a, b], lambda grad: [matmul(grad, transposed(b)), matmul(transposed(a), grad)]
    )
