"""Every route as a method, written once for both clients."""

import functools
import os
import ssl
from collections.abc import Callable, Coroutine, Mapping, Sequence
from pathlib import Path
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Literal,
    Protocol,
    TypedDict,
    Unpack,
    cast,
    overload,
)

from ndops import expressions, values
from ndops.documents import (
    Inputs,
    Json,
    Named,
    Results,
    graph_document,
    op_request,
    path_of,
    read_grads,
    read_outputs,
    read_results,
    read_specs,
    read_whole,
)
from ndops.formats import Buffer
from ndops.request import Request
from ndops.transport.endpoint import Endpoint
from ndops.transport.pool import Pool, Poolable
from ops_core.dtypes import Array, Spec
from ops_core.errors import InvalidCallError, brief

if TYPE_CHECKING:
    from ndops.async_client import AsyncClient
    from ndops.client import Client


MODEL_MEDIA_TYPES = {"onnx": "application/onnx", "tensorflow": "application/x-tensorflow-graphdef"}


class Options(TypedDict, total=False):
    args: Named
    i_args: Sequence[int]
    t_args: Sequence[float]
    b_args: Sequence[bool]
    d_args: Sequence[Any]
    store: Mapping[str, str] | None


class _Method[**P, Result](Protocol):
    @overload
    def __get__(self, client: Client, owner: type) -> Callable[P, Result]: ...
    @overload
    def __get__(
        self, client: AsyncClient, owner: type
    ) -> Callable[P, Coroutine[Any, Any, Result]]: ...


def _route[**P, T](build: Callable[Concatenate[Any, P], Request[T]]) -> _Method[P, T]:
    """Turns a method that builds a request into one that has its client perform it."""

    @functools.wraps(build)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return self._perform(build(self, *args, **kwargs))

    return cast(_Method[P, T], method)


