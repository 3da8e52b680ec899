"""The loop that inverts a permutation."""

from ops_core.dtypes import Array
from ops_core.kernels.gathering import int_at, is_below
from ops_core.kernels.kernel import kernel
from ops_core.kernels.simd import get, put


@kernel
def invert(start: int, stop: int, x: Array, out: Array, fault: Array) -> None:
    """As one item, since threads would write to the same lines. A repeat leaves a place unset."""
    for place in range(len(x)):
        put(out, place, -1)
    for place in range(len(x)):
        index = int_at(x, place)
        if not is_below(index, len(x)):
            fault[0] = 1
            return
        put(out, index, place)
    signs = 0
    for place in range(len(x)):
        signs |= get(out, place)
    fault[0] = signs < 0
