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
from ops_core.families.jobs import Job, finishing_step, memory_of, step, without_repeats
from ops_core.families.products import Tile, contract, woven_tile
from ops_core.kernels.extents import even_share, rounded_up
from ops_core.kernels.kernel import Kernel
from ops_core.kernels.products import thin_products
from ops_core.kernels.products.shallow_products import (
    CHUNK,
    LARGEST_TINY,
    TINY_AN_ITEM,
    Shallow,
    shallow_rows,
    tiny_products,
)
from ops_core.kernels.products.thin_products import Thin
from ops_core.kernels.target import LANES, VECTOR_REGISTERS
from ops_core.kernels.walk import coalesced, walk_of
from ops_core.trace import Tensor, broadcast_shape, detached, differentiable, full
from ops_core.trace.nodes import Loop

# Depths up to which a product needs no packing: of any b, of a small one, and of a narrow one.
_SHALLOW_DEPTH, _SMALL_DEPTH, _NARROW_DEPTH, _SMALL_BYTES = 48, 128, 4096, 2**16
_SHALLOW_BLOCK, _FEW_ITEMS = 2**16, 16  # a block of b stays in the second cache
_LEAST_DEPTH, _DEPTH_A_VECTOR = 4, 20  # for vectors to run along the depth
_SHALLOW_TILES = (Tile(1, 1), Tile(4, 1), Tile(8, 1), Tile(6, 2), Tile(6, 4))
_FEW_VECTORS = 2
_SHORT_DEPTH, _MANY_ROWS = 6 * LANES, 256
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


def _is_one_matrix(x: Tensor) -> bool:
    return math.prod(without_repeats(x, 2).shape[:-2]) == 1


def _has_dense_rows(x: Tensor) -> bool:
    return x.shape[-1] == 1 or x.view.strides[-1] == 1


def _with_dense_rows(x: Tensor) -> Tensor:
    return x if _has_dense_rows(x) else without_repeats(x, 2).dense().broadcast_to(x.shape)


