"""Errors as replies (RFC 9457)."""

from http import HTTPStatus
from typing import NamedTuple

import msgspec

from ndops.errors import DecodeError, StatusError
from ndops.formats import Buffer
from ops_core.errors import InvalidCallError, LimitError, NdopsError, UnknownNameError

MEDIA_TYPE = "application/problem+json"
_MAX_LISTED_ERRORS = 20

Headers = list[tuple[bytes, bytes]]

_STATUSES = {DecodeError: 400, UnknownNameError: 404, LimitError: 413, InvalidCallError: 422}
_TITLES = {int(code): code.phrase for code in HTTPStatus} | {499: "Client Closed Request"}
_HEADERS = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


class Reply(NamedTuple):
    """The body is `parts`, one after another."""

    parts: list[Buffer]
    headers: Headers
    status: int = 200


def title(status: int) -> str:
    return _TITLES.get(status, "")


def status_of(error: NdopsError) -> int:
    if isinstance(error, StatusError):
        return error.status
    return next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)


def headers_for(status: int, media_type: str) -> Headers:
    return [(b"content-type", media_type.encode()), *_HEADERS.get(status, ())]


def as_problem(error: NdopsError) -> Reply:
    status = status_of(error)
    problem = {
        "type": "about:blank",
        "title": title(status),
        "status": status,
        "detail": error.detail,
        "errors": [{"loc": loc, "msg": msg} for loc, msg in error.errors[:_MAX_LISTED_ERRORS]],
    }
    return Reply([msgspec.json.encode(problem)], headers_for(status, MEDIA_TYPE), status)
