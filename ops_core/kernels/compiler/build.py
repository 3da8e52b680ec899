"""Compile one order to object code."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.extending import typeof_impl

from ops_core.kernels.compiler import intrinsics, vectors
from ops_core.kernels.compiler.entry import argument_type, entry_module
from ops_core.kernels.runtime.compiler_link import Order
from ops_core.kernels.simd import Device
from ops_core.kernels.target import CPU

vectors.register()
intrinsics.register()


def _jit(function: Callable[..., Any], **options: bool) -> Any:
    # No wrappers and no allocator: the code must run in a process that has not loaded Numba.
    return numba.njit(
        function,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
        error_model="numpy",
        **options,
    )


@functools.cache
def _dispatcher(helper: Device) -> Any:
    return _jit(helper.function, forceinline=helper.inline)


typeof_impl.register(Device)(lambda helper, _: numba.types.Dispatcher(_dispatcher(helper)))


def build(order: Order) -> list[bytes]:
    """The body's object code, and that of its entry point."""
    function = getattr(importlib.import_module(order.module), order.name).__wrapped__
    body = _jit(function if order.constants is None else function(*order.constants))
    types = (numba.int64, numba.int64, *map(argument_type, order.signature))
    body.compile(types)
    compiled = body.overloads[types]
    _, _, (body_object, _) = compiled.library.serialize_using_object_code()
    entry = llvm.parse_assembly(str(entry_module(compiled, order.signature)))
    return [body_object, _machine().emit_object(entry)]


@functools.cache
def _machine() -> Any:
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(cpu=CPU, opt=1, codemodel="jitdefault", jit=True)
