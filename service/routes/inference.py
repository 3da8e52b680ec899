"""The routes under /v2: the Open Inference Protocol, with its binary tensor extension."""

from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from ndops import __version__
from ndops.formats import JSON
from ops_core.declare.op import Op
from ops_core.errors import NdopsError
from ops_core.trace.invocation import Invocation
from service import problems
from service.exchange import Exchange
from service.inference import framing, models
from service.inference.messages import DATATYPES, Request
from service.problems import Reply
from service.routes.operations import check_ready
from service.routing import Route
from service.schemas import STRING, Json, list_of, record, ref


async def server_metadata(exchange: Exchange) -> Reply:
    """Describe the server, in the Open Inference Protocol."""
    server = {"name": "ndops", "version": __version__, "extensions": ["binary_tensor_data"]}
    return await exchange.reply(server, form=JSON)


async def server_live(exchange: Exchange) -> Reply:
    """Whether the server is alive."""
    return await exchange.reply({"live": True}, form=JSON)


async def server_ready(exchange: Exchange) -> Reply:
    """Whether the server can take work now."""
    check_ready(exchange)
    # The specification names the first field, and KServe's client reads the second.
    return await exchange.reply({"live": True, "ready": True}, form=JSON)


async def model_ready(exchange: Exchange) -> Reply:
    """Whether a stored graph or an op can be run now."""
    await models.find(exchange)
    check_ready(exchange)
    return await exchange.reply({"name": exchange.params["name"], "ready": True}, form=JSON)


async def model_metadata(exchange: Exchange) -> Reply:
    """Describe the inputs and outputs of a stored graph or an op."""
    describe = partial(models.metadata, exchange.params["name"], await models.find(exchange))
    return await exchange.reply(await exchange.offload(describe), form=JSON)


async def infer(exchange: Exchange) -> Reply:
    """Run a stored graph or an op."""
    header, binary = await framing.read(exchange)  # First, as `Exchange.read_body` asks.
    model = await models.find(exchange)
    exchange.op = model.name if isinstance(model, Op) else "graph"
    request = await framing.parsed(exchange, header, partial(Request, exchange, binary=binary))
    bind: Callable[[], Invocation]
    if isinstance(model, Op):
        bind = partial(models.bind_op, model, request)
    else:
        graph = model.parsed or await exchange.offload(model.graph)
        bind = partial(models.bind_graph, graph, request)
    call = await exchange.offload(bind) if exchange.used_pool else bind()
    outputs = await exchange.run(call)
    named = {"model_name": exchange.params["name"], "model_version": models.VERSION}
    return await request.respond(named, call.output_names, outputs)


def _as_error(error: NdopsError) -> Reply:
    status = problems.status_of(error)
    body = msgspec.json.encode({"error": error.detail})
    return Reply([body], problems.headers_for(status, JSON.media_type), status)


def _json(schema: Json) -> Json:
    return {"content": {JSON.media_type: {"schema": schema}}}


def _route(
    path: str,
    handler: Callable[[Exchange], Awaitable[Reply]],
    reply: Json,
    request: Json | None = None,
    public: bool = False,
) -> Route:
    responses = {
        "200": {"description": "Done.", **_json(reply)},
        "default": {"description": "A refusal.", **_json(record({"error": STRING}))},
    }
    described: Json = {"tags": ["open inference"], "responses": responses}
    if request:
        described["requestBody"] = {"required": True, **_json(request)}
    return Route("POST" if request else "GET", path, handler, described, public, on_error=_as_error)


_BOOLEAN = {"type": "boolean"}
_PARAMETERS = {"parameters": {"type": "object"}}
_SPEC = {"name": STRING, "datatype": {"enum": list(DATATYPES.values())}}
_SPECS = list_of(record(_SPEC | {"shape": list_of({"type": "integer"})}))
_TENSORS = list_of(record(_SPEC | {"shape": ref("Shape")}, {"data": ref("Numbers"), **_PARAMETERS}))
_WANTED = list_of(record({"name": STRING}, _PARAMETERS))
_REQUEST = record({"inputs": _TENSORS}, {"id": STRING, "outputs": _WANTED, **_PARAMETERS})
_RESPONSE = record({"model_name": STRING, "outputs": _TENSORS}, {"id": STRING})
_METADATA = record({"name": STRING, "platform": STRING, "inputs": _SPECS, "outputs": _SPECS})
_SERVER = record({"name": STRING, "version": STRING, "extensions": list_of(STRING)})
# A name may hold slashes, so the longer patterns come first.
_MODELS = ("/v2/models/{name:path}/versions/{version}", "/v2/models/{name:path}")

ROUTES = (
    _route("/v2", server_metadata, _SERVER),
    _route("/v2/health/live", server_live, record({"live": _BOOLEAN}), public=True),
    _route("/v2/health/ready", server_ready, record({"ready": _BOOLEAN}), public=True),
    *(_route(f"{model}/infer", infer, _RESPONSE, _REQUEST) for model in _MODELS),
    *(_route(f"{model}/ready", model_ready, record({"ready": _BOOLEAN})) for model in _MODELS),
    *(_route(model, model_metadata, _METADATA) for model in _MODELS),
)
