"""The tensors of a request, for every route that takes some."""

from typing import Any

import numpy as np

from ndops import wire
from ndops.formats import SMALL_BYTES, bytes_of
from ops_core.declare.op import MAX_INPUTS
from ops_core.dtypes import NAMES, Array, by_name
from ops_core.errors import InvalidCallError, LimitError, Location, brief
from ops_core.wording import located
from service.exchange import Exchange
from service.store import SMALLEST_MAPPED_TENSOR, check_name

# The others are allowed so that a stored output can be sent back as it came.
_REFERENCE_FIELDS = frozenset({"ref", "name", "dtype", "shape"})


def read_tensors(exchange: Exchange, values: Any, field: str, needs_data: bool = True) -> Any:
    """Read the list of tensors, or the map of them by name, that stands in `field`."""
    limit = exchange.service.settings.max_inputs
    if type(values) in (list, dict) and len(values) > limit:
        raise LimitError(
            f"{field} has {len(values)} tensors, above the limit of {limit} (NDOPS_MAX_INPUTS); "
            "one tensor's values go in a list of their own.",
            (field,),
        )
    if type(values) is list:
        return [
            read_tensor(exchange, value, (field, index), needs_data)
            for index, value in enumerate(values)
        ]
    if type(values) is dict and all(type(name) is str for name in values):
        if type(values.get("dtype")) is str or type(values.get("ref")) is str:
            raise InvalidCallError(f"{field} is one tensor; put it in a list.", (field,))
        return {
            name: _read_named(exchange, value, (field, name[:80]), needs_data)
            for name, value in values.items()
        }
    raise InvalidCallError(
        f"{field} must be a list of tensors or a map of them by name, but it is "
        f"{wire.kind_of(values)}.",
        (field,),
    )


def _read_named(exchange: Exchange, value: Any, loc: Location, needs_data: bool) -> Any:
    """The name of a variadic input holds a list of tensors."""
    if type(value) is list and len(value) <= MAX_INPUTS and dict in map(type, value):
        return [read_tensor(exchange, x, (*loc, k), needs_data) for k, x in enumerate(value)]
    return read_tensor(exchange, value, loc, needs_data)


def read_tensor(exchange: Exchange, value: Any, loc: Location, needs_data: bool = True) -> Any:
    try:
        if type(value) is dict and value.get("ref") is not None:
            return _stored(exchange, value)
        tensor = wire.read_tensor(value, needs_data)
    except InvalidCallError as error:
        raise located(loc, error) from None
    if type(tensor) is not np.ndarray or len(exchange.body) <= SMALL_BYTES:
        return tensor
    if not (tensor.flags.c_contiguous and tensor.dtype.isnative):
        exchange.ticket.reserve(tensor.nbytes)  # For the copy that the core will make.
    elif not tensor.flags.aligned and tensor.flags.writeable:  # Only a view of the body can be.
        tensor = wire.align_in_place(tensor, np.frombuffer(exchange.body, np.uint8))
        # The document may be read again, and its data has moved.
        value.update(dict.fromkeys(value.keys() & {"data", b"data"}, bytes_of(tensor)))
    return tensor


def _stored(exchange: Exchange, reference: dict[str, Any]) -> Array:
    wire.check_fields(reference, _REFERENCE_FIELDS, "A reference")
    name, dtype = reference["ref"], reference.get("dtype")
    check_name(name)
    array = exchange.stored.get(name)
    if array is None:
        shelf = exchange.service.store.tensors
        array = exchange.stored[name] = shelf.get(name, may_wait=exchange.ticket.is_in_pool)
        exchange.stored_bytes += array.nbytes
        if array.nbytes < SMALLEST_MAPPED_TENSOR:
            exchange.ticket.reserve(array.nbytes)
    has_dtype = dtype is None or (type(dtype) is str and by_name(dtype) == array.dtype)
    if not has_dtype or wire.read_shape(reference.get("shape")) not in (None, array.shape):
        raise InvalidCallError(
            f"The tensor {brief(name)} is {NAMES[array.dtype]} of shape {brief(array.shape)}, not "
            "as the reference says."
        )
    return array
