"""The matrix product, under NumPy's rules for batches and vectors, and the choice of its kernel."""

import math

from ops_core.dtypes import (
    FLOAT32,
    HALVES,
    INT32,
    INT64,
    DType,
    Shape,
    Spec,
    is_float,
    promote,
    widened,
)
from ops_core.errors import InvalidCallError, brief
from ops_core.families.jobs import Job, memory_of, step
from ops_core.families.products import contract, rounded_up
from ops_core.kernels import thin_products
from ops_core.kernels.target import LANES
from ops_core.kernels.thin_products import Shallow, Thin
from ops_core.kernels.walk import coalesced, walk_of
from ops_core.trace import Tensor, broadcast_shape, detached, differentiable, full
from ops_core.trace.nodes import Loop

_SHALLOW_DEPTH = 4
_TINY_MATRIX = 36
_FEW_VECTORS = 2
# Terms that one running sum takes; longer sums are cut up, so that they do not drift.
_DOT_PART, _SWEEP_PART = 8192, 256
_EVEN_PARTS = 4  # so that a few threads get equal shares
# With more rows than this, a copy of b in panels pays for itself.
_ROWS_WORTH_PACKING = 100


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
    left = (a[None] if a.ndim == 1 else a).astype(_summed_in(dtype))
    right = (b[:, None] if b.ndim == 1 else b).astype(_summed_in(dtype))
    product = _of_matrices(left, right)
    shape = (*product.shape[:-2], *a.shape[-2:-1], *(b.shape[-1:] if b.ndim > 1 else ()))
    return product.reshape(shape).astype(dtype)


def _summed_in(dtype: DType) -> DType:
    """Integer sums wrap to the same low bits, whatever their width and sign."""
    return widened(dtype) if is_float(dtype) else INT64 if dtype.itemsize == 8 else INT32


def _of_matrices(a: Tensor, b: Tensor) -> Tensor:
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    shape = (*batch, a.shape[-2], b.shape[-1])
    is_shared = math.prod(b.shape[:-2]) == 1
    a = spread(a, batch)
    b = b.reshape(b.shape[-2:]) if is_shared else spread(b, batch)

    def pullback(grad: Tensor) -> list[Tensor]:
        left, right = (_all_rows(a), _all_rows(grad)) if is_shared else (a, grad)
        return [matmul(grad, transposed(b)), matmul(transposed(left), right)]

    if a.size and b.size:
        product = _product(detached(a), spread(detached(b), batch))
    else:
        product = full(shape, 0, a.dtype)
    return differentiable(product, [a, b], pullback)


def spread(x: Tensor, batch: Shape, rank: int = 2) -> Tensor:
    """Broadcast to `batch` in all but its last `rank` axes."""
    return x.broadcast_to((*batch, *x.shape[x.ndim - rank :]))


def _all_rows(x: Tensor) -> Tensor:
    return x.reshape((math.prod(x.shape[:-1]), x.shape[-1]))


def _unrepeated(x: Tensor) -> Tensor:
    """With extent 1 on the batch axes that only repeat it."""
    return x[tuple(slice(None if stride else 1) for stride in x.view.strides[:-2])]


def _has_dense_rows(x: Tensor) -> bool:
    return x.shape[-1] == 1 or x.view.strides[-1] == 1


def _with_dense_rows(x: Tensor) -> Tensor:
    return x if _has_dense_rows(x) else _unrepeated(x).dense().broadcast_to(x.shape)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Of operands that have the same batch axes and are not empty."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    rows_a_matrix = rows * b.size // _unrepeated(b).size
    is_tiny = rows_a_matrix * depth <= _TINY_MATRIX and depth < LANES and columns <= LANES
    if depth <= _SHALLOW_DEPTH or is_tiny:
        return _shallow(a, _with_dense_rows(b))
    if columns <= min(_FEW_VECTORS, rows):
        return transposed(_times_vectors(a, transposed(b)))
    if rows_a_matrix <= _FEW_VECTORS:
        return _times_vectors(transposed(b), a)
    is_b_far_larger = columns > 8 * rows_a_matrix and depth > 8 * rows_a_matrix
    if is_b_far_larger and not (_has_dense_rows(b) or b.is_constant):
        return transposed(_tiled(transposed(b), transposed(a)))
    return _tiled(a, b)


