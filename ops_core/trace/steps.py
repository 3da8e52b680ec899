"""What a plan is made of: steps that read and fill numbered slots."""

from collections.abc import Callable
from typing import NamedTuple

from ops_core.dtypes import Array, DType, Shape

# Takes the arrays of the operands' buffers, and those of the results.
Runner = Callable[[tuple[Array, ...], tuple[Array, ...]], object]


class Allocation(NamedTuple):
    slot: int
    shape: Shape
    dtype: DType
    reused: int | None  # the slot of a spent operand whose memory it takes
    donors: tuple[int, ...]  # inputs whose memory it takes if the caller has given them up


class Step(NamedTuple):
    run: Runner
    operands: tuple[int, ...]
    allocations: tuple[Allocation, ...]
    released: tuple[int, ...]
    launches_only: bool = False  # as in `compute`


class Outlet(NamedTuple):
    slot: int
    shape: Shape
    dtype: DType
    overwritable: frozenset[int]  # inputs whose own memory may be given as this output
