"""A private copy of OpenBLAS, with one thread, called on many matrices from our own pool."""

import ctypes
import functools
import importlib.util
import os
import threading
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ops_core.dtypes import FLOAT32, INT32, UINT8, Array, DType
from ops_core.kernels.kernel import kernel, scratch
from ops_core.kernels.simd import address, call_native, stack

# The codes of CBLAS.
BY_ROWS, BY_COLUMNS, PLAIN, TRANSPOSED, UPPER, LOWER = 101, 102, 111, 112, 121, 122
NON_UNIT, UNIT, LEFT, RIGHT = 131, 132, 141, 142

_MOST_ARGUMENTS = 17
_THREADS_VARIABLE = "OPENBLAS_NUM_THREADS"
_CALL_COST = 2000
_loading = threading.Lock()


class Workspace(NamedTuple):
    """An argument that is this many uninitialised elements of at most 8 bytes."""

    size: int


# An array holds one item for each call along its first axis, or a single one for all of them.
Argument = int | float | str | Array | Workspace


@functools.cache
def _library() -> ctypes.CDLL:
    # Importing the package would export its symbols, which SciPy's own copy would then bind to.
    package = importlib.util.find_spec("scipy_openblas32")
    assert package
    assert package.origin
    path = next(Path(package.origin).parent.glob("lib/libscipy_openblas*"))
    with _loading:
        # It starts its threads as it loads, and has no other way to be told not to.
        os.putenv(_THREADS_VARIABLE, "1")
        try:
            return ctypes.CDLL(str(path))
        finally:
            if _THREADS_VARIABLE in os.environ:
                os.putenv(_THREADS_VARIABLE, os.environ[_THREADS_VARIABLE])
            else:
                os.unsetenv(_THREADS_VARIABLE)


@functools.cache
def routine(name: str, dtype: DType) -> int:
    """The address of a routine of LAPACK or, after "cblas_", of BLAS, named without precision."""
    letter, own = "s" if dtype == FLOAT32 else "d", name.removeprefix("cblas_")
    function = getattr(
        _library(), f"scipy_{letter}{name}_" if own == name else f"scipy_cblas_{letter}{own}"
    )
    return int(ctypes.cast(function, ctypes.c_void_p).value or 0)


@kernel
def _call_each(start: int, stop: int, function: int, table: Array, workspace: Array) -> None:
    """Row k of `table` is argument k: its first address, its step, and 1 if it is workspace."""
    at = stack(_MOST_ARGUMENTS, table)
    for item in range(start, stop):
        for k in range(_MOST_ARGUMENTS):
            at[k] = table[k, 0] + item * table[k, 1] + table[k, 2] * address(workspace, 0)
        # A C function ignores the arguments that it has no use for.
        call_native(
            function, at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8],
            at[9], at[10], at[11], at[12], at[13], at[14], at[15], at[16],
        )  # fmt: skip


def call_each(name: str, dtype: DType, count: int, work: int, *arguments: Argument) -> None:
    """Call a Fortran routine, named without its precision, `count` times, each of `work`.

    LAPACK sees a C-order matrix as its transpose.
    """
    scalars = np.empty(len(arguments), np.int64)
    integers, floats, first_scalar = scalars.view(INT32), scalars.view(dtype), scalars.ctypes.data
    table: list[tuple[int, int, int]] = []
    workspace_bytes = 0
    for place, argument in enumerate(arguments):
        if isinstance(argument, Workspace):
            table.append((workspace_bytes, 0, 1))
            workspace_bytes += 8 * argument.size
        elif isinstance(argument, np.ndarray):
            table.append((argument.ctypes.data, argument.strides[0] * (len(argument) > 1), 0))
        else:
            if isinstance(argument, float):
                floats[place * 8 // dtype.itemsize] = argument
            else:
                integers[place * 2] = ord(argument) if isinstance(argument, str) else argument
            table.append((first_scalar + 8 * place, 0, 0))
    # Fortran takes the length of each string after the arguments proper.
    table += [(1, 0, 0)] * (_MOST_ARGUMENTS - len(table))
    function, cost = routine(name, dtype), _CALL_COST + work
    _call_each(count, cost, function, np.array(table), scratch(workspace_bytes, UINT8))