def _tiled(a: Tensor, b: Tensor) -> Tensor:
    """Batch axes along which b repeats count as rows, so that it is packed and read once."""
    b = _unrepeated(b)
    own = [axis for axis, extent in enumerate(b.shape[:-2]) if extent > 1]
    order = [*own, *(axis for axis in range(a.ndim) if axis not in own)]
    b = b.reshape((*(b.shape[axis] for axis in own), *b.shape[-2:]))
    rows = math.prod(a.shape[axis] for axis in order[len(own) : -1])
    pack = b.is_constant or (rows > _ROWS_WORTH_PACKING and b.view.strides[-2] > 8 * LANES)
    back = [order.index(axis) for axis in range(a.ndim - 1)]
    return contract(a.transpose(order), b, len(own), pack=pack, order=back, in_parts=True)


def _shallow(a: Tensor, b: Tensor) -> Tensor:
    *outer, depth = a.shape
    columns, rows = b.shape[-1], math.prod(outer)
    axes = coalesced(tuple(outer), [a.view.strides[:-1], (*b.view.strides[:-2], 0)])
    settings = (
        Shallow(depth, columns, a.view.strides[-1], b.view.strides[-2]),
        walk_of(axes, [a.view.offset, b.view.offset]),
    )
    cost = (columns + 2 * LANES) * (depth + 2) // 2
    job = Job(thin_products.shallow_rows, rows, cost, a.size * columns, settings)
    flat = step(job, [memory_of(a), memory_of(b)], Spec(a.dtype, (rows * columns,)))
    return flat.reshape((*outer, columns))


def _unwidened(x: Tensor) -> Tensor:
    """The 16-bit floats that x was converted from, if any: a thin kernel reads those as well."""
    node = x.view.buffer.node
    if type(node) is Loop and [step.op for step in node.formula.instructions] == ["cast"]:
        source = node.operands[0]
        if source.dtype in HALVES and source.is_whole and x.dtype == FLOAT32:
            return Tensor(x.view._replace(buffer=source.buffer))
    return x


def _times_vectors(matrix: Tensor, vectors: Tensor) -> Tensor:
    """[*batch, length, depth] times each row of [*batch, count, depth]: [*batch, count, length]."""
    if not _has_dense_rows(transposed(matrix)) or matrix.shape[-2] == 1:
        matrix = _with_dense_rows(matrix)
    vectors = _with_dense_rows(vectors)
    outer, (length, depth) = vectors.shape[:-1], matrix.shape[-2:]
    *steps, down, across = matrix.view.strides
    if across == 1:
        body, group, pitch = thin_products.dot_rows, thin_products.DOT_ROWS, down
        parts = -(-depth // _DOT_PART)
    else:
        body, group, pitch = thin_products.weigh_rows, thin_products.SWEEP_COLUMNS, across
        parts = rounded_up(-(-depth // _SWEEP_PART), _EVEN_PARTS) if depth > _SWEEP_PART else 1
    part = rounded_up(-(-depth // parts), LANES if across == 1 else thin_products.SWEEP_ROWS)
    parts = -(-depth // part)
    axes = coalesced(outer, [(*steps, 0), vectors.view.strides[:-1]])
    walk = walk_of([*axes, [1, 0, 0]], [matrix.view.offset, vectors.view.offset])
    results = math.prod(outer) * parts
    job = Job(
        body,
        items=results * -(-length // group),
        cost=200 + 2 * min(group, length + LANES) * part,
        work=vectors.size * length,
        settings=(Thin(length, depth, part, pitch), walk),
    )
    flat = step(
        job,
        [memory_of(_unwidened(matrix)), memory_of(vectors)],
        Spec(matrix.dtype, (results * length,)),
    )
    sums = flat.reshape((*outer, parts, length))
    return sums[..., 0, :] if parts == 1 else sums.sum(-2, dtype=matrix.dtype)
