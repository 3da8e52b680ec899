"""`@kernel`: a serial Numba loop over `range(start, stop)` that the pool may cut anywhere.

An item's result must not depend on where the cuts fall; then no result depends on the thread
count. The body gets C-order arrays, ints, floats, bools and (named) tuples of those. It cannot
allocate or raise: it takes `scratch`, and reports through an array or a nonzero result.
"""

import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from ops_core.control import current
from ops_core.dtypes import DType
from ops_core.kernels import memory, pool
from ops_core.kernels.runtime.body import Body
from ops_core.kernels.runtime.loader import Code
from ops_core.kernels.runtime.signature import Scratch, Signature, signature_of

# Costs are in units of the time to copy one element in the cache, about 0.05 ns.
WORTH_SHARING = 100_000
_SLICE_COST = 32_768
_SLICES_A_THREAD = 16
_LONGEST_SLICE_COST = 2_000_000


class Kernel(Body):
    def __call__(self, count: int, cost: int, *args: Any) -> None:
        """Run the body over `range(count)`, where one item costs about `cost`."""
        launch(self.code(signature_of(args)), count, cost, args)


class Launch(NamedTuple):
    code: Code
    items: int
    cost: int
    args: tuple[Any, ...]
    forwards: bool


Variant = tuple[Kernel, Signature]
# While a tape is recorded, launches are listed here and not run.
postponed: ContextVar[list[Launch] | None] = ContextVar("postponed", default=None)


def launch(
    code: Code, count: int, cost: int, args: tuple[Any, ...], forwards: bool = False
) -> None:
    """`forwards` is for a kernel whose items fetch the data of those that follow them."""
    if (listed := postponed.get()) is not None:
        listed.append(Launch(code, count, cost, args, forwards))
        return
    if count * cost < WORTH_SHARING:
        status = code.call_holding_gil(args, 0, count)
    else:
        control = current.get()
        team = pool.team_for(control)
        job = sharing_job(code, count, cost, args, forwards, team.board, control.stop_flag)
        status = team.lead.call(job, 0, count)
    if status:
        raise code.failure(status)


def sharing_job(
    code: Code,
    count: int,
    cost: int,
    args: tuple[Any, ...],
    forwards: bool,
    board: object,
    stop_flag: object,
) -> tuple[Any, ...]:
    """The arguments of the kernel that shares a launch among the threads."""
    slice_cost = count * cost // (_SLICES_A_THREAD * pool.thread_count())
    if slice_cost < _SLICE_COST:
        slice_cost = _SLICE_COST
    elif slice_cost > _LONGEST_SLICE_COST:
        slice_cost = _LONGEST_SLICE_COST
    return board, code.address, args, slice_cost // cost or 1, forwards, stop_flag


def kernel(body: Callable[..., int | None]) -> Kernel:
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
