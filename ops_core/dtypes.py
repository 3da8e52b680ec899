"""The dtypes, their names and codes, and the one promotion rule."""

import math
from functools import reduce
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from ops_core.errors import InvalidCallError, brief

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL: DType = np.dtype("bool")
INT8: DType = np.dtype("int8")
INT16: DType = np.dtype("int16")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT8: DType = np.dtype("uint8")
UINT16: DType = np.dtype("uint16")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")

BOOLS = (BOOL,)
SIGNED = (INT8, INT16, INT32, INT64)
UNSIGNED = (UINT8, UINT16, UINT32, UINT64)
INTEGERS = SIGNED + UNSIGNED
HALVES = (FLOAT16, BFLOAT16)
FLOATS = (*HALVES, FLOAT32, FLOAT64)
NUMBERS = INTEGERS + FLOATS
ALL = BOOLS + NUMBERS

# `dtype.name` is computed in Python on every access, which a small call would notice.
NAMES = {dtype: dtype.name for dtype in ALL}
_BY_NAME = {name: dtype for dtype, name in NAMES.items()} | {
    "half": FLOAT16,
    "float": FLOAT32,
    "double": FLOAT64,
    "byte": INT8,
    "short": INT16,
    "int": INT32,
    "long": INT64,
    "ubyte": UINT8,
}
BY_ND4J_CODE = {1: BOOL, 3: FLOAT16, 5: FLOAT32, 6: FLOAT64, 17: BFLOAT16} | dict(
    enumerate(INTEGERS, start=7)
)
_FLOATS = frozenset(FLOATS)


class Spec(NamedTuple):
    """What is known of a tensor without its data."""

    dtype: DType
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def by_name(name: str) -> DType:
    """The dtype under our name or ND4J's, in any letter case."""
    dtype = _BY_NAME.get(name)
    if dtype is None:
        dtype = _BY_NAME.get(name.lower())
    if dtype is None:
        raise InvalidCallError(f"The dtype {brief(name)} is unknown; use one of {listed(ALL)}.")
    return dtype


def native_dtype(item: Array | Spec | DType) -> DType:
    """In this machine's byte order, refusing any dtype that is not ours."""
    dtype = item if isinstance(item, np.dtype) else item.dtype
    native = dtype if dtype.isnative else dtype.newbyteorder("=")
    if native not in NAMES:
        raise InvalidCallError(
            f"The dtype {brief(str(dtype))} is not supported; use one of {listed(ALL)}."
        )
    return native


def listed(dtypes: tuple[DType, ...]) -> str:
    return ", ".join(NAMES[dtype] for dtype in dtypes)


def is_float(dtype: DType) -> bool:
    """Use this, not `dtype.kind`, which is "V" for bfloat16."""
    return dtype in _FLOATS


def widened(dtype: DType) -> DType:
    """The dtype that arithmetic on `dtype` is done in."""
    return FLOAT32 if dtype in HALVES else dtype


def bits_of(dtype: DType) -> DType:
    """The unsigned integer of the same width, for kernels that only move elements."""
    return UNSIGNED[dtype.itemsize.bit_length() - 1]


def promote(*dtypes: DType) -> DType:
    """The dtype of a result on mixed operands, as in PyTorch: float32 with int64 is float32."""
    return reduce(_promote_pair, dtypes)


def _promote_pair(a: DType, b: DType) -> DType:
    if a == b:
        return a
    if is_float(a) != is_float(b):
        return a if is_float(a) else b
    if is_float(a):
        return FLOAT64 if FLOAT64 in (a, b) else FLOAT32
    common = np.promote_types(a, b)
    if is_float(common):
        raise InvalidCallError(
            f"No integer dtype holds both {NAMES[a]} and {NAMES[b]}; cast one of them first."
        )
    return common
