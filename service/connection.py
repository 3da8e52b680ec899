"""HTTP/1.1 connections for uvicorn, parsed by httptools.

uvicorn's own class copies a body three times and writes a reply's head and body apart. This one
is an ordinary ASGI server that also offers its `Cycle` under `EXTENSION`: with it the app has the
socket fill one buffer, and sends arrays from their own memory. The app works without it.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, cast
from urllib.parse import unquote

import httptools
from starlette.types import ASGIApp, Message, Scope
from uvicorn import Config
from uvicorn.protocols.utils import get_local_addr, get_remote_addr, is_ssl
from uvicorn.server import ServerState

from ndops.errors import StatusError
from ndops.formats import SMALL_BYTES, Buffer
from service import problems
from service.settings import MIB, Settings

EXTENSION = "ndops.cycle"
MAX_HEAD_BYTES = 65536

_ASGI = {"version": "3.0", "spec_version": "2.3"}
_STATUS_LINES = {
    code: f"HTTP/1.1 {code} {problems.title(code)}".encode() for code in range(100, 600)
}
# TLS encrypts all that it is handed at once, so a long reply is handed over in pieces.
_WRITE_BYTES = 4 * MIB
_TICK = 0.5
# All connections read into this, since the parser copies what it keeps before the next read.
_SCRATCH = memoryview(bytearray(SMALL_BYTES + 4096))

logger = logging.getLogger("ndops")


class Cycle:
    """One request and its reply."""

    __slots__ = (
        "_connection",
        "_head",
        "_waiter",
        "answered",
        "chunks",
        "complete",
        "expects_continue",
        "keep_alive",
        "method",
    )

    def __init__(
        self, connection: "Connection", method: str, keep_alive: bool, expects_continue: bool
    ) -> None:
        self._connection = connection
        self.method = method
        self.keep_alive = keep_alive
        self.expects_continue = expects_continue
        self.chunks: list[bytes] | None = []  # None once the app has had the whole body.
        self.complete = False
        self.answered = False
        self._head: bytes | None = None
        self._waiter: asyncio.Future[None] | None = None

    @property
    def draining(self) -> bool:
        return self._connection.state.lame_duck

    @property
    def abandoned(self) -> bool:
        return self._connection.lost

    def take_body(self) -> bytes:
        """The bytes of the body that have arrived and were not taken before."""
        body = b"".join(self.chunks or ())
        self.chunks = None if self.complete else []
        return body

    async def receive(self) -> Message:
        connection = self._connection
        if self.expects_continue and not self.complete and not connection.lost:
            self.expects_continue = False
            connection.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while not (connection.lost or self.answered):
            if self.chunks or (self.complete and self.chunks is not None):
                body = self.take_body()
                return {"type": "http.request", "body": body, "more_body": not self.complete}
            connection.read_on()
            await self._woken()
        return {"type": "http.disconnect"}

    async def read_into(self, rest: memoryview, seconds: float) -> int:
        """Fill `rest`, which is as long as what is left of the body. Stops after `seconds`."""
        connection = self._connection
        arrived = self.take_body()
        rest[: len(arrived)] = arrived
        if self.complete or connection.lost:
            return len(arrived)
        connection.read_directly(rest[len(arrived) :])
        timer = connection.loop.call_later(seconds, self.wake)
        try:
            await self._woken()
        finally:
            timer.cancel()
            missing = connection.stop_reading_directly()
        return len(rest) - missing

    async def send(self, message: Message) -> None:
        """Besides `body`, a message may have `parts`: buffers that are sent without a copy."""
        connection = self._connection
        if message["type"] == "http.response.start":
            self._head = self._build_head(message["status"], message.get("headers", ()))
            return
        if connection.lost:
            return
        head, self._head = self._head or b"", b""
        if self.method == "HEAD":
            connection.write(head)
        elif "parts" in message:
            await connection.write_parts([head, *message["parts"]])
        else:
            connection.write(head + message.get("body", b""))
        if connection.writable is not None:
            await connection.writable.wait()
        if not message.get("more_body"):
            self.answered = True
            self.wake()

    def wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _woken(self) -> "asyncio.Future[None]":
        self._waiter = self._connection.loop.create_future()
        return self._waiter

    def _build_head(self, status: int, headers: Sequence[tuple[bytes, bytes]]) -> bytes:
        state = self._connection.state
        lines = [_STATUS_LINES[status], *map(b": ".join, (*state.default_headers, *headers))]
        head = b"\r\n".join(lines)
        if head.count(b"\n") != len(lines) - 1 or head.count(b"\r") != len(lines) - 1:
            raise ValueError("A header of the reply holds a line break.")
        ends_by_closing = b"\ncontent-length:" not in head and status not in (204, 304)
        body_may_never_come = not self.complete and (self.expects_continue or status == 408)
        if ends_by_closing or body_may_never_come or state.lame_duck:
            self.keep_alive = False
        return head + (b"\r\n\r\n" if self.keep_alive else b"\r\nconnection: close\r\n\r\n")


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self,
        settings: Settings,
        config: Config,
        server_state: ServerState,
        app_state: dict[str, Any],
        _loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        self.loop = _loop or asyncio.get_running_loop()
        self.state = server_state
        self.lost = False
        self.writable: asyncio.Event | None = None  # None unless the peer is behind.
        self._settings = settings
        self._app: ASGIApp = config.loaded_app
        self._app_state = app_state
        self._parser = httptools.HttpRequestParser(self)
        self._url = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._head_bytes = 0
        self._incoming: Cycle | None = None  # The request whose body is arriving.
        self._requests: deque[tuple[Cycle, Scope]] = deque()  # The first is being answered.
        self._direct: memoryview | None = None
        self._bypassed = False  # Body bytes went past the parser, so it has lost its place.
        self._closing = False
        self._idle_ticks = self._stalled_ticks = self._written = self._sent_before = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._scope: dict[str, Any] = {
            "type": "http",
            "asgi": _ASGI,
            "server": get_local_addr(self.transport),
            "client": get_remote_addr(self.transport),
            "scheme": "https" if is_ssl(self.transport) else "http",
            "root_path": "",
        }
        self.state.connections.add(cast(Any, self))
        self._timer = self.loop.call_later(_TICK, self._tick)
        limit = self._settings.max_connections
        if len(self.state.connections) > limit:
            self._refuse(503, f"The server has {limit} connections (NDOPS_MAX_CONNECTIONS).")

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        self.state.connections.discard(cast(Any, self))
        self._timer.cancel()
        self.resume_writing()
        for cycle, _ in self._requests:
            cycle.wake()
        # These refer back to us, and would keep the connection until a full collection.
        self._incoming = None
        del self._parser

    def shutdown(self) -> None:
        """uvicorn's call to stop. A request may be on its way, so leave the closing to `_tick`."""
        self._idle_ticks = 0

    # Reading

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._direct or _SCRATCH

    def buffer_updated(self, nbytes: int) -> None:
        if self._direct:
            self._direct = self._direct[nbytes:]
            if not self._direct:
                self._bypassed = False
                self._parser = httptools.HttpRequestParser(self)
                self.on_message_complete()
        elif not (self._closing or self._bypassed):
            self._parse(_SCRATCH[:nbytes])

    def read_directly(self, rest: memoryview) -> None:
        self._direct, self._bypassed = rest, True
        self.transport.resume_reading()

    def stop_reading_directly(self) -> int:
        """Returns the number of bytes that did not arrive."""
        missing, self._direct = len(self._direct or b""), None
        if missing and not self.lost:
            self.transport.pause_reading()
        return missing

    def read_on(self) -> None:
        if len(self._requests) <= 1 and not self.lost:
            self.transport.resume_reading()

    def _parse(self, data: Buffer) -> None:
        self._head_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError:
            self._refuse(400, "The request is not valid HTTP/1.1.")
        if self._head_bytes > MAX_HEAD_BYTES and not self._closing:
            self._refuse(431, f"The request's headers take more than {MAX_HEAD_BYTES} bytes.")

    def _decline_upgrade(self, rest: Buffer) -> None:
        """Java's client offers HTTP/2 on every call, and the parser then skips the body."""
        method = self._parser.get_method()
        if method == b"CONNECT" or len(self._requests) > 1:
            self._refuse(400, "The server cannot change this connection to another protocol.")
            return
        lines = [b": ".join(header) for header in self._headers if header[0] != b"upgrade"]
        head = b"\r\n".join([b"%b %b HTTP/1.1" % (method, self._url), *lines, b"", b""])
        self._url, self._headers = b"", []
        self._parser = httptools.HttpRequestParser(self)
        self._parse(head + rest)

    def on_url(self, url: bytes) -> None:
        if not self._url:
            self._idle_ticks = 0
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._incoming is None:  # Otherwise it is a trailer.
            self._headers.append((name.lower(), value.rstrip()))

    def on_headers_complete(self) -> None:
        parser = self._parser
        if parser.should_upgrade():
            return
        url = httptools.parse_url(self._url)
        path, method = url.path.decode("ascii"), parser.get_method().decode("ascii")
        version = parser.get_http_version()
        expects_continue = b"expect" in dict(self._headers)
        cycle = Cycle(
            self, method, version == "1.1" and parser.should_keep_alive(), expects_continue
        )
        scope = self._scope.copy()
        scope["http_version"] = version
        scope["method"] = method
        scope["path"] = unquote(path) if "%" in path else path
        scope["raw_path"] = url.path
        scope["query_string"] = url.query or b""
        scope["headers"] = self._headers
        scope["state"] = self._app_state.copy()
        scope["extensions"] = {EXTENSION: cycle}
        self._url, self._headers, self._head_bytes = b"", [], 0
        self._incoming = cycle
        self._requests.append((cycle, scope))
        if len(self._requests) == 1:
            self._start()
        else:
            self.transport.pause_reading()

    def on_body(self, body: bytes) -> None:
        cycle = self._incoming
        self._head_bytes = 0
        if cycle is None or cycle.chunks is None or cycle.answered:
            return
        cycle.chunks.append(body)
        if len(body) > SMALL_BYTES or len(cycle.chunks) == 2:
            self.transport.pause_reading()
        cycle.wake()

    def on_message_complete(self) -> None:
        cycle, self._incoming = self._incoming, None
        if cycle is not None:
            cycle.complete = True
            cycle.wake()

    # Answering

    def _start(self) -> None:
        self._task = self.loop.create_task(self._answer(*self._requests[0]))
        self.state.tasks.add(self._task)

    async def _answer(self, cycle: Cycle, scope: Scope) -> None:
        try:
            await self._app(scope, cycle.receive, cycle.send)
        except Exception:
            logger.exception("The app failed")
        finally:
            self.state.tasks.discard(self._task)
            self._requests.popleft()
            self._idle_ticks = 0
            if self.lost:
                self._requests.clear()
            elif self._closing or self._bypassed or not (cycle.answered and cycle.keep_alive):
                self._close(linger=not cycle.complete)
            elif self._requests:
                self._start()
            else:
                self.transport.resume_reading()

    def write(self, data: bytes) -> None:
        self._written += len(data)
        self.transport.write(data)

    async def write_parts(self, parts: Sequence[Buffer]) -> None:
        for batch in in_batches(parts, _WRITE_BYTES):
            if self.writable is not None:
                await self.writable.wait()
            if self.lost or self.transport.is_closing():
                return
            self._written += sum(map(len, batch))
            self.transport.writelines(batch)

    def pause_writing(self) -> None:
        self.writable = asyncio.Event()

    def resume_writing(self) -> None:
        if self.writable is not None:
            self.writable.set()
            self.writable = None

    # Closing

    def _refuse(self, status: int, detail: str) -> None:
        """Answer for a request that cannot reach the app, then close."""
        if self._requests and self._requests[0][0].complete:
            self._closing = True  # The request before it is answered first.
            return
        if self._incoming is None or not self._incoming.answered:
            reply = problems.as_problem(StatusError(status, detail))
            length = (b"content-length", b"%d" % len(reply.parts[0]))
            headers = map(b": ".join, [*reply.headers, length, (b"connection", b"close")])
            self.write(b"\r\n".join([_STATUS_LINES[status], *headers, b"", reply.parts[0]]))
        self._close(linger=not self._requests)

    def _close(self, linger: bool) -> None:
        """Closing on unread bytes resets the connection, and the caller may lose our reply."""
        self._closing = True
        self._idle_ticks = 0
        if not linger:
            self.transport.close()
        elif not self.transport.is_closing():
            self.transport.resume_reading()
            if self.transport.can_write_eof():
                self.transport.write_eof()

    def _tick(self) -> None:
        self._timer = self.loop.call_later(_TICK, self._tick)
        settings = self._settings
        unsent = self.transport.get_write_buffer_size()
        sent = self._written - unsent
        if (unsent or self.writable) and sent - self._sent_before < MIB:
            self._stalled_ticks += 1
            if self._stalled_ticks * _TICK > settings.body_timeout:
                self.transport.abort()
            return
        self._stalled_ticks, self._sent_before = 0, sent
        if self._requests:
            return
        self._idle_ticks += 1
        idle = (self._idle_ticks - 1) * _TICK
        if self._closing or self._incoming is not None:
            if idle >= settings.body_timeout or (self.state.lame_duck and idle > 0):
                self.transport.close()
        elif self._url:
            if idle >= settings.body_timeout:
                self._refuse(408, "The headers arrived too slowly (NDOPS_BODY_TIMEOUT).")
        elif idle >= (_TICK if self.state.lame_duck else settings.keep_alive):
            self.transport.close()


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
