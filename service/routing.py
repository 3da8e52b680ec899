"""How a route is declared and found."""

import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from starlette.routing import compile_path

from ndops.errors import StatusError
from ops_core.errors import NdopsError, brief
from service import problems
from service.exchange import Exchange
from service.problems import Reply

_MAX_CACHED_PATH = 256


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str  # In Starlette's syntax; the matched parts are `exchange.params`.
    handler: Callable[[Exchange], Awaitable[Reply]]
    # Fields of its OpenAPI operation, whose summary is the handler's docstring.
    openapi: Mapping[str, Any] = field(default_factory=dict)
    public: bool = False  # Needs no token.
    in_openapi: bool = True
    on_error: Callable[[NdopsError], Reply] = problems.as_problem


class Router:
    """Matching patterns one by one costs a small call much of its time, so matches are kept."""

    def __init__(self, routes: Sequence[Route]) -> None:
        # A line break is part of a name, for its route to refuse, and never the path's end.
        self._patterns = [
            (re.compile(compile_path(route.path)[0].pattern, re.DOTALL), route) for route in routes
        ]
        self._cached_match = lru_cache(maxsize=2048)(self._match)

    def find(self, method: str, path: str) -> tuple[Route, Mapping[str, str]]:
        match = self._cached_match if len(path) <= _MAX_CACHED_PATH else self._match
        return match(method, path)

    def _match(self, method: str, path: str) -> tuple[Route, Mapping[str, str]]:
        path = path.removesuffix("/") or "/"
        others = []
        for pattern, route in self._patterns:
            if match := pattern.fullmatch(path):
                if route.method == method or (route.method, method) == ("GET", "HEAD"):
                    return route, match.groupdict()
                others.append(route)
        return (_wrong_method(others) if others else self._missing(path)), {}

    def _missing(self, path: str) -> Route:
        """A route with an error format of its own lends it to the paths under it."""
        for _, route in self._patterns:
            if route.on_error is not NOT_FOUND.on_error and path.startswith(f"{route.path}/"):
                return replace(NOT_FOUND, on_error=route.on_error)
        return NOT_FOUND


def _wrong_method(routes: list[Route]) -> Route:
    allowed = ", ".join(sorted({route.method for route in routes}))

    async def refuse(exchange: Exchange) -> Reply:
        method = brief(exchange.scope["method"])
        path = compile_path(routes[0].path)[1]
        raise StatusError(405, f"The method is {method}, but {path} takes {allowed}.")

    def on_error(error: NdopsError) -> Reply:
        reply = routes[0].on_error(error)
        reply.headers.append((b"allow", allowed.encode()))
        return reply

    return Route("", routes[0].path, refuse, public=routes[0].public, on_error=on_error)


async def _not_found(exchange: Exchange) -> Reply:
    path = brief(exchange.scope["path"])
    raise StatusError(404, f"There is no route {path}; /ops and /docs list the ops.")


NOT_FOUND = Route("", "", _not_found)
