"""TensorFlow's tensors, dtypes and shapes."""

import math

import numpy as np
from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.tensor_shape_pb2 import TensorShapeProto

from ops_core import control, dtypes
from ops_core.dtypes import Array, DType
from ops_core.errors import LimitError
from ops_core.importers.builder import UnsupportedError

# Each dtype, and the field that lists its values. 16-bit floats are listed as their bits.
_KINDS = {
    types_pb2.DT_BOOL: ("bool", "bool_val"),
    types_pb2.DT_INT8: ("int8", "int_val"),
    types_pb2.DT_INT16: ("int16", "int_val"),
    types_pb2.DT_INT32: ("int32", "int_val"),
    types_pb2.DT_INT64: ("int64", "int64_val"),
    types_pb2.DT_UINT8: ("uint8", "int_val"),
    types_pb2.DT_UINT16: ("uint16", "int_val"),
    types_pb2.DT_UINT32: ("uint32", "uint32_val"),
    types_pb2.DT_UINT64: ("uint64", "uint64_val"),
    types_pb2.DT_HALF: ("float16", "half_val"),
    types_pb2.DT_BFLOAT16: ("bfloat16", "half_val"),
    types_pb2.DT_FLOAT: ("float32", "float_val"),
    types_pb2.DT_DOUBLE: ("float64", "double_val"),
}
_LISTED_AS = {"int_val": dtypes.INT32, "half_val": dtypes.INT32}


def dtype_of(code: int) -> DType:
    if code not in _KINDS:
        known = code in types_pb2.DataType.values()
        raise UnsupportedError(f"the dtype {types_pb2.DataType.Name(code) if known else code}")
    return dtypes.by_name(_KINDS[code][0])


def known_shape(shape: TensorShapeProto) -> list[int | None] | None:
    if shape.unknown_rank:
        return None
    return [None if extent.size < 0 else extent.size for extent in shape.dim]


class TensorReader:
    """A few bytes of a model can declare a huge tensor, so all of a model's share one limit."""

    def __init__(self) -> None:
        self._filled_bytes = 0

    def read(self, tensor: TensorProto) -> Array:
        dtype = dtype_of(tensor.dtype)
        shape = tuple(extent.size for extent in tensor.tensor_shape.dim)
        control.check_shape(shape)
        size, content = math.prod(shape), tensor.tensor_content
        field = _KINDS[tensor.dtype][1]
        listed = getattr(tensor, field)
        if len(listed) > size or len(content) not in (0, size * dtype.itemsize):
            raise UnsupportedError("a tensor whose data does not fit its shape")
        if content and dtype == dtypes.BOOL:
            return np.frombuffer(content, np.uint8).astype(bool).reshape(shape)
        if content:
            return np.frombuffer(content, dtype).reshape(shape)
        self._account_for(size * dtype.itemsize)
        array = np.zeros(size, dtype)
        if listed:
            cells = array.view(np.uint16) if field == "half_val" else array
            cells[: len(listed)] = np.fromiter(listed, _LISTED_AS.get(field, dtype))
            cells[len(listed) :] = cells[len(listed) - 1]  # The last value stands for the rest.
        return array.reshape(shape)

    def _account_for(self, nbytes: int) -> None:
        holder = control.current.get()
        self._filled_bytes += nbytes
        if self._filled_bytes > holder.limits.max_output_bytes:
            raise LimitError(
                f"The model's constants expand to at least {self._filled_bytes} bytes, above the "
                f"limit of {holder.limits.max_output_bytes} (NDOPS_MAX_OUTPUT_BYTES)."
            )
        holder.admit(nbytes)
        holder.reserve(nbytes)
