"""Finding the kernels that ops need, by running their calls.

A dry run, in which kernels do nothing, works for a processor level that the host cannot run. It
misses the few kernels that come after a look at computed values.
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


def rehearse(
    ops: Sequence[Op], dtypes: Sequence[DType], is_dry: bool
) -> Iterator[dict[str, Order]]:
    """One dict an op. Together they hold every kernel needed, by its key in the cache."""
    # Fresh processes, since a kernel is noted only at its first use, and an idle one stays idle.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(available_cpus(), context) as processes:
        yield from processes.map(functools.partial(_noted, dtypes, is_dry), [op.name for op in ops])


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


def note_kernels(is_dry: bool) -> dict[str, Order]:
    """From now on, this process notes each new kernel in the dict that is given back."""
    noted: dict[str, Order] = {}
    loader.noted = noted
    loader.only_notes = memory.gives_zeros = is_dry
    pool.set_thread_count(2)  # one thread would not need the helpers' kernel
    pool.prepare()
    return noted


def _noted(dtypes: Sequence[DType], is_dry: bool, name: str) -> dict[str, Order]:
    noted = note_kernels(is_dry)
    run_calls(find(name), dtypes)
    return noted
