"""One connection: its requests in turn, its writing, and its time limits."""

import asyncio
import logging
import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, cast

from starlette.types import ASGIApp, Scope
from uvicorn import Config
from uvicorn.protocols.utils import get_local_addr, get_remote_addr, is_ssl
from uvicorn.server import ServerState

from ndops.errors import StatusError
from ndops.formats import SMALL_BYTES, Buffer
from service import problems
from service.metrics import Metrics
from service.settings import MIB, Settings
from service.transport import eager, messages, turns
from service.transport.cycle import EXTENSION, Cycle
from service.transport.lone_caller import lone_caller
from service.transport.messages import MAX_HEAD_BYTES, ChunkedBody, Head

# TLS encrypts all that it is handed at once, so a long reply is handed over in pieces.
_WRITE_BYTES = 4 * MIB
_TICK = 0.5
_FIRST_LOOK = 0.002
# All connections read into this, and copy out what they keep before the next read.
_SCRATCH = memoryview(bytearray(SMALL_BYTES + 4096))

logger = logging.getLogger("ndops")


class Connection(asyncio.BufferedProtocol):
    def __init__(
        self,
        settings: Settings,
        metrics: Metrics,
        config: Config,
        server_state: ServerState,
        app_state: dict[str, Any],
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self.loop.create_future()
        self.state = server_state
        self.lost = False
        self.target: memoryview | None = None  # Where the app wants the rest of the body.
        self.writable: asyncio.Event | None = None  # None unless the caller is behind.
        self.task: asyncio.Task[None] | None = None  # Once the app has had to wait.
        self._settings, self._metrics = settings, metrics
        self._app: ASGIApp = config.loaded_app
        self._app_state = app_state
        self._cycle: Cycle | None = None  # Until it is answered and its body has arrived.
        self._unread = 0  # Of a body whose length is known.
        self._chunked: ChunkedBody | None = None
        self._next = b""  # What has arrived of the next request.
        self._is_answering = self._closing = self._has_sent_all = False
        self._idle_ticks = self._stalled_ticks = self._written = self._sent_before = 0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # Only without TLS are the socket's bytes those of the requests.
        sock = transport.get_extra_info("socket")
        self._descriptor: int | None = None if is_ssl(self.transport) else sock.fileno()
        self._scope: dict[str, Any] = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.3"},
            "server": get_local_addr(self.transport),
            "client": get_remote_addr(self.transport),
            "scheme": "https" if is_ssl(self.transport) else "http",
            "root_path": "",
        }
        self.state.connections.add(cast(Any, self))
        self._timer = self.loop.call_later(_TICK, self._tick)
        limit = self._settings.max_connections
        if len(self.state.connections) > limit:
            detail = f"The server has its limit of {limit} connections (NDOPS_MAX_CONNECTIONS)."
            self._refuse(StatusError(503, detail))

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = True
        self.closed.set_result(None)
        self.state.connections.discard(cast(Any, self))
        self._timer.cancel()
        self.resume_writing()
        if self._cycle is not None:
            self._cycle.wake()
        self._cycle = self._chunked = None

    def shutdown(self) -> None:
        """uvicorn's call to stop. A request may be on its way, so `_tick` does the closing."""
        self._idle_ticks = 0

    # Reading

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.target[: turns.READ_BYTES] if self.target else _SCRATCH

    def buffer_updated(self, nbytes: int) -> None:
        if self.target and self._cycle is not None:
            self.target = self.target[nbytes:]
            self._unread -= nbytes
            if not self._unread:
                self._end_body(self._cycle)
            elif nbytes == turns.READ_BYTES:
                turns.wait_for_turn(self.transport)
        else:
            self._feed(_SCRATCH[:nbytes].tobytes())

    def read_now(self) -> None:
        """Fill `target` from what the kernel holds, which spares a turn of the loop, and go on."""
        self.transport.resume_reading()
        if self._descriptor is not None and self.target and not self.transport.is_closing():
            with suppress(OSError):  # The transport's own read will meet any real fault.
                self.buffer_updated(os.readv(self._descriptor, [self.get_buffer(0)]))

    def eof_received(self) -> bool:
        """The caller has left, or has closed only its sending side and waits for the reply.

        Only a write tells which, by drawing a reset. Returns whether to stay open.
        """
        cycle = self._cycle
        if cycle is None or not cycle.complete or self._closing or self._descriptor is None:
            return False
        self._has_sent_all = True
        cycle.send_ahead()
        self._look_for_reset(_FIRST_LOOK)
        return True

    def _look_for_reset(self, pause: float) -> None:
        if self.transport.is_closing():
            return
        sock = self.transport.get_extra_info("socket")
        if sock.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            self.transport.abort()
        else:
            self.loop.call_later(pause, self._look_for_reset, min(2 * pause, _TICK))

    def _feed(self, data: bytes) -> None:
        if self._closing:
            return
        try:
            if self._cycle is None:
                self._feed_head(data)
            elif not self._cycle.complete:
                self._feed_body(self._cycle, data)
            else:
                self._next += data
        except StatusError as error:
            self._refuse(error)
            return
        if self._holds_enough():
            self.transport.pause_reading()

    def _holds_enough(self) -> bool:
        """Of what the app has yet to take. Until then we read on, to see a disconnect."""
        cycle = self._cycle
        if cycle is None or self._closing:
            return False
        return len(self._next) > MAX_HEAD_BYTES if cycle.complete else bool(cycle.chunks)

    def _feed_head(self, data: bytes) -> None:
        earlier = self._next
        data = earlier + data if earlier else data.lstrip(b"\r\n")
        end = data.find(b"\r\n\r\n", len(earlier) - 3 if len(earlier) > 3 else 0, MAX_HEAD_BYTES)
        if end >= 0:
            self._begin(messages.parse_head(data[: end + 4]), data[end + 4 :])
        elif len(data) >= MAX_HEAD_BYTES:
            raise StatusError(431, f"The request's headers take more than {MAX_HEAD_BYTES} bytes.")
        else:
            self._next = data
            if not earlier and self._next:
                self._idle_ticks = 0
                Head(data)  # Refuses at once what can never become HTTP, such as TLS.

    def _begin(self, head: Head, rest: bytes) -> None:
        self._next = b""
        lone_caller.note_request(id(self))
        if len(rest) == head.length:
            self._cycle = cycle = Cycle(self, head, rest, True)
        else:
            self._cycle = cycle = Cycle(self, head, b"", False)
            self._unread = head.length or 0
            self._chunked = ChunkedBody(cycle.add) if head.length is None else None
            self._feed_body(cycle, rest)
        scope = self._scope | head.scope
        scope["headers"] = head.headers.copy()
        scope["state"] = self._app_state.copy()
        scope["extensions"] = {EXTENSION: cycle}
        self._is_answering = True
        if task := eager.start(self._answer(cycle, scope)):
            self.task = task
            self.state.tasks.add(task)

    def _feed_body(self, cycle: Cycle, data: bytes) -> None:
        if self._chunked is None:
            body, self._next = data[: self._unread], data[self._unread :]
            self._unread -= len(body)
            if body:
                cycle.add(body)
            complete = not self._unread
        else:
            self._chunked.feed(data)
            complete = self._chunked.complete
            if self._chunked.overran:
                cycle.keep_alive = False
        if complete:
            self._end_body(cycle)

    def _end_body(self, cycle: Cycle) -> None:
        cycle.complete = True
        cycle.wake()
        if cycle.answered and not self._is_answering:
            self._go_on()

    # Answering

    async def _answer(self, cycle: Cycle, scope: Scope) -> None:
        try:
            await self._app(scope, cycle.receive, cycle.send)
        except Exception:
            logger.exception("The app failed")
        finally:
            self.state.tasks.discard(self.task)
            self.task, self._is_answering = None, False
            self._idle_ticks = 0
            if self.lost:
                pass
            elif not (cycle.answered and cycle.keep_alive):
                self._close(linger=not cycle.complete or self._has_unread_requests())
            elif cycle.complete:
                self._go_on()
            else:
                # The caller may be unable to read our refusal until it has sent its whole body.
                cycle.chunks.clear()
                self.transport.resume_reading()

    def _go_on(self) -> None:
        if self._next:  # In a turn of its own, so that other callers get theirs.
            self.loop.call_soon(self._take_next)
        else:
            self._take_next()
            if lone_caller.connection:
                lone_caller.note_reply()

    def _take_next(self) -> None:
        if self.lost:
            return
        waiting, self._next = self._next, b""
        self._cycle = self._chunked = None
        if waiting:
            self._feed(waiting)
        if self._has_sent_all:
            if self._cycle is None or not self._cycle.complete:
                self.transport.close()
        elif not self._holds_enough():
            self.transport.resume_reading()

    def _has_unread_requests(self) -> bool:
        return bool(self._next) or (self._chunked is not None and self._chunked.overran)

    def write(self, data: bytes) -> None:
        if not (self._closing or self.lost):
            self._written += len(data)
            self.transport.write(data)

    async def write_parts(self, parts: Sequence[Buffer]) -> None:
        for batch in messages.in_batches(parts, _WRITE_BYTES):
            if self.writable is not None:
                await self.writable.wait()
            if self._closing or self.transport.is_closing():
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

    def _refuse(self, error: StatusError) -> None:
        """Answer for a request that the app cannot be given, then close."""
        if self._cycle is None or not self._cycle.answered:
            (body,), headers, status = problems.as_problem(error)
            if not self._is_answering:  # Otherwise the app counts it.
                self._metrics.count("", "", status)
                logger.info("%s", error.detail, extra={"fields": {"status": status}})
            headers += [(b"content-length", b"%d" % len(body)), (b"connection", b"close")]
            self.write(messages.reply_head(status, headers) + b"\r\n\r\n" + body)
        self._close(linger=not self._is_answering)

    def _close(self, linger: bool) -> None:
        """Closing on unread bytes resets the connection, and the caller may lose our reply."""
        self._closing = True
        self._idle_ticks = 0
        if not linger or self._has_sent_all:
            self.transport.close()
        elif not self.transport.is_closing():
            self.transport.resume_reading()
            if self.transport.can_write_eof():
                self.transport.write_eof()

    def _tick(self) -> None:
        self._timer = self.loop.call_later(_TICK, self._tick)
        unsent = self.transport.get_write_buffer_size()
        sent = self._written - unsent
        if (unsent or self.writable) and sent - self._sent_before < MIB:
            self._stalled_ticks += 1
            if self._stalled_ticks * _TICK > self._settings.body_timeout:
                self.transport.abort()
            return
        self._stalled_ticks, self._sent_before = 0, sent
        if not self._is_answering:
            self._idle_ticks += 1
            self._close_if_idle_for((self._idle_ticks - 1) * _TICK)

    def _close_if_idle_for(self, seconds: float) -> None:
        settings, draining = self._settings, self.state.lame_duck
        if self._closing or self._cycle is not None:
            if seconds >= settings.body_timeout:
                self.transport.close()
        elif self._next:
            if seconds >= settings.body_timeout:
                detail = f"The headers took over {settings.body_timeout:g} s (NDOPS_BODY_TIMEOUT)."
                self._refuse(StatusError(408, detail))
        elif seconds >= (_TICK if draining else settings.keep_alive):
            self.transport.close()
