"""Matrices that are mostly runs of one source or value, whatever their dtype."""

from ops_core.dtypes import Array
from ops_core.kernels.gathering import is_below
from ops_core.kernels.kernel import kernel
from ops_core.kernels.simd import address, call_native, get, put, splat, store
from ops_core.kernels.target import LANES

BLOCK_BYTES = 32 * 1024


@kernel
def set_diagonals(
    start: int,
    stop: int,
    shape: tuple[int, int],
    keeps: bool,
    x: Array,
    values: Array,
    out: Array,
) -> None:
    """An item is a block of the result. Off the diagonals it holds x if it `keeps` it, else 0."""
    (rows, columns), block = shape, BLOCK_BYTES // out.itemsize
    length = min(rows, columns)
    for first in range(start * block, stop * block, block):
        end = min(first + block, len(out))
        nbytes = (end - first) * out.itemsize
        if not keeps:
            call_native("memset", address(out, first), 0, nbytes)
        else:
            call_native("memcpy", address(out, first), address(x, first), nbytes)
        matrix, within = divmod(first, rows * columns)
        corner, row = first - within, -(-within // (columns + 1))
        while corner < end:
            at = corner + row * (columns + 1)
            while row < length and at < end:
                put(out, at, get(values, matrix * length + row))
                row, at = row + 1, at + columns + 1
            matrix, corner, row = matrix + 1, corner + rows * columns, 0


@kernel
def mark_rows(
    start: int, stop: int, depth: int, block: int, indices: Array, on: Array, off: Array, out: Array
) -> None:
    """An item is a block of rows. Each is `off`, but for `on` at its index, if that is valid."""
    hot, cold = get(on, 0), splat(get(off, 0))
    for first in range(start * block, stop * block, block):
        last = min(first + block, len(indices))
        whole = (last - first) * depth & -LANES
        for at in range(first * depth, first * depth + whole, LANES):
            store(out, at, cold)
        store(out, first * depth + whole, cold, (last - first) * depth - whole)
        for row in range(first, last):
            index = get(indices, row)
            if is_below(index, depth):
                put(out, row * depth + index, hot)


@kernel
def mask_lengths(
    start: int, stop: int, row_bytes: int, itemsize: int, lengths: Array, ramp: Array, out: Array
) -> None:
    """An item is a row, cut from `ramp`: a row of ones and then one of zeros, seen as bytes."""
    extent = row_bytes // itemsize
    for row in range(start, stop):
        zeros = extent - min(max(get(lengths, row), 0), extent)
        call_native(
            "memcpy", address(out, row * row_bytes), address(ramp, zeros * itemsize), row_bytes
        )
