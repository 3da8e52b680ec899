"""The parts of HTTP/1.1 messages, as bytes."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import unquote

import httptools

from ndops.errors import StatusError
from ndops.formats import Buffer
from service import problems

MAX_HEAD_BYTES = 65536
_MAX_KEPT_HEAD_BYTES = 2048
STATUS_LINE_START = b"HTTP/1.1 "
_STATUS_LINES = {
    code: STATUS_LINE_START + f"{code} {problems.title(code)}".encode() for code in range(100, 600)
}


def malformed() -> StatusError:
    return StatusError(400, "The request is not valid HTTP/1.1.")


class Head:
    """A request line and its headers. Requests that spell them alike share one."""

    def __init__(self, raw: bytes) -> None:
        self.scope: dict[str, Any] = {}
        self.headers: list[tuple[bytes, bytes]] = []
        self._url = b""
        self._parser = httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(raw)
        except httptools.HttpParserUpgrade:
            pass  # Java's client offers HTTP/2 on every call. Answering as usual declines it.
        except httptools.HttpParserError:
            raise malformed() from None
        finally:
            del self._parser
        named = dict(self.headers)
        # None for a chunked body. The parser has refused a head that gives both framings.
        self.length = (
            None if b"transfer-encoding" in named else int(named.get(b"content-length", 0))
        )
        self.expects_continue = b"expect" in named and self.scope.get("http_version") == "1.1"

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name.lower(), value.rstrip()))

    def on_headers_complete(self) -> None:
        url, version = httptools.parse_url(self._url), self._parser.get_http_version()
        self.keep_alive = version == "1.1" and self._parser.should_keep_alive()
        self.scope = {
            "http_version": version,
            "method": self._parser.get_method().decode("ascii"),
            "path": unquote(url.path.decode("ascii")),
            "raw_path": url.path,
            "query_string": url.query or b"",
        }


_kept_head = lru_cache(maxsize=256)(Head)


def parse_head(raw: bytes) -> Head:
    head = _kept_head(raw) if len(raw) <= _MAX_KEPT_HEAD_BYTES else Head(raw)
    if not head.scope:
        raise malformed()
    return head


class ChunkedBody:
    """Strips the chunked framing. What follows the body's end is lost, and `overran` says so."""

    def __init__(self, on_data: Callable[[bytes], None]) -> None:
        self.complete = self.overran = False
        self._on_data = on_data
        self._framing_bytes = 0
        self._parser = httptools.HttpRequestParser(self)
        self.feed(b"POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n")

    def feed(self, data: Buffer) -> None:
        self._framing_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            if not self.complete:
                raise malformed() from None
            self.overran = True
        if self._framing_bytes > MAX_HEAD_BYTES:
            raise malformed()

    def on_message_begin(self) -> None:
        self.overran = self.complete

    def on_body(self, data: bytes) -> None:
        self._framing_bytes = 0
        if not self.complete:
            self._on_data(data)

    def on_message_complete(self) -> None:
        self.complete = True


def reply_head(status: int, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Without its last line breaks, so that a header may still be added."""
    lines = [_STATUS_LINES[status], *map(b": ".join, headers)]
    head = b"\r\n".join(lines)
    if len(head.splitlines()) != len(lines) or head[-1] in b"\r\n":
        raise ValueError("A header of the reply holds a line break.")
    return head


def in_batches(parts: Sequence[Buffer], size: int) -> Iterator[list[memoryview]]:
    """The same bytes, regrouped into lists of `size` bytes at most."""
    batch: list[memoryview] = []
    room = size
    for buffer in parts:
        part = memoryview(buffer)
        while len(part) >= room:
            yield [*batch, part[:room]]
            part, batch, room = part[room:], [], size
        if part:
            batch.append(part)
            room -= len(part)
    if batch:
        yield batch
