"""The tensors of a request, for every route that takes some."""

from typing import Any

import numpy as np

from ndops import wire
from ops_core.errors import InvalidCallError, Location, brief
from service.exchange import Exchange


def read_tensors(exchange: Exchange, values: Any, field: str, needs_data: bool = True) -> Any:
    """Read the list of tensors, or the map of them by name, that stands in `field`."""
    if type(values) is list:
        return [
            read_tensor(exchange, value, (field, index), needs_data)
            for index, value in enumerate(values)
        ]
    if type(values) is dict and all(type(name) is str for name in values):
        if "dtype" in values and "data" in values:
            raise InvalidCallError(f"{field} is one tensor; put it in a list.", (field,))
        return {
            name: read_tensor(exchange, value, (field, name[:80]), needs_data)
            for name, value in values.items()
        }
    raise InvalidCallError(
        f"{field} must be a list of tensors or a map of them by name, but it is "
        f"{wire.kind_of(values)}.",
        (field,),
    )


def read_tensor(exchange: Exchange, value: Any, loc: Location, needs_data: bool = True) -> Any:
    try:
        tensor = wire.read_tensor(value, needs_data)
    except InvalidCallError as error:
        place = str(loc[0]) + "".join(f"[{brief(step)}]" for step in loc[1:])
        detail = f"In {place}, {error.detail[0].lower()}{error.detail[1:]}"
        raise InvalidCallError(detail, loc) from None
    # Only a view of the body can be misaligned.
    if type(tensor) is np.ndarray and not tensor.flags.aligned and tensor.flags.writeable:
        return wire.align_in_place(tensor, np.frombuffer(exchange.body, np.uint8))
    return tensor
