"""Tensors of other libraries, as arrays."""

from typing import Any

import numpy as np

from ops_core.dtypes import BFLOAT16, Array, native_dtype
from ops_core.errors import InvalidCallError


def as_array(value: Any) -> Array:
    """A NumPy array or scalar, or another library's tensor, in this machine's byte order."""
    if type(value) is not np.ndarray and _has_masked_values(value):  # `np.ma` loads on first use.
        raise InvalidCallError("A masked array would lose its mask; pass its filled() values.")
    if not isinstance(value, np.ndarray | np.generic):
        value = _from_another_library(value)
    return np.asarray(value, native_dtype(value.dtype))


def _has_masked_values(value: Any) -> bool:
    return isinstance(value, np.ma.MaskedArray) and bool(np.ma.is_masked(value))


def _from_another_library(value: Any) -> Array:
    is_torch = hasattr(value, "detach")
    if is_torch:
        value = value.detach()
    try:
        if str(getattr(value, "dtype", "")).endswith("bfloat16"):  # NumPy's DLPack lacks it.
            return np.asarray(value.float() if is_torch else value).astype(BFLOAT16)
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(value)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InvalidCallError(f"A tensor must be dense and on the CPU ({error}).") from None
