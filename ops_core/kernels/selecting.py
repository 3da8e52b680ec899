"""Loops that find where a mask is true."""

from ops_core.control import MAX_RANK
from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.simd import get, put, stack

BLOCK = 2048


@kernel
def count_true(start: int, stop: int, mask: Array, counts: Array) -> None:
    for block in range(start, stop):
        count = 0
        for place in range(block * BLOCK, min((block + 1) * BLOCK, len(mask))):
            count += get(mask, place)
        put(counts, block, count)


@kernel
def list_true(start: int, stop: int, mask: Array, ends: Array, shape: Array, out: Array) -> None:
    """`ends` counts the true elements up to the end of each block. `out` has a row for each."""
    found, coordinates = stack(BLOCK, out), stack(MAX_RANK, out)
    last = len(shape) - 1
    width = get(shape, last)
    for block in range(start, stop):
        count = 0
        for place in range(block * BLOCK, min((block + 1) * BLOCK, len(mask))):
            put(found, count, place)  # kept or not, so that no branch depends on the mask
            count += get(mask, place)
        at, row_start = (get(ends, block) - count) * (last + 1), -width
        for number in range(count):
            place = get(found, number)
            if place >= row_start + width:
                row = place // width
                row_start = row * width
                for axis in range(last - 1, -1, -1):
                    put(coordinates, axis, row % get(shape, axis))
                    row //= get(shape, axis)
            for axis in range(last):
                put(out, at + axis, get(coordinates, axis))
            put(out, at + last, place - row_start)
            at += last + 1
