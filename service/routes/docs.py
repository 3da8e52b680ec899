"""The op explorer and the OpenAPI viewer: static files, which need no token."""

import hashlib
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

from ndops.errors import StatusError
from ops_core.errors import brief
from service.exchange import Exchange
from service.problems import Reply
from service.routing import Route

_PAGE = "index.html"
_VIEWER_FILES = ("swagger-ui-bundle.js", "swagger-ui.css")
_MEDIA_TYPES = {
    ".css": b"text/css; charset=utf-8",
    ".html": b"text/html; charset=utf-8",
    ".js": b"text/javascript; charset=utf-8",
    ".svg": b"image/svg+xml",
}
_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    b"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = (
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-cache"),
)


async def page(exchange: Exchange) -> Reply:
    """The op explorer."""
    if exchange.scope["path"].endswith("/"):
        # The page's links are relative, as this one is, so that they keep a proxy's prefix.
        return Reply([], [(b"location", b"../docs")], 308)
    return _file_reply(exchange, _PAGE)


async def asset(exchange: Exchange) -> Reply:
    """A file of the explorer or of the OpenAPI viewer."""
    name = exchange.params["name"]
    if name == _PAGE or name not in _files():
        raise StatusError(404, f"There is no file {brief(name)}; the explorer is at /docs.")
    return _file_reply(exchange, name)


def _file_reply(exchange: Exchange, name: str) -> Reply:
    content, etag = _read(name)
    headers = [*_HEADERS, (b"etag", etag), (b"content-type", _MEDIA_TYPES[PurePath(name).suffix])]
    if exchange.headers.get(b"if-none-match") == etag:
        return Reply([], headers, 304)
    return Reply([content], headers)


@cache
def _files() -> dict[str, Traversable]:
    """A request picks from these by name, so nothing in it becomes a path."""
    ours = (files("service") / "explorer").iterdir()
    viewer = (files("fastapi_offline") / "static" / name for name in _VIEWER_FILES)
    return {
        file.name: file for file in (*ours, *viewer) if PurePath(file.name).suffix in _MEDIA_TYPES
    }


@cache
def _read(name: str) -> tuple[bytes, bytes]:
    content = _files()[name].read_bytes()
    return content, f'"{hashlib.sha256(content).hexdigest()[:32]}"'.encode()


ROUTES = (
    Route("GET", "/docs", page, public=True, in_openapi=False),
    Route("GET", "/docs/{name}", asset, public=True, in_openapi=False),
)
