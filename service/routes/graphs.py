"""The routes under /graphs, and /run."""

import hashlib
import pickle
from functools import partial
from typing import Any

import numpy as np

from ndops import formats, wire
from ndops.errors import StatusError
from ops_core.errors import InvalidCallError, brief
from ops_core.graph import Graph, GraphCall, describe
from service.exchange import Exchange
from service.models import IMPORTERS
from service.outputs import Destinations, read_destinations, reply_with
from service.problems import Reply
from service.routing import Route
from service.schemas import DELETED, STRING, list_of, operation, or_null, record, ref
from service.store import check_name
from service.tensors import read_tensor, read_tensors

_CALL_FIELDS = frozenset({"inputs", "outputs", "grad", "store"})
_MOST_KEPT_GRAPHS = 16
_MOST_KEPT_BYTES = 2**22

# Graphs that came with /run, by digest, so that sending one again finds its plans.
_recent: dict[bytes, Graph] = {}


async def list_graphs(exchange: Exchange) -> Reply:
    """List the stored graphs."""
    shelf = exchange.service.store.graphs
    names = await exchange.offload(
        lambda: sorted(found.metadata["name"] for found in shelf.listing())
    )
    return await exchange.reply({"graphs": [{"name": name} for name in names]})


async def put_graph(exchange: Exchange) -> Reply:
    """Check a graph, or import a model, and store it, replacing any of that name."""
    name = exchange.params["name"]
    check_name(name)
    kind = formats.media_type(exchange.headers.get(b"content-type"))
    if kind in IMPORTERS:
        make_graph = partial(IMPORTERS[kind].graph, await exchange.read_body())
    elif kind in formats.BY_MEDIA_TYPE:
        make_graph = partial(Graph, await exchange.read(partial(_with_constants_read, exchange)))
    else:
        accepted = ", ".join([*formats.BY_MEDIA_TYPE, *IMPORTERS])
        raise StatusError(415, f"The Content-Type is {brief(kind)}, but must be one of {accepted}.")

    def check_and_store() -> dict[str, Any]:
        graph = make_graph()
        descriptor = {"name": name, **describe(graph)}
        with exchange.ticket.waiting():
            exchange.service.store.put_graph(name, graph, descriptor)
        return descriptor

    return await exchange.reply(await exchange.offload(check_and_store))


async def graph_descriptor(exchange: Exchange) -> Reply:
    """Describe a stored graph: its inputs, outputs, constants and nodes."""
    shelf, name = exchange.service.store.graphs, exchange.params["name"]
    return await exchange.reply(await exchange.offload(lambda: shelf.get(name).descriptor()))


async def delete_graph(exchange: Exchange) -> Reply:
    """Delete a stored graph."""
    await exchange.change_store(exchange.service.store.graphs.delete, exchange.params["name"])
    return Reply([], [], 204)


async def call_graph(exchange: Exchange) -> Reply:
    """Run a stored graph, and take gradients through it."""
    exchange.op = "graph"
    request = await exchange.read(partial(_Request, exchange, fields=_CALL_FIELDS))
    return await request.answer(await stored_graph(exchange, exchange.params["name"]))


async def run_graph(exchange: Exchange) -> Reply:
    """Run a graph without storing it."""
    exchange.op = "graph"

    def parse(document: Any) -> tuple[_Request, Any]:
        request = _Request(exchange, document, _CALL_FIELDS | {"graph"})
        if document.get("graph") is None:
            raise InvalidCallError("The body has no graph.", ("graph",))
        return request, _with_constants_read(exchange, document["graph"])

    request, document = await exchange.read(parse)
    return await request.answer(await exchange.offload(partial(_recent_graph, document)))


async def stored_graph(exchange: Exchange, name: str) -> Graph:
    shelf, ticket = exchange.service.store.graphs, exchange.ticket
    stored = await exchange.with_store(lambda: shelf.get(name, may_wait=ticket.is_in_pool))
    return stored.parsed or await exchange.offload(stored.graph)


