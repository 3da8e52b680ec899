"""The types of a kernel's arguments, which choose its compiled variant."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ops_core.dtypes import Array, Shape

# One entry an argument: `int`, `float`, `bool`, (dtype, rank) for an array, or a tuple's class
# followed by the entries of its items. An array of rank FLAT is seen as 1-D, whatever its shape.
Signature = tuple[Any, ...]
FLAT = -1


class Scratch(NamedTuple):
    """One row a thread. The kernel is given its own row, as a 1-D array."""

    rows: Array


class Opaque:
    """In a signature: a tuple of any length, which the kernel hands on or picks arrays from.

    The kernel is given two addresses: the tuple's, and that of the bases of its placed arrays.
    """


def placed(base: int, offset: int, shape: Shape) -> bytes:
    """Stands for an array that lies `offset` bytes after one of the bases given at the call."""
    return np.array([base, offset, len(shape), *shape], np.int64).tobytes()


def signature_of(args: Sequence[Any]) -> Signature:
    return tuple(
        [
            (arg.dtype, arg.ndim)
            if type(arg) is np.ndarray
            else (type(arg), *signature_of(arg))
            if isinstance(arg, tuple)
            else type(arg)
            for arg in args
        ]
    )
