"""Dealing rows out to parts, and merging parts again."""

from ops_core.dtypes import Array
from ops_core.kernels.copying.tiles import copy_run
from ops_core.kernels.gathering import is_below
from ops_core.kernels.kernel import kernel
from ops_core.kernels.simd import Reference, array_among, device, get, put, store
from ops_core.kernels.target import LANES


@device
def _copy_row(source: Array, origin: int, target: Array, at: int, width: int) -> None:
    if width == 1:
        put(target, at, get(source, origin))
    else:
        copy_run(source, origin, target, at, width)


@kernel
def deal_rows(
    start: int,
    stop: int,
    count: int,
    chunk: int,
    width: int,
    takes_back: bool,
    x: Array,
    indices: Array,
    parts: Reference,
    filled: Array,
) -> None:
    """An item is a chunk of the rows. Each part holds, or has room for, those that name it.

    The indices were checked as they were counted; any that has changed since is passed over.
    """
    first = start * chunk
    filled[:] = 0
    for place in range(first):
        number = get(indices, place)
        if is_below(number, count):
            put(filled, number, get(filled, number) + width)
    for place in range(first, min(stop * chunk, len(indices))):
        number = get(indices, place)
        if not is_below(number, count):
            continue
        part, at = array_among(parts, number, x), get(filled, number)
        put(filled, number, at + width)
        if at + width > len(part):
            continue
        if takes_back:
            _copy_row(part, at, x, place * width, width)
        else:
            _copy_row(x, place * width, part, at, width)


@kernel
def stitch_rows(
    start: int,
    stop: int,
    count: int,
    width: int,
    band: int,
    arrays: Reference,
    is_written: Array,
    out: Array,
    fault: Array,
) -> None:
    """`arrays` holds `count` lists of indices, then their rows. An item is a band of `out`."""
    extent = len(is_written)
    low, high = start * band, min(stop * band, extent)
    for part in range(count):
        indices, values = array_among(arrays, part, fault), array_among(arrays, count + part, out)
        for place in range(len(indices)):
            row = get(indices, place)
            if low <= row < high:
                put(is_written, row, True)
                _copy_row(values, place * width, out, row * width, width)
            elif not 0 <= row < extent:
                fault[0] = 1
    for row in range(low, high):
        for column in range(0, 0 if get(is_written, row) else width, LANES):
            store(out, row * width + column, 0, width - column)
