"""From an order to callable machine code, through the cache or the compiler."""

import ctypes
import functools
import itertools
import threading
from typing import Any

import llvmlite.binding as llvm

from ops_core.control import current
from ops_core.kernels.runtime import cache
from ops_core.kernels.runtime.compiler_link import CompilerLink, Order

ENTRY = "ndops_entry"
# status = entry(arguments tuple, start, stop, worker). Only a tape passes the bases after those.
_PROTOTYPE = (ctypes.c_int32, ctypes.py_object, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
BAD_ARGUMENT = -100

_library_numbers = itertools.count()
_link_lock = threading.Lock()
# For `ndops warm`: each kernel that is asked for is noted by its key, if this is a dict.
noted: dict[str, Order] | None = None
only_notes = False  # then none is compiled, linked or run


class Code:
    """A loaded kernel. It is unloaded when the last reference to it goes."""

    def __init__(self, name: str, objects: list[bytes]) -> None:
        self.name = name
        builder = llvm.JITLibraryBuilder().add_current_process().export_symbol(ENTRY)
        for image in objects:
            builder.add_object_img(image)
        with _link_lock:
            self._library = builder.link(_linker(), f"kernel{next(_library_numbers)}")
        self.address: int = self._library[ENTRY]
        self.call_holding_gil = ctypes.PYFUNCTYPE(*_PROTOTYPE)(self.address)
        self.call = ctypes.CFUNCTYPE(*_PROTOTYPE)(self.address)

    def failure(self, status: int) -> Exception:
        if status == BAD_ARGUMENT:
            return TypeError(f"{self.name} takes aligned C-order arrays and 64-bit integers.")
        return IndexError(f"{self.name} raised; with NUMBA_BOUNDSCHECK=1, it left an array.")


class _Idle(Code):
    """Stands for a kernel that was only noted."""

    def __init__(self, name: str) -> None:
        self.name, self.address = name, 0
        self.call = self.call_holding_gil = ctypes.PYFUNCTYPE(*_PROTOTYPE)(lambda *_: 0)


def is_stored(order: Order) -> bool:
    return cache.read(_key(order)) is not None


def load(order: Order, link: CompilerLink) -> Code:
    key = _key(order)
    if noted is not None:
        noted[key] = order
    if only_notes:
        return _Idle(order.name)
    objects = cache.read(key)
    if objects is None:
        with current.get().waiting(), link.turn:
            current.get().check()
            objects = cache.read(key)  # another thread may have made it meanwhile
            if objects is None:
                objects = link.compile(order)
                cache.write(key, objects)
    return Code(order.name, objects)


def _key(order: Order) -> str:
    return cache.key_of(order.module, repr(order))


@functools.cache
def _linker() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()
