"""The documents that the routes send, and what is read from those that come back."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

from ndops import values
from ndops.formats import Buffer
from ndops.request import Request
from ops_core.dtypes import Spec, by_name
from ops_core.errors import InvalidCallError, brief

Json = dict[str, Any]
Inputs = Sequence[Any] | Mapping[str, Any]
Named = Mapping[str, Any] | None

_FIELDS = ("args", "iArgs", "tArgs", "bArgs", "dArgs", "store")


class Results(NamedTuple):
    """By name. What was stored is a map with `ref`, which can be passed on as an input."""

    outputs: dict[str, Any]
    grads: dict[str, Any]


def path_of(collection: str, name: str) -> str:
    if not isinstance(name, str) or not name:
        raise InvalidCallError(f"A name must be text that is not empty, but it is {brief(name)}.")
    return f"/{collection}/{quote(name, safe='')}"


def op_request[T](
    name: str,
    route: str,
    read: Callable[[Any, Buffer], T],
    inputs: Inputs,
    output_grads: Sequence[Any] | None,
    args: Named = None,
    i_args: Sequence[int] = (),
    t_args: Sequence[float] = (),
    b_args: Sequence[bool] = (),
    d_args: Sequence[Any] = (),
    store: Mapping[str, str] | None = None,
) -> Request[T]:
    call = {"inputs": values.tensors(inputs)}
    if output_grads is not None:
        call["output_grads"] = values.tensors(output_grads, "output_grads")
    for field, value in zip(_FIELDS, (args, i_args, t_args, b_args, d_args, store), strict=True):
        if value is not None and (type(value) is not tuple or value):
            call[field] = values.plain(value)
    return Request("POST", path_of("ops", name) + route, read, call, bool(store))


def graph_document(document: Mapping[str, Any]) -> Json:
    if not isinstance(document, Mapping):
        raise InvalidCallError("A graph must be a map; ndops.graph makes one from expressions.")
    return {
        field: values.tensors(part, field) if field == "constants" and part else values.plain(part)
        for field, part in document.items()
    }


def read_whole(reply: Any, body: Buffer) -> Any:
    return reply


def read_outputs(reply: Json, body: Buffer) -> list[Any]:
    return [values.result(output, body) for output in reply["outputs"]]


def read_grads(reply: Json, body: Buffer) -> list[Any]:
    return [values.result(grad, body) for grad in reply["grads"]]


def read_specs(reply: Json, body: Buffer) -> list[Spec]:
    return [
        Spec(by_name(x["dtype"]), x["shape"] if x["shape"] is None else tuple(x["shape"]))  # type: ignore[arg-type]
        for x in reply["outputs"]
    ]


def read_results(reply: Json, body: Buffer) -> Results:
    outputs, grads = (
        {x["name"]: values.result(x, body) for x in reply.get(field, ()) if x}
        for field in ("outputs", "grads")
    )
    return Results(outputs, grads)