class Routes[Connection: Poolable]:
    def __init__(
        self,
        url: str,
        token: str | None = None,
        *,
        timeout: float | None = None,
        retries: int = 3,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """`timeout` is in seconds a request, and `retries` counts the repeats after a 503."""
        self._endpoint = Endpoint(url, token, timeout, tls)
        self._retries = retries
        self._pool: Pool[Connection] = Pool()

    @_route
    def execute(
        self,
        name: str,
        inputs: Inputs,
        *,
        args: Named = None,
        i_args: Sequence[int] = (),
        t_args: Sequence[float] = (),
        b_args: Sequence[bool] = (),
        d_args: Sequence[Any] = (),
        store: Mapping[str, str] | None = None,
    ) -> Request[list[Array]]:
        """Run one op, as `ops_core.execute` does in process.

        `store` maps output names to tensor names. Those outputs come back as references.
        """
        return op_request(
            name, "", read_outputs, inputs, None, args, i_args, t_args, b_args, d_args, store
        )

    @_route
    def grad(
        self, name: str, inputs: Inputs, output_grads: Sequence[Any], **options: Unpack[Options]
    ) -> Request[list[Array | None]]:
        """An op's gradient for each input, under one upstream gradient an output.

        Its keywords are those of `execute`.
        """
        return op_request(name, "/grad", read_grads, inputs, output_grads, **options)

    @_route
    def run_op(
        self,
        name: str,
        inputs: Inputs,
        *,
        output_grads: Sequence[Any] | None = None,
        **options: Unpack[Options],
    ) -> Request[Results]:
        """`execute`, or with `output_grads` `grad`, with the results by name."""
        route = "" if output_grads is None else "/grad"
        return op_request(name, route, read_results, inputs, output_grads, **options)

    @_route
    def shapes(self, name: str, inputs: Inputs, **options: Unpack[Options]) -> Request[list[Spec]]:
        """Each output's dtype and shape; a shape is None if it depends on what was not sent.

        An input may be a `Spec`, or a dtype alone. Arguments are given as to `execute`.
        """
        return op_request(name, "/shapes", read_specs, inputs, None, **options)

    @_route
    def list_ops(self) -> Request[list[Json]]:
        """Each op's name, family, summary and aliases."""
        return Request("GET", "/ops", lambda reply, _: reply["ops"])

    @_route
    def describe(self, name: str) -> Request[Json]:
        """An op's descriptor."""
        return Request("GET", path_of("ops", name) + "/descriptor", read_whole)

    @_route
    def put_tensor(self, name: str, array: Any) -> Request[Json]:
        """Store a tensor, replacing any of that name, and give a reference to it."""
        return Request("PUT", path_of("tensors", name), read_whole, values.tensor(array), True)

    @_route
    def get_tensor(self, name: str) -> Request[Array]:
        """Read a stored tensor."""
        return Request("GET", path_of("tensors", name), values.result)

    @_route
    def list_tensors(self) -> Request[list[Json]]:
        """Each stored tensor's name, dtype and shape."""
        return Request("GET", "/tensors", lambda reply, _: reply["tensors"])

    @_route
    def delete_tensor(self, name: str) -> Request[None]:
        """Delete a stored tensor."""
        return Request("DELETE", path_of("tensors", name), read_whole, stores=True)

    @_route
    def put_graph(self, name: str, document: Mapping[str, Any]) -> Request[Json]:
        """Store a graph, replacing any of that name, and give its descriptor."""
        return Request("PUT", path_of("graphs", name), read_whole, graph_document(document), True)

    @_route
    def put_model(
        self,
        name: str,
        data: bytes | str | os.PathLike[str],
        kind: Literal["onnx", "tensorflow"] = "onnx",
    ) -> Request[Json]:
        """Store an ONNX model or a frozen TensorFlow GraphDef, from its bytes or its path."""
        if kind not in MODEL_MEDIA_TYPES:
            raise InvalidCallError(f"The kind is {brief(kind)}, but must be onnx or tensorflow.")
        content = Path(data).read_bytes() if isinstance(data, str | os.PathLike) else data
        file = MODEL_MEDIA_TYPES[kind], content
        return Request("PUT", path_of("graphs", name), read_whole, stores=True, file=file)

    @_route
    def run_graph(
        self,
        name: str | Mapping[str, Any],
        inputs: Mapping[str, Any],
        *,
        outputs: Sequence[str] | None = None,
        grad: Named = None,
        store: Mapping[str, str] | None = None,
    ) -> Request[Results]:
        """Run the stored graph of that name, or a graph's document without storing it.

        `grad` has `of`, `wrt` and maybe `output_grad`.
        """
        call = {"inputs": values.tensors(inputs), "outputs": values.plain(outputs)}
        call["store"] = values.plain(store)
        if grad is not None:
            call["grad"] = {
                field: values.tensor(value) if field == "output_grad" else values.plain(value)
                for field, value in grad.items()
            }
        if isinstance(name, str):
            return Request("POST", path_of("graphs", name), read_results, call, bool(store))
        call["graph"] = graph_document(name)
        return Request("POST", "/run", read_results, call, bool(store))

    @_route
    def evaluate(self, wanted: expressions.Wanted, inputs: Named = None) -> Request[Any]:
        """The values of expressions, as `ndops.evaluate` gives them in process."""
        document = expressions.graph(expressions.listed(wanted))
        call = {"graph": graph_document(document), "inputs": values.tensors(inputs or {})}

        def read(reply: Json, body: Buffer) -> Any:
            return expressions.arranged_like(wanted, read_outputs(reply, body))

        return Request("POST", "/run", read, call)

    @_route
    def list_graphs(self) -> Request[list[str]]:
        """The stored graphs' names."""
        return Request("GET", "/graphs", lambda reply, _: [g["name"] for g in reply["graphs"]])

    @_route
    def describe_graph(self, name: str) -> Request[Json]:
        """A stored graph's inputs, outputs, constants and nodes."""
        return Request("GET", path_of("graphs", name) + "/descriptor", read_whole)

    @_route
    def delete_graph(self, name: str) -> Request[None]:
        """Delete a stored graph."""
        return Request("DELETE", path_of("graphs", name), read_whole, stores=True)

    @_route
    def health(self) -> Request[str]:
        """Gives "alive", or raises."""
        return Request("GET", "/healthz", lambda reply, _: reply["status"])

    @_route
    def ready(self) -> Request[str]:
        """Gives "ready" if the server can take work, or raises."""
        return Request("GET", "/readyz", lambda reply, _: reply["status"])

    @_route
    def metrics(self) -> Request[str]:
        """The server's metrics, in Prometheus's text format."""
        return Request("GET", "/metrics", lambda _, body: str(body, "utf-8"))

    @_route
    def openapi(self) -> Request[Json]:
        """The server's OpenAPI document."""
        return Request("GET", "/openapi.json", read_whole)
