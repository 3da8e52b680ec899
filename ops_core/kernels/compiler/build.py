"""Compile one order to object code."""

import functools
import importlib
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder, Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import typeof_impl

from ops_core.kernels.compiler import intrinsics, vectors
from ops_core.kernels.compiler.entry import argument_type, entry_module
from ops_core.kernels.runtime.compiler_link import Order
from ops_core.kernels.simd import Device
from ops_core.kernels.target import CPU

vectors.register()
intrinsics.register()


class _BodyLibrary(JITCodeLibrary):  # type: ignore[misc]
    """Stops before machine code: Numba's would spend a register on each constant's address."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperLibrary(_BodyLibrary):
    """A helper is optimised within the body that it is linked into."""

    def _optimize_final_module(self) -> None:
        pass


class _Pipeline(CompilerBase):  # type: ignore[misc]
    """Without two slow passes, for array expressions and inner functions: kernels have none."""

    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        unused = (InlineClosureLikes, NopythonRewrites)
        manager.passes = [each for each in manager.passes if each[0] not in unused]
        manager.finalize()
        return [manager]


def _compiled(function: Any, kinds: tuple[Any, ...], helper: Device | None = None) -> Any:
    # No wrappers and no allocator: the code must run in a process that has not loaded Numba.
    flags, context = Flags(), cpu_target.target_context
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_compile = True
    flags.nrt, flags.error_model = False, "numpy"
    flags.forceinline = bool(helper and helper.inline)
    library = (_HelperLibrary if helper else _BodyLibrary)(context.codegen(), function.__name__)
    return compile_extra(
        cpu_target.typing_context, context, function, kinds, None, flags, {}, library, _Pipeline
    )


@functools.cache
def _helper_type(helper: Device) -> Any:
    compiled_for = functools.cache(lambda kinds: _compiled(helper.function, kinds, helper))

    def definition(*given: Any) -> Any:
        # Otherwise it is compiled again for each constant that an argument starts from.
        compiled = compiled_for(tuple(map(numba.types.unliteral, given)))

        def generate(context: Any, builder: Any, *values: Any) -> Any:
            context.add_linking_libs([compiled.library])
            return context.call_internal(builder, compiled.fndesc, compiled.signature, values)

        return compiled.signature.return_type, generate

    return numba.types.Function(vectors.template(lambda: None, definition))


typeof_impl.register(Device)(lambda helper, _: _helper_type(helper))


@global_compiler_lock  # type: ignore[untyped-decorator]
def build(order: Order) -> bytes:
    """The object code of the body and its entry points."""
    function = getattr(importlib.import_module(order.module), order.name).__wrapped__
    body = function if order.constants is None else function(*order.constants)
    types = (numba.int64, numba.int64, *map(argument_type, order.signature))
    compiled = _compiled(body, types)
    compiled.library.finalize()
    module = compiled.library._final_module
    module.link_in(llvm.parse_assembly(str(entry_module(compiled, order.signature))))
    image: bytes = _machine().emit_object(module)
    return image


@functools.cache
def _machine() -> Any:
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(cpu=CPU, opt=3, reloc="pic", codemodel="small")
