"""The loop behind evenly spaced values."""

from ops_core.dtypes import Array
from ops_core.kernels.kernel import kernel
from ops_core.kernels.lanes.expr import Expr, cast, lane_numbers
from ops_core.kernels.lanes.function import lanewise
from ops_core.kernels.simd import get, splat, store
from ops_core.kernels.target import LANES

BLOCK = 256


@lanewise
def _places(first: Expr, model: Expr) -> Expr:
    return cast(first, model.dtype) + cast(lane_numbers(), model.dtype)


@kernel
def count_up(start: int, stop: int, first: Array, step: Array, out: Array) -> None:
    """`first` and `step` hold one value each, of the dtype that the terms are computed in."""
    firsts, steps = splat(get(first, 0)), splat(get(step, 0))
    places, size = _places(splat(start * BLOCK), steps), len(out)
    for place in range(start * BLOCK, min(stop * BLOCK, size), LANES):
        if place + LANES <= size:
            store(out, place, firsts + places * steps)
        else:
            store(out, place, firsts + places * steps, size - place)
        places += LANES
