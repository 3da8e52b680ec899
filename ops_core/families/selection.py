"""The best few of each row, and the distinct values."""

import secrets

import numpy as np

from ops_core.dtypes import INT32, INT64, Array, Spec
from ops_core.families.indexing import take_known
from ops_core.kernels import memory, pool
from ops_core.kernels.lanes.expr import Expr
from ops_core.kernels.reduce import selection
from ops_core.kernels.reduce.ordering import integer_rank
from ops_core.trace import Tensor, apply, compute, full
from ops_core.trace.elementwise import copy

# Unknown to callers, so that none can choose values that collide. No result depends on it.
_SALT = secrets.randbits(63) | 1
_FEW = 80
_TASK_SIZE = 2**16
_NUMBERED_TWICE = 2**15


def best_positions(x: Tensor, k: int, largest: bool, by_value: bool) -> Tensor:
    """Of the `k` best in each row of a matrix, in order of value or of position.

    NaN is above all numbers, and the earlier of equals wins.
    """
    rows, length = x.shape
    spec = Spec(INT64, (rows, k))
    sorting_work = spec.size * k.bit_length()

    def by_kernel(values: Array, positions: Array) -> None:
        selection.best_of_rows(rows, 4 * length + 400 * k, values, largest - 1, positions)
        if not by_value:
            positions.sort()

    def by_partition(ranks: Array, positions: Array) -> None:
        block = max(1, _TASK_SIZE // length)
        select = _lowest_packed if ranks.dtype == INT32 and length < 2**31 else _lowest_stable

        def task(number: int) -> None:
            part = slice(number * block, (number + 1) * block)
            positions[part] = select(ranks[part], k)
            if not by_value:
                positions[part].sort()

        pool.split(task, -(-rows // block))

    # Beyond a few, insertions cost about k * k a row, against some passes over it. Those are
    # always slower for 64-bit ranks, which leave no room for the position.
    is_quick = k <= _FEW or k * k <= 4 * length or x.dtype.itemsize == 8
    if is_quick and k <= selection.MOST_KEPT:
        return compute(by_kernel, [x], spec, work=2 * x.size + sorting_work)
    ranks = apply(_rank_smallest_last if largest else integer_rank, x)
    in_hand = min(x.size, pool.thread_count() * max(length, _TASK_SIZE))
    return compute(
        by_partition, [ranks], spec, work=8 * x.size + sorting_work, scratch_bytes=32 * in_hand
    )


def _rank_smallest_last(x: Expr) -> Expr:
    return ~integer_rank(x)


def _lowest_packed(ranks: Array, k: int) -> Array:
    """With the position in the lower half of each key, no two keys are equal."""
    keys = np.left_shift(ranks, 32, dtype=INT64)
    keys |= np.arange(ranks.shape[1])
    if k < ranks.shape[1]:
        keys.partition(k - 1)
    lowest = keys[:, :k]
    lowest.sort()
    return lowest & 0xFFFFFFFF


def _lowest_stable(ranks: Array, k: int) -> Array:
    edge = np.partition(ranks, k - 1)[:, k - 1 : k]
    taken, tied = ranks < edge, ranks == edge
    taken |= tied & (tied.cumsum(1) <= k - taken.sum(1, keepdims=True))
    positions = np.flatnonzero(taken).reshape(-1, k) % ranks.shape[1]
    order = np.take_along_axis(ranks, positions, 1).argsort(kind="stable")
    return np.take_along_axis(positions, order, 1)


def distinct(x: Tensor) -> tuple[Tensor, Tensor]:
    """A vector's distinct values by first appearance, and each element's place among them."""
    size = x.size
    if not size:
        return x, full((0,), 0, INT64)
    slots = 1 << (2 * size - 1).bit_length()

    def run(values: Array, found: Array) -> None:
        table = memory.empty((slots, 2), INT64)
        selection.number_distinct(1, 100 * size, values, _SALT, table, found)

    spec = Spec(INT64, (2 * size + 1,))
    found = compute(run, [x], spec, work=32 * size, scratch_bytes=16 * slots, launches_only=True)
    # A plan that depends on the count alone can be kept, which is worth numbering a few twice.
    (count,) = (copy(found[-1]) if size <= _NUMBERED_TWICE else found[-1]).ints()
    return take_known(x, found[size : size + count], 0), found[:size]
