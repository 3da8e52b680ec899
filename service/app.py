"""The ASGI app: what happens around every route."""

import itertools
import logging
import re
import secrets
from collections.abc import Sequence
from time import perf_counter

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send

from ndops.errors import StatusError
from ops_core.errors import NdopsError
from service import problems
from service.connection import in_batches
from service.exchange import Exchange, Service
from service.guard import Guard
from service.metrics import Metrics
from service.pool import Pool
from service.problems import Reply
from service.routes import ROUTES
from service.routing import NOT_FOUND, Route, Router
from service.settings import MIB, Settings

_SLOW_SECONDS = 1
_MAX_LOGGED_PATH = 200
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")

logger = logging.getLogger("ndops")


class App(FastAPI):
    """Our routes are answered ahead of FastAPI's middleware, which would halve small calls' rate.

    Routes and mounts added in FastAPI's own way work too, behind the same guard.
    """

    def __init__(self, settings: Settings, routes: Sequence[Route]) -> None:
        super().__init__(title="ndops", openapi_url=None)
        metrics = Metrics()
        self.service = Service(settings, Pool(settings, metrics), metrics)
        self._guard = Guard(settings)
        self._router = Router(routes)
        self._id_format = secrets.token_hex(6).encode() + b"-%x"
        self._id_numbers = itertools.count(1)
        self._http: ASGIApp = self._answer
        if settings.cors_origins:
            self._http = CORSMiddleware(
                self._answer,
                allow_origins=settings.cors_origins,
                allow_methods=["*"],
                allow_headers=["*"],
                expose_headers=["retry-after", "server-timing", "x-request-id"],
            )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._http(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        found, params = self._router.find(scope["method"], path)
        route = found or NOT_FOUND
        exchange = Exchange(self.service, scope, receive, params)
        request_id = exchange.headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = self._id_format % next(self._id_numbers)
        detail = None
        try:
            try:
                self._guard.check_sender(exchange.headers)
                if not route.public:
                    self._guard.check_token(exchange.headers)
                if found is None and self._is_for_fastapi(scope):
                    return await super().__call__(scope, receive, send)
                reply = await route.handler(exchange)
            except Exception as error:
                reply, detail = _failure(error, route, request_id)
            exchange.stop_work()
            self._record(exchange, route, reply.status, request_id, detail)
            await _send(exchange, reply, request_id, send)
        finally:
            exchange.close()

    def _is_for_fastapi(self, scope: Scope) -> bool:
        return any(route.matches(scope)[0] is Match.FULL for route in self.routes)

    def _record(
        self, exchange: Exchange, route: Route, status: int, request_id: bytes, detail: str | None
    ) -> None:
        metrics, op = self.service.metrics, exchange.op
        metrics.requests(route.path, op, status).inc()
        if status >= 400:
            metrics.errors(route.path, op, status).inc()
        if exchange.compute_seconds is not None:
            metrics.compute_seconds(op).observe(exchange.compute_seconds)
        if exchange.used_pool and op:
            metrics.queue_seconds(op).observe(exchange.ticket.queue_seconds)
        seconds = perf_counter() - exchange.started
        if status >= 400 or seconds > _SLOW_SECONDS or self.service.settings.access_log:
            fields = {
                "request_id": request_id.decode(),
                "method": exchange.scope["method"],
                "path": exchange.scope["path"][:_MAX_LOGGED_PATH],
                "op": op or None,
                "status": status,
                "seconds": round(seconds, 6),
            }
            logger.info("%s", detail or "Answered", extra={"fields": fields})


def _failure(error: Exception, route: Route, request_id: bytes) -> tuple[Reply, str]:
    if isinstance(error, MemoryError):
        refusal: NdopsError = StatusError(503, "The server is out of memory; try again shortly.")
    elif isinstance(error, NdopsError) and problems.status_of(error) != 500:
        refusal = error
    else:
        fields = {"request_id": request_id.decode()}
        logger.error("A request failed", exc_info=error, extra={"fields": fields})
        refusal = StatusError(
            500, f"This is a bug in ndops; its log has the cause under {request_id.decode()}."
        )
    # Its frames hold the request's tensors, often in a cycle that only a collection would free.
    error.__traceback__ = error.__context__ = None
    return route.on_error(refusal), refusal.detail


async def _send(exchange: Exchange, reply: Reply, request_id: bytes, send: Send) -> None:
    parts, own_headers, status = reply
    timing = b"queue;dur=%.3f, compute;dur=%.3f, total;dur=%.3f" % (
        exchange.ticket.queue_seconds * 1000,
        (exchange.compute_seconds or 0) * 1000,
        (perf_counter() - exchange.started) * 1000,
    )
    headers = [*own_headers, (b"x-request-id", request_id), (b"server-timing", timing)]
    if status != 204:
        headers.append((b"content-length", b"%d" % sum(map(len, parts))))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    if len(parts) == 1 and type(parts[0]) is bytes:
        await send({"type": "http.response.body", "body": parts[0]})
    elif exchange.cycle is not None:
        await send({"type": "http.response.body", "parts": parts})
    else:
        for batch in in_batches(parts, MIB):
            await send({"type": "http.response.body", "body": b"".join(batch), "more_body": True})
        await send({"type": "http.response.body"})


def create_app(settings: Settings | None = None) -> App:
    """The app for any ASGI server; by default its settings come from the environment."""
    return App(settings or Settings(), ROUTES)
