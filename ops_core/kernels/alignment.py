"""Keeping a kernel's own vectors within cache lines: one that straddles two costs double."""

from ops_core.dtypes import Array
from ops_core.kernels.simd import address, device, prefetch, stack
from ops_core.kernels.target import LANES

CACHE_LINE = 64
LINE_ELEMENTS = CACHE_LINE // 4  # that one prefetch is taken to be good for


@device
def aligned(scratch: Array) -> int:
    """The first index of `scratch` that starts a cache line."""
    index: int = -address(scratch, 0) % CACHE_LINE // scratch.itemsize
    return index


@device
def align_spills(model: Array) -> None:
    """LLVM aligns the registers that it spills only if an aligned array stays on the stack."""
    prefetch(stack(LANES, model), 0)


@device
def prefetch_vector(array: Array, index: int) -> None:
    prefetch(array, index)
    if array.itemsize * LANES > CACHE_LINE:
        prefetch(array, index + LANES // 2)
