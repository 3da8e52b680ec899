"""A call's results on their way out: into the reply, or into the store."""

from collections.abc import Sequence
from typing import Any

from ndops import wire
from ndops.errors import StatusError
from ops_core.dtypes import NAMES, Array, native_dtype
from ops_core.errors import InvalidCallError, brief, nearest
from service.exchange import Exchange
from service.problems import Reply
from service.store import check_name

# From an output's name to the name that it is stored under.
Destinations = dict[str, str]


def read_destinations(document: dict[str, Any]) -> Destinations | None:
    destinations = document.get("store")
    if destinations is None:
        return None
    if type(destinations) is not dict or not all(type(name) is str for name in destinations):
        raise InvalidCallError("store must map output names to tensor names.", ("store",))
    destinations = {output: name for output, name in destinations.items() if name is not None}
    for name in destinations.values():
        check_name(name)
    if len(set(destinations.values())) < len(destinations):
        raise InvalidCallError("store sends two outputs to one tensor name.", ("store",))
    return destinations


def reference(array: Array, name: str) -> dict[str, Any]:
    return {"ref": name, "dtype": NAMES[native_dtype(array)], "shape": array.shape}


async def reply_with(
    exchange: Exchange,
    names: Sequence[str],
    arrays: Sequence[Array | None],
    destinations: Destinations | None,
    **counts: int,
) -> Reply:
    """`counts` shares the results out among the reply's fields, in order."""
    tensors = [
        None if array is None else wire.write_tensor(array, names[place])
        for place, array in enumerate(arrays)
    ]
    if destinations:
        if b"x-repeated" in exchange.headers:
            detail = (
                "A replica failed during this call, which may or may not have stored its outputs."
            )
            raise StatusError(502, detail)
        results = {names[k]: (k, x) for k, x in reversed(list(enumerate(arrays))) if x is not None}
        stored, arrays = {}, list(arrays)
        for output, name in destinations.items():
            if output not in results:
                offer = nearest(output, results) or f"; it has {brief(list(results))}"
                raise InvalidCallError(
                    f"The call has no output {brief(output)}{offer}.", ("store",)
                )
            place, stored[name] = results[output]
            tensors[place], arrays[place] = {"name": output, **reference(stored[name], name)}, None
        await exchange.change_store(exchange.service.store.put_tensors, stored)
    document, start = {}, 0
    for field, count in counts.items():
        document[field], start = tensors[start : start + count], start + count
    return await exchange.reply(document, arrays)
