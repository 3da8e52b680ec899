"""Tensors as they stand in a decoded document."""

import math
from collections.abc import Set
from typing import Any

import numpy as np

from ops_core import dtypes, literals
from ops_core.control import MAX_RANK, check_shape
from ops_core.dtypes import BOOL, NAMES, Array, DType, Shape, Spec
from ops_core.errors import InvalidCallError, brief, nearest

# `name` is allowed so that an output can be sent back as it came.
_TENSOR_FIELDS = frozenset({"dtype", "shape", "data", "order", "name"})
_NUMPY_FIELDS = frozenset({"nd", "type", "kind", "shape", "data"})
_NUMPY_TYPES = {
    dtype.newbyteorder(order).str: dtype.newbyteorder(order)
    for dtype in dtypes.ALL
    for order in ("<", ">")
    if dtype != dtypes.BFLOAT16
}
_BINARY = (bytes, memoryview)
_ONLY_INT = frozenset({int})
_KINDS = {
    dict: "a map",
    list: "a list",
    str: "a string",
    bytes: "binary data",
    memoryview: "binary data",
    bool: "a boolean",
    int: "a number",
    float: "a number",
    type(None): "null",
}


def kind_of(value: object) -> str:
    """Names a value in a message without echoing it."""
    return _KINDS.get(type(value), "a msgpack extension")


def check_fields(value: Any, fields: Set[str], what: str) -> None:
    """Refuse anything but a map whose keys are among `fields`. A null field is absent."""
    if type(value) is not dict:
        raise InvalidCallError(f"{what} must be a map, but it is {kind_of(value)}.")
    if fields >= value.keys():
        return
    present = [key for key, field in value.items() if key not in fields and field is not None]
    if not present:
        return
    unknown = present[0]
    is_text = isinstance(unknown, str)
    hint = nearest(unknown, fields) if is_text else ""
    raise InvalidCallError(
        f"{what} has the unknown field {brief(unknown) if is_text else kind_of(unknown)}"
        f"{hint or '; its fields are ' + ', '.join(sorted(fields))}."
    )


def write_tensor(array: Array, name: str | None = None) -> dict[str, Any]:
    """The map for an array in native byte order. A `Format` turns its `data` into bytes."""
    if name is None:
        return {"dtype": NAMES[array.dtype], "shape": array.shape, "data": array}
    return {"name": name, "dtype": NAMES[array.dtype], "shape": array.shape, "data": array}


def read_tensor(value: Any, needs_data: bool = True) -> Any:
    """A tensor map as an array, which may be a view of the body.

    Null, a bare number and a nested list come back as they are, since their dtype depends on
    their use. Without `needs_data`, a map that has no data gives a `Spec`, or a dtype alone.
    """
    if type(value) is not dict:
        if isinstance(value, _BINARY):
            raise InvalidCallError("Binary data needs a map around it with its dtype and shape.")
        return value
    if not _TENSOR_FIELDS.issuperset(value):
        if b"nd" in value or "nd" in value:
            return _read_numpy_map(value)
        check_fields(value, _TENSOR_FIELDS, "A tensor")
    name, data = value.get("dtype"), value.get("data")
    if type(name) is not str:
        raise InvalidCallError(
            f"A tensor's dtype must be a name such as 'float32', not {kind_of(name)}."
        )
    dtype, shape = dtypes.by_name(name), read_shape(value.get("shape"))
    column_major = "order" in value and _is_column_major(value["order"])
    if isinstance(data, _BINARY):
        return from_binary(data, dtype, shape, column_major)
    if data is not None:
        return _from_list(data, dtype, shape, column_major)
    if needs_data:
        raise InvalidCallError("A tensor has no data, which only /shapes can do without.")
    return dtype if shape is None else Spec(dtype, shape)


