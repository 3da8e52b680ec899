"""A caller's values on their way into a document, and tensors on their way out of one."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ndops import wire
from ndops.formats import Buffer
from ops_core.dtypes import NAMES, Array, Spec
from ops_core.errors import InvalidCallError
from ops_core.foreign import as_array

_SCALARS = frozenset({int, float, bool, str, bytes, type(None)})
LIST_OF_TENSORS = (
    "An input is a list of tensors; give each as an input of its own, or stack them into one."
)


def is_tensor(value: object) -> bool:
    return hasattr(value, "__dlpack__") or hasattr(value, "__array__")


def is_list_of_tensors(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and bool(getattr(value[0], "ndim", 0))


def stacked(tensors: Sequence[Any]) -> Array:
    try:
        return np.stack([as_array(row) if is_tensor(row) else row for row in tensors])
    except ValueError as error:
        raise InvalidCallError(f"A list of arrays does not make one tensor ({error}).") from None


def tensor(value: Any) -> Any:
    """Numbers, lists and maps such as `{"ref": name}` go as they are."""
    if type(value) is np.ndarray and value.dtype in NAMES:
        return wire.write_tensor(value)
    if isinstance(value, np.dtype | type):
        return {"dtype": plain(value)}
    if isinstance(value, Spec):
        return plain(value._asdict())
    if is_tensor(value):
        return wire.write_tensor(as_array(value))
    if is_list_of_tensors(value):
        raise InvalidCallError(LIST_OF_TENSORS)
    return plain(value)


def tensors(values: Any, what: str = "inputs") -> Any:
    if type(values) is list or (isinstance(values, Sequence) and not isinstance(values, str)):
        return [tensor(value) for value in values]
    if isinstance(values, Mapping):
        return {  # A variadic input that is given by name takes a list.
            name: tensors(value) if is_list_of_tensors(value) else tensor(value)
            for name, value in values.items()
        }
    raise InvalidCallError(f"The {what} must be a list or a map of tensors, even for one tensor.")


def plain(value: Any) -> Any:
    """`value` with NumPy's scalars, arrays and dtypes replaced by Python's own values."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, np.dtype | type):
        return np.dtype(value).name
    if hasattr(value, "tolist"):
        return value.tolist()
    raise InvalidCallError(
        f"A value of type {type(value).__name__} cannot be sent; use arrays, numbers, text, lists "
        "and maps."
    )


def result(value: Any, body: Buffer) -> Any:
    """A reply's tensor as an aligned, writable array. Null and references stay as they are."""
    if value is None or "ref" in value:
        return value
    array = wire.read_tensor(value)
    flags = array.flags
    if not flags.writeable:
        return array.copy()
    return array if flags.aligned else wire.align_in_place(array, np.frombuffer(body, np.uint8))
