"""Finding the kernels that ops need, by running their calls with kernels that do nothing.

No machine code runs, so the host need not be of the level that `NDOPS_CPU` names.
"""

import contextlib
import functools
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.control import Control, Limits
from ops_core.declare.op import Op
from ops_core.dtypes import DType, is_float
from ops_core.errors import NdopsError
from ops_core.kernels import memory, pool
from ops_core.kernels.runtime import loader
from ops_core.kernels.runtime.compiler_link import Order
from ops_core.machine import available_cpus
from ops_core.samples import DrawnCall
from ops_core.warming.calls import calls_of

# Some outputs, such as a diagonal matrix, grow far faster than their inputs.
_CONTROL = Control(Limits(max_working_bytes=2**27))


def rehearse(ops: Sequence[Op], dtypes: Sequence[DType]) -> Iterator[dict[str, Order]]:
    """One dict an op. Together they hold every kernel needed, by its key in the cache."""
    # Processes of their own, since a kernel that was only noted stays idle for good.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(available_cpus(), context) as processes:
        yield from processes.map(functools.partial(_noted, dtypes), [op.name for op in ops])


def run_calls(op: Op, dtypes: Sequence[DType]) -> None:
    """Forward and backward, leaving out what the op refuses."""
    for call in calls_of(op):
        for dtype in dtypes:
            with contextlib.suppress(NdopsError), np.errstate(all="ignore"):
                _run(op, call.astype(dtype), is_float(dtype) and op.differentiable)


def _run(op: Op, call: DrawnCall, with_gradient: bool) -> None:
    outputs = bind(op, call.inputs, call.args).run(_CONTROL)
    if with_gradient:
        upstream = [np.ones_like(y) if is_float(y.dtype) else None for y in outputs]
        bind(op, call.inputs, call.args, output_grads=upstream).run(_CONTROL)


def _noted(dtypes: Sequence[DType], name: str) -> dict[str, Order]:
    noted: dict[str, Order] = {}
    loader.noted, memory.gives_zeros = noted, True
    pool.set_thread_count(2)  # one thread would not need the helpers' kernel
    pool.prepare()
    run_calls(find(name), dtypes)
    return noted
