"""The routes under /ops."""

from functools import cache, partial
from typing import Any

from ndops import wire
from ops_core import calls, catalogue
from ops_core.declare.descriptor import describe, op_entry
from ops_core.declare.op import Op
from ops_core.dtypes import NAMES
from ops_core.errors import InvalidCallError
from service.exchange import Exchange
from service.outputs import Destinations, read_destinations, reply_with
from service.problems import Reply
from service.routing import Route
from service.schemas import STRING, Json, list_of, operation, or_null, record, ref
from service.tensors import read_tensors

# The inputs, the named arguments and the four lists of positional ones.
_CallParts = tuple[Any, Any, Any, Any, Any, Any]

_CALL_FIELDS = frozenset({"inputs", "args", "iArgs", "tArgs", "bArgs", "dArgs", "store"})
_GRAD_FIELDS = _CALL_FIELDS | {"output_grads"}


async def list_ops(exchange: Exchange) -> Reply:
    """List the ops."""
    return await exchange.reply(await exchange.offload(_listing))


async def descriptor(exchange: Exchange) -> Reply:
    """Describe an op: its inputs, arguments, formula and examples."""
    return await exchange.reply(await exchange.offload(partial(describe, _op(exchange))))


async def call_op(exchange: Exchange) -> Reply:
    """Run an op, under any of its names."""
    op = _op(exchange)

    def bind(document: Any) -> tuple[calls.Call, Destinations | None]:
        parts = _read_call(exchange, document, _CALL_FIELDS)
        return calls.bind(op, *parts), read_destinations(document)

    call, destinations = await exchange.read(bind)
    outputs = await exchange.run(call)
    return await reply_with(
        exchange, call.output_names, outputs, destinations, outputs=len(outputs)
    )


async def shapes(exchange: Exchange) -> Reply:
    """Infer an op's output dtypes and shapes, with or without data."""
    op = _op(exchange)
    parts = await exchange.read(
        partial(_read_call, exchange, fields=_CALL_FIELDS, needs_data=False)
    )
    inferred = await exchange.offload(partial(calls.infer, op, *parts))
    outputs = [
        {"name": name, "dtype": NAMES[dtype], "shape": shape} for name, dtype, shape in inferred
    ]
    return await exchange.reply({"outputs": outputs})


async def grad(exchange: Exchange) -> Reply:
    """Give an op's gradient for each input."""
    op = _op(exchange)

    def bind(document: Any) -> tuple[calls.Call, Destinations | None]:
        parts = _read_call(exchange, document, _GRAD_FIELDS)
        if type(document.get("output_grads")) is not list:
            raise InvalidCallError(
                "output_grads must be a list with one upstream gradient for each output, but it "
                f"is {wire.kind_of(document.get('output_grads'))}.",
                ("output_grads",),
            )
        output_grads = read_tensors(exchange, document["output_grads"], "output_grads")
        return calls.bind(op, *parts, output_grads=output_grads), read_destinations(document)

    call, destinations = await exchange.read(bind)
    grads = await exchange.run(call)
    return await reply_with(exchange, call.output_names, grads, destinations, grads=len(grads))


def _op(exchange: Exchange) -> Op:
    op = catalogue.find(exchange.params["name"])
    exchange.op = op.name
    return op


@cache
def _listing() -> dict[str, Any]:
    return {"ops": [op_entry(op) for op in catalogue.all_ops()]}


def _read_call(
    exchange: Exchange, document: Any, fields: frozenset[str], needs_data: bool = True
) -> _CallParts:
    wire.check_fields(document, fields, "The body")
    get = document.get
    inputs = get("inputs")
    tensors = [] if inputs is None else read_tensors(exchange, inputs, "inputs", needs_data)
    return tensors, get("args"), get("iArgs"), get("tArgs"), get("bArgs"), get("dArgs")


def _described(reply: Json, request: Json | None = None) -> Json:
    name = {"name": "name", "in": "path", "required": True, "schema": ref("OpName")}
    return operation(reply, request) | {"parameters": [name]}


def _call_schema(tensor: Json, **required: Json) -> Json:
    inputs = {
        "anyOf": [list_of(or_null(tensor)), {"type": "object", "additionalProperties": tensor}]
    }
    return ref("Positional") | record(
        required, {"inputs": inputs, "args": {"type": "object"}, "store": ref("Store")}
    )


_ENTRY = record({"name": STRING, "family": STRING, "summary": STRING, "aliases": list_of(STRING)})
_SHAPES = record({"name": STRING, "dtype": ref("DType"), "shape": or_null(ref("Shape"))})
_SHAPES_CALL = _call_schema({"anyOf": [ref("Tensor"), ref("TensorSpec")]})
_GRADS = record({"grads": list_of(or_null(ref("Output")))})
_GRAD_CALL = _call_schema(ref("Tensor"), output_grads=list_of(or_null(ref("Tensor"))))

ROUTES = (
    Route("GET", "/ops", list_ops, operation(record({"ops": list_of(_ENTRY)}))),
    Route("POST", "/ops/{name}", call_op, _described(ref("Outputs"), _call_schema(ref("Tensor")))),
    Route("GET", "/ops/{name}/descriptor", descriptor, _described(_ENTRY)),
    Route(
        "POST",
        "/ops/{name}/shapes",
        shapes,
        _described(record({"outputs": list_of(_SHAPES)}), _SHAPES_CALL),
    ),
    Route("POST", "/ops/{name}/grad", grad, _described(_GRADS, _GRAD_CALL)),
)
