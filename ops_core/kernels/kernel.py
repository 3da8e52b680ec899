"""`@kernel`: a serial Numba loop over `range(start, stop)` that the pool may cut anywhere.

An item's result must not depend on where the cuts fall; then no result depends on the thread
count. The body gets C-order arrays, ints, floats, bools and (named) tuples of those. It cannot
allocate or raise: it takes `scratch`, and reports through an array.
"""

import functools
from collections.abc import Callable
from typing import Any

from ops_core.dtypes import DType
from ops_core.kernels import memory, pool
from ops_core.kernels.runtime.body import Body
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import Scratch, Signature, signature_of

# Costs are in units of the time to copy one element in the cache, about 0.05 ns.
_WORTH_SHARING = 100_000
_SLICE_COST = 32_768
_SLICES_A_THREAD = 16
_LONGEST_SLICE_COST = 2_000_000


class Kernel(Body):
    def __call__(self, count: int, cost: int, *args: Any) -> None:
        """Run the body over `range(count)`, where one item costs about `cost`."""
        launch(self.code(signature_of(args)), count, cost, args)


Variant = tuple[Kernel, Signature]


def launch(code: Code, count: int, cost: int, args: tuple[Any, ...]) -> None:
    total = count * cost
    if total < _WORTH_SHARING:
        status = code.call_holding_gil(args, 0, count, 0)
    else:
        even_cost = total // (_SLICES_A_THREAD * pool.thread_count())
        slice_cost = min(max(even_cost, _SLICE_COST), _LONGEST_SLICE_COST)
        status = pool.share(code, args, count, max(1, slice_cost // cost))
    if status:
        raise code.failure(status)


def kernel(body: Callable[..., None]) -> Kernel:
    """Declare `body(start, stop, *args)`. It must stand at the top level of its module."""
    return Kernel(body)


def kernel_family(make_body: Callable[..., Callable[..., None]]) -> Callable[..., Kernel]:
    """Declare a function from compile-time constants to a body. It runs in the compiler process.

    The constants are plain data or formulas. Each combination is compiled apart, so keep them few.
    """

    @functools.lru_cache(maxsize=4096)
    def member(*constants: Any) -> Kernel:
        return Kernel(make_body, constants)

    return functools.update_wrapper(member, make_body)


def scratch(size: int, dtype: DType) -> Scratch:
    """An argument that gives each thread at least `size` uninitialised elements of its own."""
    whole_lines = (size + 127) // 64 * 64
    return Scratch(memory.empty((pool.thread_count(), whole_lines), dtype))
