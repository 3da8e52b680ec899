"""One request and its reply, as the app sees them."""

import asyncio
from typing import TYPE_CHECKING

from starlette.types import Message

from service.transport.lone_caller import lone_caller
from service.transport.messages import STATUS_LINE_START, Head, reply_head

if TYPE_CHECKING:
    from service.transport.connection import Connection

EXTENSION = "ndops.cycle"


class Cycle:
    def __init__(
        self, connection: Connection, request: Head, arrived: bytes, complete: bool
    ) -> None:
        self._connection = connection
        self._request = request
        self.keep_alive = request.keep_alive
        self.chunks = [arrived] if arrived else []
        self.complete = complete  # The whole body has arrived.
        self.answered = self._body_was_taken = self._was_asked_for_body = False
        self._head = b""
        self._sent_ahead: int | None = 0  # Bytes of the status line; None once the reply begins.
        self._waiter: asyncio.Future[None] | None = None

    @property
    def draining(self) -> bool:
        return self._connection.state.lame_duck

    @property
    def abandoned(self) -> bool:
        return self._connection.lost

    @property
    def is_alone(self) -> bool:
        """Whether the worker has no other request, and its last came from this caller too."""
        connection = self._connection
        return lone_caller.connection == id(connection) and connection.state.tasks <= {
            connection.task
        }

    def take_body(self) -> bytes:
        """The bytes of the body that have arrived and were not taken before."""
        body = b"".join(self.chunks)
        self.chunks.clear()
        self._body_was_taken = self.complete
        return body

    async def receive(self) -> Message:
        connection = self._connection
        if self._awaits_continue():
            self._was_asked_for_body = True
            connection.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while not (connection.lost or self.answered):
            if self.chunks or (self.complete and not self._body_was_taken):
                body = self.take_body()
                return {"type": "http.request", "body": body, "more_body": not self.complete}
            if not self.complete:
                connection.transport.resume_reading()
            await self._woken()
        return {"type": "http.disconnect"}

    async def read_into(self, rest: memoryview, seconds: float) -> int:
        """Fill `rest`, which is as long as what is left of the body, for `seconds` at most."""
        connection = self._connection
        arrived = self.take_body()
        rest[: len(arrived)] = arrived
        if self.complete or connection.lost:
            return len(arrived)
        connection.target = rest[len(arrived) :]
        try:
            connection.read_now()
            if not self.complete:
                timer = connection.loop.call_later(seconds, self.wake)
                try:
                    await self._woken()
                finally:
                    timer.cancel()
        finally:
            missing, connection.target = len(connection.target), None
        self._body_was_taken = not missing
        return len(rest) - missing

    async def send(self, message: Message) -> None:
        """A start message may hold the whole body as `parts`, which are sent without a copy."""
        connection = self._connection
        if message["type"] == "http.response.start":
            head = self._build_head(message)
            parts = message.get("parts")
            if parts is None:
                self._head = head
                return
        else:
            head, self._head = self._head, b""
            parts = [message.get("body", b"")]
        if self._request.scope["method"] == "HEAD":
            connection.write(head)
        elif len(parts) == 1 and type(parts[0]) is bytes:
            connection.write(head + parts[0])
        else:
            await connection.write_parts([head, *parts])
        if connection.writable is not None:
            await connection.writable.wait()
        self.answered = "more_body" not in message or not message["more_body"]
        if self._waiter is not None:
            self.wake()

    def send_ahead(self) -> None:
        """Send the bytes with which every reply starts."""
        if self._sent_ahead == 0:
            self._sent_ahead = len(STATUS_LINE_START)
            self._connection.write(STATUS_LINE_START)

    def add(self, chunk: bytes) -> None:
        if not self.answered:
            self.chunks.append(chunk)
            self.wake()

    def wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _woken(self) -> asyncio.Future[None]:
        self._waiter = self._connection.loop.create_future()
        return self._waiter

    def _awaits_continue(self) -> bool:
        return self._request.expects_continue and not (self.complete or self._was_asked_for_body)

    def _build_head(self, message: Message) -> bytes:
        status, state = message["status"], self._connection.state
        head = reply_head(status, [*state.default_headers, *message.get("headers", ())])
        ends_by_closing = b"\ncontent-length:" not in head and status not in (204, 304)
        body_may_never_come = not self.complete and (self._awaits_continue() or status == 408)
        if ends_by_closing or body_may_never_come or state.lame_duck:
            self.keep_alive = False
        head, self._sent_ahead = head[self._sent_ahead :], None
        return head + (b"\r\n\r\n" if self.keep_alive else b"\r\nconnection: close\r\n\r\n")
