"""The routes under /tensors."""

from functools import partial
from typing import Any

from ndops import wire
from ops_core.declare.binding import typed
from ops_core.dtypes import FLOAT64, NAMES, Array
from ops_core.errors import InvalidCallError
from service.exchange import Exchange
from service.outputs import reference
from service.problems import Reply
from service.routing import Route
from service.schemas import DELETED, STRING, list_of, operation, record, ref
from service.store import check_name
from service.tensors import read_tensor


async def list_tensors(exchange: Exchange) -> Reply:
    """List the stored tensors."""

    def listing() -> list[dict[str, Any]]:
        return [
            {"name": metadata["name"], "dtype": NAMES[array.dtype], "shape": array.shape}
            for arrays, metadata in exchange.service.store.tensors.listing()
            for array in arrays.values()
        ]

    tensors = await exchange.offload(listing)
    return await exchange.reply({"tensors": sorted(tensors, key=lambda entry: entry["name"])})


async def put_tensor(exchange: Exchange) -> Reply:
    """Store a tensor, replacing any of that name."""
    name = exchange.params["name"]
    check_name(name)

    def parse(document: Any) -> Array:
        if document is None:
            raise InvalidCallError("The body must be a tensor, but it is null.")
        array: Array = typed(read_tensor(exchange, document, ("body",)), FLOAT64, ("body",))
        return array

    array = await exchange.read(parse)
    await exchange.change_store(exchange.service.store.put_tensors, {name: array})
    return await exchange.reply(reference(array, name) | {"name": name})


async def get_tensor(exchange: Exchange) -> Reply:
    """Read a stored tensor."""
    name = exchange.params["name"]
    array = await exchange.offload(partial(exchange.service.store.tensors.get, name))
    return await exchange.reply(wire.write_tensor(array, name), [array])


async def delete_tensor(exchange: Exchange) -> Reply:
    """Delete a stored tensor."""
    await exchange.change_store(exchange.service.store.tensors.delete, exchange.params["name"])
    return Reply([], [], 204)


_ENTRY = record({"name": STRING, "dtype": ref("DType"), "shape": ref("Shape")})

ROUTES = (
    Route("GET", "/tensors", list_tensors, operation(record({"tensors": list_of(_ENTRY)}))),
    Route("PUT", "/tensors/{name:path}", put_tensor, operation(ref("Output"), ref("Tensor"))),
    Route("GET", "/tensors/{name:path}", get_tensor, operation(ref("Output"))),
    Route("DELETE", "/tensors/{name:path}", delete_tensor, DELETED),
)
