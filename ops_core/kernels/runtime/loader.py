"""From an order to callable machine code, through the cache or the compiler."""

import ctypes
import functools
import itertools
import struct
import threading
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm

from ops_core.control import cancellation, current
from ops_core.kernels.runtime import cache
from ops_core.kernels.runtime.compiler_link import CompilerLink, Order

ENTRY, CALL, CALL_HOLDING_GIL = "ndops_entry", "ndops_call", "ndops_call_holding_gil"
BAD_ARGUMENT, CANCELLED = -100, -101

# status = call(arguments, start, stop)
Call = Callable[[tuple[Any, ...], int, int], int]
_METH_FASTCALL = 0x80
_METHOD_NAME = ctypes.create_string_buffer(b"kernel")
_new_method = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_char_p, ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p
)(("PyCMethod_New", ctypes.pythonapi))

_library_numbers = itertools.count()
_link_lock = threading.Lock()
# For `ndops warm`: each kernel that is asked for is noted by its key, if this is a dict.
noted: dict[str, Order] | None = None
only_notes = False  # then none is compiled, linked or run


class Code:
    """A loaded kernel. It is unloaded when the last reference to it goes."""

    def __init__(self, name: str, image: bytes) -> None:
        self.name = name
        builder = llvm.JITLibraryBuilder().add_current_process().add_object_img(image)
        for symbol in (ENTRY, CALL, CALL_HOLDING_GIL):
            builder.export_symbol(symbol)
        with _link_lock:
            self._library = builder.link(_linker(), f"kernel{next(_library_numbers)}")
        self.address: int = self._library[ENTRY]
        self.call, self.call_holding_gil = self._builtin(CALL), self._builtin(CALL_HOLDING_GIL)

    def _builtin(self, symbol: str) -> Call:
        """A call through ctypes would cost half a microsecond more."""
        name, function = ctypes.addressof(_METHOD_NAME), self._library[symbol]
        definition = struct.pack("PPiP", name, function, _METH_FASTCALL, 0)  # a PyMethodDef
        call: Call = _new_method(definition, (definition, self._library), None, None)
        return call

    def failure(self, status: int) -> Exception:
        if status == CANCELLED:
            return cancellation()
        if status == BAD_ARGUMENT:
            return TypeError(f"{self.name} takes aligned C-order arrays and 64-bit integers.")
        return IndexError(f"{self.name} raised; with NUMBA_BOUNDSCHECK=1, it left an array.")


class _Idle(Code):
    """Stands for a kernel that was only noted."""

    def __init__(self, name: str) -> None:
        self.name, self.address = name, 0
        self.call = self.call_holding_gil = lambda *_: 0


def is_stored(order: Order) -> bool:
    return cache.read(_key(order)) is not None


def load(order: Order, link: CompilerLink) -> Code:
    key = _key(order)
    if noted is not None:
        noted[key] = order
    if only_notes:
        return _Idle(order.name)
    image = cache.read(key)
    if image is None:
        with current.get().waiting(), link.turn:
            current.get().check()
            image = cache.read(key)  # another thread may have made it meanwhile
            if image is None:
                image = link.compile(order)
                cache.write(key, image)
    return Code(order.name, image)


def _key(order: Order) -> str:
    return cache.key_of(order.module, repr(order))


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # Only JITLink promises to put a kernel's constants within reach of its code.
    return llvm.create_lljit_compiler(use_jit_link=True)
