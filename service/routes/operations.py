"""Health, metrics and the OpenAPI document."""

from functools import cache

from prometheus_client import CONTENT_TYPE_LATEST

from ndops.errors import StatusError
from service.exchange import Exchange
from service.pool import HEAVY_WORK
from service.problems import Reply
from service.routing import Route


@cache
def _rendered_openapi() -> bytes:
    from service import openapi  # It lists these routes, so it comes after them.

    return openapi.render()


def check_ready(exchange: Exchange) -> None:
    if exchange.cycle is not None and exchange.cycle.draining:
        raise StatusError(503, "The server is shutting down.")
    if exchange.service.pool.is_full:
        raise StatusError(503, "The server's queue is full (NDOPS_MAX_QUEUE).")


async def healthz(exchange: Exchange) -> Reply:
    """Whether the server is alive."""
    return await exchange.reply({"status": "alive"})


async def readyz(exchange: Exchange) -> Reply:
    """Whether the server can take work now."""
    check_ready(exchange)
    return await exchange.reply({"status": "ready"})


async def metrics(exchange: Exchange) -> Reply:
    """Metrics of all workers, for Prometheus."""
    await exchange.service.metrics.settle()
    text = await exchange.offload(exchange.service.metrics.render)
    return Reply([text], [(b"content-type", CONTENT_TYPE_LATEST.encode())])


async def openapi_document(exchange: Exchange) -> Reply:
    """This document."""

    def render() -> bytes:
        if not _rendered_openapi.cache_info().currsize:
            exchange.ticket.admit(HEAVY_WORK)
        return _rendered_openapi()

    return Reply([await exchange.offload(render)], [(b"content-type", b"application/json")])


ROUTES = (
    Route("GET", "/healthz", healthz, public=True),
    Route("GET", "/readyz", readyz, public=True),
    Route("GET", "/metrics", metrics),
    Route("GET", "/openapi.json", openapi_document),
)