def _product(a: Tensor, b: Tensor) -> Tensor:
    """Of operands that have the same batch axes and are not empty."""
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    rows_a_matrix = rows * b.size // without_repeats(b, 2).size
    is_slow_in_lanes = depth > _LEAST_DEPTH and (columns == 1 or a.dtype.itemsize == 8)
    if _are_tiny(a, b) and not (is_slow_in_lanes and rows >= _MANY_ROWS):
        return _tiny(a, b)
    most = thin_products.MOST_VECTORS if _has_dense_rows(a) else _FEW_VECTORS
    if depth > _LEAST_DEPTH and columns <= min(rows, 1 + depth // _DEPTH_A_VECTOR, most):
        return _times_vectors(a, transposed(b))
    if depth > _LEAST_DEPTH and rows_a_matrix <= _FEW_VECTORS and max(depth, columns) > LANES:
        return transposed(_times_vectors(transposed(b), a))
    is_woven = _has_dense_rows(a) and woven_tile(rows_a_matrix, depth, depth, columns, a.dtype)
    if _is_shallow(a, b) and not is_woven:
        return _shallow(a, _with_dense_rows(b))
    is_b_far_larger = columns > 8 * rows_a_matrix and depth > 8 * rows_a_matrix
    if is_b_far_larger and not (_has_dense_rows(b) or b.is_constant):
        return transposed(_tiled(transposed(b), transposed(a)))
    return _tiled(a, b)


def _is_shallow(a: Tensor, b: Tensor) -> bool:
    depth, columns = b.shape[-2:]
    if columns <= LANES:
        has_long_rows = _has_dense_rows(a) and a.shape[-2] > 2 * LANES
        return depth <= (_NARROW_DEPTH if has_long_rows else CHUNK)
    is_small = depth * columns * b.dtype.itemsize <= _SMALL_BYTES
    return depth <= (_SMALL_DEPTH if is_small else _SHALLOW_DEPTH)


def _tiled(a: Tensor, b: Tensor) -> Tensor:
    """Batch axes along which b repeats count as rows, so that it is packed and read once."""
    b = without_repeats(b, 2)
    own = [axis for axis, extent in enumerate(b.shape[:-2]) if extent > 1]
    order = [*own, *(axis for axis in range(a.ndim) if axis not in own)]
    b = b.reshape((*(b.shape[axis] for axis in own), *b.shape[-2:]))
    rows = math.prod(a.shape[axis] for axis in order[len(own) : -1])
    is_awkward = b.view.strides[-2] > 8 * LANES or b.shape[-1] < LANES
    pack = b.is_constant or (rows > _ROWS_WORTH_PACKING and is_awkward)
    back = [order.index(axis) for axis in range(a.ndim - 1)]
    return contract(a.transpose(order), b, len(own), pack=pack, order=back, in_parts=True)


def _shallow_tile(rows: int, columns: int, dtype: DType) -> Tile:
    def time(tile: Tile) -> int:
        step_time = max(tile.rows * tile.vectors, tile.rows + tile.vectors + 2)
        step_time += 2 * (columns > 8 * LANES)  # only long rows repay the widest tile's kernel
        return -(-rows // tile.rows) * -(-columns // tile.width) * step_time

    def fits(tile: Tile) -> bool:
        registers = (tile.rows + 1) * tile.vectors * dtype.itemsize // 4
        is_filled = tile.rows <= rows and (tile.vectors == 1 or columns >= LANES)
        return is_filled and registers < VECTOR_REGISTERS

    return min(filter(fits, _SHALLOW_TILES), key=time)


def _shallow(a: Tensor, b: Tensor) -> Tensor:
    *outer, depth = a.shape
    columns, rows = b.shape[-1], math.prod(outer)
    axes = coalesced(tuple(outer), [a.view.strides[:-1], (*b.view.strides[:-2], 0)])
    if axes[-1][2]:  # no two rows share a b
        axes.append([1, 0, 0])
    sharing, a_pitch, _ = axes[-1]
    tile = _shallow_tile(sharing, columns, a.dtype)
    tiles = rows // sharing * -(-sharing // tile.rows)
    blocks = max(-(-depth * columns // _SHALLOW_BLOCK), min(_FEW_ITEMS // tiles, columns // 256))
    block = rounded_up(-(-columns // blocks), tile.width)
    settings = (
        Shallow(block, tiles, depth, columns, a.view.strides[-1], a_pitch, b.view.strides[-2]),
        walk_of([[1, 0, 0]] * (len(axes) == 1) + axes, [a.view.offset, b.view.offset]),
    )
    cost = tile.rows * block * (depth + 8) // 6
    items = tiles * -(-columns // block)
    is_narrow = a.dtype.itemsize == 8 and 2 * columns <= LANES and rows >= _MANY_ROWS
    job = Job(
        shallow_rows(*tile, depth > CHUNK, is_narrow), items, cost, a.size * columns, settings
    )
    spec = Spec(a.dtype, (rows * columns,))
    flat = finishing_step(job, [memory_of(a), memory_of(b)], spec, columns)
    return flat.reshape((*outer, columns))


def _tiny_rows(a: Tensor, b: Tensor) -> int:
    """Where b is one for all, each row of a counts as a matrix."""
    return 1 if _is_one_matrix(b) else a.shape[-2]


def _are_tiny(a: Tensor, b: Tensor) -> bool:
    rows, (depth, columns) = _tiny_rows(a, b), b.shape[-2:]
    areas = rows * depth, depth * columns, rows * columns
    is_repeated = a.view.is_broadcast or (b.view.is_broadcast and not _is_one_matrix(b))
    return max(areas) <= LARGEST_TINY and a.size >= TINY_AN_ITEM * rows * depth and not is_repeated


def _tiny(a: Tensor, b: Tensor) -> Tensor:
    rows, (depth, columns) = _tiny_rows(a, b), b.shape[-2:]
    shape = (*a.shape[:-1], columns)
    items = -(-a.size // (rows * depth * TINY_AN_ITEM))
    cost = TINY_AN_ITEM * rows * (depth + columns) * 3
    job = Job(tiny_products, items, cost, a.size * columns, (rows, depth, columns))
    operands = [x.reshape([x.size]) for x in (a, without_repeats(b, 2) if _is_one_matrix(b) else b)]
    return step(job, operands, Spec(a.dtype, (math.prod(shape),))).reshape(shape)


def _unwidened(x: Tensor) -> Tensor:
    """The 16-bit floats that x was converted from, if any: a thin kernel reads those as well."""
    node = x.view.buffer.node
    if type(node) is Loop and [step.op for step in node.formula.instructions] == ["cast"]:
        source = node.operands[0]
        if source.dtype in HALVES and source.is_whole and x.dtype == FLOAT32:
            return Tensor(x.view._replace(buffer=source.buffer))
    return x


def _times_vectors(matrix: Tensor, vectors: Tensor) -> Tensor:
    """[*batch, length, depth] times each row of [*batch, count, depth]: [*batch, length, count]."""
    if _has_dense_rows(matrix) or not _has_dense_rows(transposed(matrix)) or matrix.shape[-2] == 1:
        return _by_dots(_with_dense_rows(matrix), _with_dense_rows(vectors))
    return transposed(_by_weighing(matrix, _with_dense_rows(vectors)))


def _by_dots(matrix: Tensor, vectors: Tensor) -> Tensor:
    *batch, length, depth = matrix.shape
    count = vectors.shape[-2]
    part = rounded_up(even_share(depth, _DOT_PART), LANES)
    thin = Thin(length, depth, part, matrix.view.strides[-2], count, vectors.view.strides[-2])
    are_short = count == 1 and depth <= _SHORT_DEPTH and length >= _MANY_ROWS
    body = thin_products.dot_short_rows if are_short else thin_products.dot_rows
    return _in_parts(body, LANES, thin, matrix, vectors, (*batch, length, count))


def _by_weighing(matrix: Tensor, vectors: Tensor) -> Tensor:
    """Each vector is a batch of its own, so this gives [*batch, count, length]."""
    outer, (length, depth) = vectors.shape[:-1], matrix.shape[-2:]
    parts = rounded_up(-(-depth // _SWEEP_PART), _EVEN_PARTS) if depth > _SWEEP_PART else 1
    part = rounded_up(-(-depth // parts), thin_products.SWEEP_ROWS)
    thin = Thin(length, depth, part, matrix.view.strides[-1], 1, 0)
    operands = spread(matrix[..., None, :, :], outer), vectors[..., None, :]
    body, group = thin_products.weigh_rows, thin_products.SWEEP_COLUMNS
    return _in_parts(body, group, thin, *operands, (*outer, length))


def _in_parts(
    body: Kernel, group: int, thin: Thin, matrix: Tensor, vectors: Tensor, shape: Shape
) -> Tensor:
    """Run a thin kernel whose item is a `group` of rows, and add up its parts."""
    batch, parts = matrix.shape[:-2], -(-thin.depth // thin.part)
    axes = coalesced(batch, [matrix.view.strides[:-2], vectors.view.strides[:-2]])
    walk = walk_of([*axes, [1, 0, 0]], [matrix.view.offset, vectors.view.offset])
    results, size = math.prod(batch) * parts, thin.length * thin.vectors
    job = Job(
        body,
        items=results * -(-thin.length // group),
        cost=200 + 2 * min(group, thin.length + LANES) * thin.vectors * thin.part,
        work=matrix.size * thin.vectors,
        settings=(thin, walk),
    )
    operands = [memory_of(_unwidened(matrix)), memory_of(vectors)]
    sums = step(job, operands, Spec(matrix.dtype, (results * size,)))
    if parts > 1:
        sums = sums.reshape((results // parts, parts, size)).sum(1, dtype=matrix.dtype)
    return sums.reshape(shape)
