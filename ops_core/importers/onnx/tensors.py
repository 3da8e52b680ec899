"""ONNX's tensors and types."""

from onnx import TensorProto, TypeProto, helper, numpy_helper

from ops_core import dtypes
from ops_core.control import check_shape
from ops_core.dtypes import Array, DType
from ops_core.importers.builder import UnsupportedError

_DTYPES: dict[int, DType] = {helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in dtypes.ALL}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}

# An extent is None where it is not known.
KnownShape = list[int | None] | None


def dtype_of(code: int) -> DType:
    if code not in _DTYPES:
        known = code in TensorProto.DataType.values()
        raise UnsupportedError(f"the dtype {TensorProto.DataType.Name(code) if known else code}")
    return _DTYPES[code]


def array_of(tensor: TensorProto) -> Array:
    # The library would open the file that such a tensor names.
    if tensor.data_location == TensorProto.EXTERNAL or tensor.external_data:
        raise UnsupportedError("a tensor with external data")
    dtype = dtype_of(tensor.data_type)
    check_shape(tuple(tensor.dims))
    try:
        return numpy_helper.to_array(tensor).view(dtype)
    except ValueError, TypeError:
        raise UnsupportedError("a tensor whose data does not fit its shape") from None


def tensor_dtype(kind: TypeProto) -> DType:
    if not kind.HasField("tensor_type"):
        raise UnsupportedError(f"a value of {kind.WhichOneof('value') or 'no type'}")
    return dtype_of(kind.tensor_type.elem_type)


def known_shape(kind: TypeProto) -> KnownShape:
    if not kind.tensor_type.HasField("shape"):
        return None
    return [
        extent.dim_value if extent.HasField("dim_value") and extent.dim_value >= 0 else None
        for extent in kind.tensor_type.shape.dim
    ]


def type_of(dtype: DType, shape: KnownShape) -> TypeProto:
    return helper.make_tensor_type_proto(_CODES[dtype], shape)
