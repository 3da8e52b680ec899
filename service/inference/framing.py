"""A request's body: maybe compressed, a JSON header, and then binary tensors end to end."""

import re
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from ndops.errors import DecodeError, StatusError
from ndops.formats import JSON, SMALL_BYTES, Buffer, media_type
from ops_core.errors import brief
from service import bodies
from service.exchange import Exchange

HEADER_LENGTH = b"inference-header-content-length"

_MOST_DIGITS = 18
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
# Deflate shrinks data at most 1032-fold, so a piece this long inflates to about 4 MiB at most.
_DEFLATED_PIECE = 4096
_INFLATION_WORK = 16
# A scan holds the interpreter lock from one match to the next.
_LONGEST_RESCANNED = 2**25
_STRING_OR_NON_FINITE = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|(NaN|-?Infinity)', re.DOTALL)


async def read(exchange: Exchange) -> tuple[memoryview, memoryview]:
    """The header's text and the bytes after it. The Content-Type plays no part."""
    declared = _header_length(exchange.headers.get(HEADER_LENGTH))
    encoding = media_type(exchange.headers.get(b"content-encoding"))
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise StatusError(
            415, f"The Content-Encoding is {brief(encoding)}, but must be gzip, deflate or absent."
        )
    body = memoryview(await exchange.read_body(declared))
    if encoding in ("gzip", "deflate"):
        exchange.body = body = await exchange.offload(partial(_inflated, exchange, body))
    length = len(body) if declared is None else declared
    if length > len(body):
        raise DecodeError(
            f"Inference-Header-Content-Length is {length}, but the body has {len(body)} bytes."
        )
    return body[:length], body[length:]


async def parsed[Result](
    exchange: Exchange, header: memoryview, parse: Callable[[Any], Result]
) -> Result:
    def decode_and_parse() -> Result:
        exchange.ticket.admit(len(header) // 8)
        return parse(_decoded(exchange, header))

    is_small = len(header) <= SMALL_BYTES
    return decode_and_parse() if is_small else await exchange.offload(decode_and_parse)


def _header_length(header: bytes | None) -> int | None:
    if header is None:
        return None
    if not header.strip().isdigit() or len(header) > _MOST_DIGITS:
        raise DecodeError(
            f"Inference-Header-Content-Length is {brief(header.decode('latin-1'))}, but must be "
            "the JSON header's length in bytes."
        )
    return int(header)


def _inflated(exchange: Exchange, body: memoryview) -> memoryview:
    ticket, settings = exchange.ticket, exchange.service.settings
    stream, inflated = zlib.decompressobj(_GZIP_OR_ZLIB), bytearray()
    for start in range(0, len(body), _DEFLATED_PIECE):
        try:
            piece = stream.decompress(body[start : start + _DEFLATED_PIECE])
        except zlib.error:
            raise DecodeError("The body is not compressed as its Content-Encoding says.") from None
        if stream.unused_data:
            raise DecodeError("The body goes on after the end of its compressed stream.")
        if len(inflated) + len(piece) > settings.max_body_bytes:
            raise bodies.too_long(len(inflated) + len(piece), settings)
        ticket.check()
        ticket.admit(_INFLATION_WORK * (_DEFLATED_PIECE + len(piece)))
        ticket.reserve(len(piece))
        inflated += piece
    if not stream.eof:
        raise DecodeError("The body ends before its compressed stream does.")
    return memoryview(inflated)


def _decoded(exchange: Exchange, header: Buffer) -> Any:
    """Triton's client writes NaN and Infinity bare, which JSON has no place for."""
    try:
        return JSON.decode(header, exchange.meter)
    except DecodeError:
        if len(header) > _LONGEST_RESCANNED or not re.search(rb"NaN|Infinity", header):
            raise

    def quoted(match: re.Match[bytes]) -> bytes:
        exchange.meter(1, 1)
        return b'"%b"' % match[1] if match[1] else match[0]

    exchange.ticket.reserve(2 * len(header))
    return JSON.decode(_STRING_OR_NON_FINITE.sub(quoted, header), exchange.meter)