def read_shape(extents: Any) -> Shape | None:
    if extents is None:
        return None
    if type(extents) is not list:
        raise InvalidCallError(f"A shape must be a list of integers, not {kind_of(extents)}.")
    if len(extents) <= MAX_RANK and not _ONLY_INT.issuperset(map(type, extents)):
        extents = [_whole_extent(extent) for extent in extents]
    shape = tuple(extents)
    check_shape(shape)
    return shape


def from_binary(
    data: bytes | memoryview, dtype: DType, shape: Shape | None, column_major: bool = False
) -> Array:
    if shape is None:
        raise InvalidCallError("A tensor with binary data needs a shape; [] is a scalar.")
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise InvalidCallError(
            f"A tensor of dtype {dtype.name} and shape {brief(shape)} takes "
            f"{Spec(dtype, shape).nbytes} bytes, but its data has {len(data)}."
        )
    if dtype is BOOL and np.frombuffer(data, np.uint8).max(initial=0) > 1:
        raise InvalidCallError("A bool tensor holds a byte other than 0 and 1.")
    if column_major:
        return np.ndarray(shape, dtype, data, order="F")
    return np.ndarray(shape, dtype, data)


def align_in_place(array: Array, body: Array) -> Array:
    """Slide a tensor that lies misaligned in the msgpack `body` back over its own field name.

    The name and the length before it take at least 7 bytes, so nothing in use is overwritten,
    and the call needs no second copy of the tensor.
    """
    start = array.ctypes.data - body.ctypes.data
    aligned = start - array.ctypes.data % array.itemsize
    body[aligned : aligned + array.nbytes] = body[start : start + array.nbytes]
    return np.ndarray(array.shape, array.dtype, body, aligned, array.strides)


def _whole_extent(extent: object) -> int:
    if type(extent) is int or (type(extent) is float and extent.is_integer()):
        return int(extent)
    shown = brief(extent) if type(extent) is float else kind_of(extent)
    raise InvalidCallError(f"A shape holds {shown}, but extents must be whole numbers.")


def _is_column_major(order: object) -> bool:
    if order not in (None, "c", "C", "f", "F"):
        shown = brief(order) if isinstance(order, str) else kind_of(order)
        raise InvalidCallError(f"A tensor's order is {shown}, but must be 'c' or 'f'.")
    return order in ("f", "F")


def _from_list(data: object, dtype: DType, shape: Shape | None, column_major: bool) -> Array:
    array = literals.to_array(data, dtype, round_integers=True)
    if column_major and array.ndim > 1:
        raise InvalidCallError("With order 'f', data must be binary or a flat list, not nested.")
    if shape is None or shape == array.shape:
        return array
    # Nesting cannot show the extents after a 0.
    fits_nesting = array.ndim <= 1 or (array.size == 0 and array.shape == shape[: array.ndim])
    if not fits_nesting or array.size != math.prod(shape):
        raise InvalidCallError(
            f"A tensor of shape {brief(shape)} takes {math.prod(shape)} values, flat or nested "
            f"in that shape, but its data has shape {brief(array.shape)}."
        )
    return array.reshape(shape, order="F" if column_major else "C")


def _read_numpy_map(value: dict[Any, Any]) -> Array:
    """What `msgpack-numpy` writes. Types come from a fixed table, so nothing is unpickled."""
    fields = {_text(key): field for key, field in value.items()}
    check_fields(fields, _NUMPY_FIELDS, "A msgpack-numpy array")
    code, data = _text(fields.get("type")), fields.get("data")
    is_plain = isinstance(code, str) and code in _NUMPY_TYPES and not fields.get("kind")
    if not is_plain or not isinstance(data, _BINARY):
        raise InvalidCallError(
            "A msgpack-numpy array must have binary data and a plain bool, integer or float "
            f"type, but its type is {brief(code) if isinstance(code, str) else kind_of(code)}."
        )
    dtype = BOOL if code == BOOL.str else _NUMPY_TYPES[code]
    return from_binary(data, dtype, read_shape(fields.get("shape")) if fields["nd"] else ())


def _text(value: Any) -> Any:
    return bytes(value[:64]).decode("latin-1") if isinstance(value, _BINARY) else value
