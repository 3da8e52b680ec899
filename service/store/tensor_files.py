"""The safetensors format. Its own library copies what it reads, and we map it instead."""

import mmap
import os
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import numpy as np

from ndops.formats import bytes_of
from ops_core import dtypes
from ops_core.dtypes import Array, Spec
from ops_core.errors import InvalidCallError, brief

_CODES = dict(
    zip(
        dtypes.ALL,
        ("BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64"),
        strict=True,
    )
)
_DTYPES = {code: dtype for dtype, code in _CODES.items()}
_LENGTH_BYTES = 8
_ALIGNMENT = 64


class Contents(NamedTuple):
    arrays: Mapping[str, Array]
    metadata: Mapping[str, str]


def encoded(contents: Contents) -> list[bytes | memoryview]:
    """The file in parts. The widest dtypes go first, since the format has no padding."""
    header: dict[str, object] = {"__metadata__": contents.metadata}
    arrays = sorted(contents.arrays.items(), key=lambda item: -item[1].itemsize)
    end = 0
    for key, array in arrays:
        start, end = end, end + array.nbytes
        header[key] = {
            "dtype": _CODES[array.dtype],
            "shape": array.shape,
            "data_offsets": (start, end),
        }
    text = msgspec.json.encode(header)
    text += b" " * (-(_LENGTH_BYTES + len(text)) % _ALIGNMENT)
    return [len(text).to_bytes(_LENGTH_BYTES, "little") + text, *(bytes_of(a) for _, a in arrays)]


def decoded(data: bytes | mmap.mmap) -> Contents:
    """Read-only views of `data`. Raises ValueError if it is not such a file."""
    start = _LENGTH_BYTES + int.from_bytes(data[:_LENGTH_BYTES], "little")
    if start > len(data):
        raise ValueError("the header is cut short")
    try:
        header = msgspec.json.decode(data[_LENGTH_BYTES:start])
        metadata = msgspec.convert(header.pop("__metadata__", {}), dict[str, str])
        arrays: dict[str, Array] = {}
        for key, entry in header.items():
            if entry["dtype"] not in _DTYPES:
                raise InvalidCallError(
                    f"The dtype {brief(entry['dtype'])} is not supported; use one of "
                    f"{', '.join(_DTYPES)}."
                )
            spec = Spec(_DTYPES[entry["dtype"]], tuple(entry["shape"]))
            arrays[key] = np.ndarray(spec.shape, spec.dtype, data, start + entry["data_offsets"][0])
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError("the header does not fit the data") from error
    return Contents(arrays, metadata)


def mapped(descriptor: int) -> mmap.mmap:
    return mmap.mmap(descriptor, os.fstat(descriptor).st_size, access=mmap.ACCESS_READ)