class _Request:
    def __init__(self, exchange: Exchange, document: Any, fields: frozenset[str]) -> None:
        wire.check_fields(document, fields, "The body")
        inputs, grad = document.get("inputs"), document.get("grad")
        if type(grad) is dict and "output_grad" in grad:
            grad["output_grad"] = read_tensor(
                exchange, grad["output_grad"], ("grad", "output_grad")
            )
        self.exchange, self.outputs, self.grad = exchange, document.get("outputs"), grad
        self.inputs = {} if inputs is None else read_tensors(exchange, inputs, "inputs")
        self.destinations: Destinations | None = read_destinations(document)

    async def answer(self, graph: Graph) -> Reply:
        exchange = self.exchange
        bind = partial(GraphCall, graph, self.inputs, self.outputs, self.grad)
        is_long = exchange.used_pool and len(exchange.body) > formats.SMALL_BYTES
        call = await exchange.offload(bind) if is_long else bind()
        results = await exchange.run(call)
        counts = {"outputs": len(call.wanted), "grads": len(results) - len(call.wanted)}
        return await reply_with(exchange, call.output_names, results, self.destinations, **counts)


def _with_constants_read(exchange: Exchange, document: Any) -> Any:
    if type(document) is dict and type(document.get("constants")) is dict:
        document["constants"] = {
            name: read_tensor(exchange, value, ("constants", str(name)[:80]))
            for name, value in document["constants"].items()
        }
    return document


def _recent_graph(document: Any) -> Graph:
    constants = document.get("constants") if type(document) is dict else None
    arrays = (
        [x for x in constants.values() if type(x) is np.ndarray] if type(constants) is dict else []
    )
    if sum(array.nbytes for array in arrays) > _MOST_KEPT_BYTES:
        return Graph(document)
    try:
        spelling = pickle.dumps(document)
    except TypeError, RecursionError:
        return Graph(document)
    if len(spelling) > 2 * _MOST_KEPT_BYTES:
        return Graph(document)
    digest = hashlib.sha256(spelling).digest()
    graph = _recent.pop(digest, None)
    if graph is None:
        # A copy, so that the kept graph does not hold this request's body.
        graph = Graph(pickle.loads(spelling))
    _recent[digest] = graph
    if len(_recent) > _MOST_KEPT_GRAPHS:
        _recent.pop(next(iter(_recent.copy())), None)
    return graph


_NAMES = list_of(STRING)
_BY_NAME = {"type": "object", "additionalProperties": ref("Tensor")}
_GRADIENT = record({"of": STRING, "wrt": _NAMES}, {"output_grad": {}}, closed=True)
_NODE = ref("Positional") | record(
    {"outputs": list_of(or_null(STRING))},
    {
        "op": ref("OpName"),
        "inputs": {},
        "args": {"type": "object"},
        "grad": _GRADIENT,
        "name": STRING,
    },
)
_FREE_SHAPE = or_null(list_of({"type": ["integer", "string", "null"]}))
_DECLARED = record({"dtype": ref("DType")}, {"shape": _FREE_SHAPE}, closed=True)
_GRAPH = record(
    {"outputs": _NAMES},
    {
        "inputs": {"type": "object", "additionalProperties": _DECLARED},
        "constants": _BY_NAME,
        "nodes": list_of(_NODE),
    },
    closed=True,
)
_VALUES = list_of(record({"name": STRING, "dtype": ref("DType"), "shape": _FREE_SHAPE}))
_DESCRIPTOR = record({"name": STRING, "inputs": _VALUES, "outputs": _VALUES, "constants": _VALUES})
_CALL = {"inputs": _BY_NAME, "outputs": _NAMES, "grad": _GRADIENT, "store": ref("Store")}
_RESULTS = record({"outputs": list_of(ref("Output")), "grads": list_of(ref("Output"))})

ROUTES = (
    Route(
        "GET",
        "/graphs",
        list_graphs,
        operation(record({"graphs": list_of(record({"name": STRING}))})),
    ),
    Route("GET", "/graphs/{name:path}/descriptor", graph_descriptor, operation(_DESCRIPTOR)),
    Route("PUT", "/graphs/{name:path}", put_graph, operation(_DESCRIPTOR, _GRAPH)),
    Route(
        "POST",
        "/graphs/{name:path}",
        call_graph,
        operation(_RESULTS, record({}, _CALL, closed=True)),
    ),
    Route("DELETE", "/graphs/{name:path}", delete_graph, DELETED),
    Route(
        "POST",
        "/run",
        run_graph,
        operation(_RESULTS, record({"graph": _GRAPH}, _CALL, closed=True)),
    ),
)
