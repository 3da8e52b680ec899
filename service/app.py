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
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ndops.errors import StatusError
from ops_core.errors import NdopsError
from service import problems
from service.exchange import Exchange, Service
from service.guard import Guard
from service.metrics import Metrics
from service.pool import Pool
from service.problems import Reply
from service.routes import ROUTES
from service.routing import NOT_FOUND, Route, Router
from service.settings import MIB, Settings
from service.store import Store
from service.transport import eager
from service.transport.messages import in_batches

_SLOW_SECONDS = 1
_MAX_LOGGED_PATH = 200
_TIMING = b"queue;dur=%b, compute;dur=%.3f, total;dur=%.3f"
_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")

logger = logging.getLogger("ndops")


class App(FastAPI):
    """Our routes are answered ahead of FastAPI's middleware, which would halve small calls' rate.

    Routes and mounts added in FastAPI's own way work too, behind the same guard.
    """

    def __init__(self, settings: Settings, routes: Sequence[Route]) -> None:
        super().__init__(title="ndops", openapi_url=None)
        pool = Pool(settings)
        store = Store(settings.data_dir, settings.max_store_bytes)
        self.service = Service(settings, pool, Metrics(pool), store)
        self._guard = Guard(settings)
        self._router = Router(routes)
        self._id_format = secrets.token_hex(6).encode() + b"-%x"
        self._ids = itertools.count(1)
        self._logs_all = settings.access_log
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
        app = self._http if scope["type"] == "http" else super().__call__
        await app(scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        route, params = self._router.find(scope["method"], path)
        exchange = Exchange(self.service, scope, receive, params)
        try:
            try:
                self._guard.check(exchange.headers, route.public)
                if route is NOT_FOUND and self._is_for_fastapi(scope):
                    await eager.enter_task()
                    return await super().__call__(scope, receive, send)
                reply = await route.handler(exchange)
                detail = None
            except Exception as error:
                reply, detail = _failure(error, route, self._request_id(exchange))
            start = self._finish(exchange, route, reply, detail)
            if exchange.cycle is None:
                await _send_in_pieces(start, send)
            else:
                await send(start)
        finally:
            exchange.close()

    def _is_for_fastapi(self, scope: Scope) -> bool:
        return any(route.matches(scope)[0] is Match.FULL for route in self.routes)

    def _request_id(self, exchange: Exchange) -> bytes:
        """The caller's own, if it is plain enough to repeat."""
        request_id = exchange.headers.get(b"x-request-id")
        if request_id is None or not _REQUEST_ID.fullmatch(request_id):
            request_id = exchange.headers[b"x-request-id"] = self._id_format % next(self._ids)
        return request_id

    def _finish(
        self, exchange: Exchange, route: Route, reply: Reply, detail: str | None
    ) -> Message:
        """Count and log the request, and give the message that holds its whole reply."""
        parts, headers, status = reply
        metrics, compute_seconds = self.service.metrics, exchange.compute_seconds
        seconds, request_id = perf_counter() - exchange.started, self._request_id(exchange)
        queue_seconds = exchange.ticket.queue_seconds if exchange.used_pool else None
        metrics.count(route.path, exchange.op, status, queue_seconds, compute_seconds)
        queue = b"%.3f" % (queue_seconds * 1000) if queue_seconds else b"0"
        if status >= 400 or seconds > _SLOW_SECONDS or self._logs_all:
            _log(exchange, request_id, status, seconds, detail or "Answered")
        timing = _TIMING % (queue, (compute_seconds or 0) * 1000, seconds * 1000)
        headers = [*headers, (b"x-request-id", request_id), (b"server-timing", timing)]
        if status not in (204, 304):
            headers.append((b"content-length", b"%d" % sum(map(len, parts))))
        return {"type": "http.response.start", "status": status, "headers": headers, "parts": parts}


def _log(exchange: Exchange, request_id: bytes, status: int, seconds: float, message: str) -> None:
    fields = {
        "request_id": request_id.decode(),
        "method": exchange.scope["method"],
        "path": exchange.scope["path"][:_MAX_LOGGED_PATH],
        "op": exchange.op or None,
        "status": status,
        "seconds": round(seconds, 6),
    }
    logger.info("%s", message, extra={"fields": fields})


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


async def _send_in_pieces(start: Message, send: Send) -> None:
    """For a server that does not know `parts`."""
    parts = start.pop("parts")
    await send(start)
    for batch in in_batches(parts, MIB):
        await send({"type": "http.response.body", "body": b"".join(batch), "more_body": True})
    await send({"type": "http.response.body", "body": b""})


def create_app(settings: Settings | None = None) -> App:
    """The app for any ASGI server; by default its settings come from the environment."""
    return App(settings or Settings(), ROUTES)
