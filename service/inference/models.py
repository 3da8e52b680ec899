"""Stored graphs and ops, as the protocol's models."""

from typing import Any

import msgspec

from ops_core import calls, catalogue
from ops_core.declare.descriptor import describe
from ops_core.declare.op import Op
from ops_core.dtypes import Array
from ops_core.errors import InvalidCallError, UnknownNameError, brief
from ops_core.graph import Graph, GraphCall
from service.exchange import Exchange
from service.inference.messages import DATATYPES, Json, Request
from service.store import StoredGraph

VERSION = "1"

_POSITIONAL = ("iArgs", "tArgs", "bArgs", "dArgs")
_LONGEST_LIST_TEXT = 2**16


async def find(exchange: Exchange) -> StoredGraph | Op:
    """The model in the path. A stored graph wins over an op of its name."""
    name, version = exchange.params["name"], exchange.params.get("version", VERSION)
    shelf, ticket = exchange.service.store.graphs, exchange.ticket
    stored = await exchange.with_store(lambda: shelf.find(name, may_wait=ticket.is_in_pool))
    try:
        model = stored or catalogue.find(name)
    except UnknownNameError as error:
        raise UnknownNameError(
            error.detail.replace("no op ", "no stored graph or op ", 1)
        ) from None
    if version != VERSION:
        raise UnknownNameError(
            f"The model {brief(name)} has no version {brief(version)}; its only one is {VERSION}."
        )
    return model


def metadata(name: str, model: StoredGraph | Op) -> Json:
    if isinstance(model, Op):
        platform, descriptor, described = "ndops_op", describe(model), _op_tensor
    else:
        platform, described = "ndops_graph", _graph_tensor
        descriptor = model.descriptor()
    tensors = {side: list(map(described, descriptor[side])) for side in ("inputs", "outputs")}
    return {"name": name, "versions": [VERSION], "platform": platform, **tensors}


def _graph_tensor(tensor: Json) -> Json:
    extents = [None] if tensor["shape"] is None else tensor["shape"]
    shape = [extent if isinstance(extent, int) else -1 for extent in extents]
    return {"name": tensor["name"], "datatype": DATATYPES[tensor["dtype"]], "shape": shape}


def _op_tensor(tensor: Json) -> Json:
    """The protocol cannot say "any dtype" or "any rank", so this gives a usual one."""
    allowed = tensor["dtypes"]
    dtype = next(name for name in ("float32", "int64", *allowed) if name in allowed)
    name = tensor["name"] + "_0" * tensor["variadic"]
    return {"name": name, "datatype": DATATYPES[dtype], "shape": [-1]}


def bind_graph(graph: Graph, request: Request) -> GraphCall:
    if request.arguments:
        raise InvalidCallError(
            f"The model is a stored graph, which takes no arguments, but parameters has "
            f"{brief(list(request.arguments))}."
        )
    return GraphCall(graph, request.inputs, list(request.outputs) or None)


def bind_op(op: Op, request: Request) -> calls.Call:
    args = {name: _argument(value) for name, value in request.arguments.items()}
    positional = [_as_list(args.pop(name, [])) for name in _POSITIONAL]
    return calls.bind(op, _op_inputs(op, request.inputs), args, *positional)


def _argument(value: Any) -> Any:
    """Parameters are scalars, so a list comes as text: "[1, 2]" or "1, 2"."""
    if type(value) is not str or not 0 < len(value) <= _LONGEST_LIST_TEXT:
        return value
    try:
        items = msgspec.json.decode(f"[{value}]")
    except msgspec.DecodeError, RecursionError:
        return value
    return items[0] if len(items) == 1 else items


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else [value]


def _op_inputs(op: Op, given: dict[str, Array]) -> list[Array] | dict[str, Any]:
    """A variadic input's tensors are numbered from 0, as outputs are."""
    if list(given) == [spec.name for spec in op.inputs]:
        return list(given.values())  # The form whose binding is cached.
    named: dict[str, Any] = dict(given)
    for spec in op.inputs:
        if spec.variadic:
            group = [named.pop(spec.name)] if spec.name in named else []
            while (name := f"{spec.name}_{len(group)}") in named:
                group.append(named.pop(name))
            if group:
                named[spec.name] = group
    return named
