"""A connection on asyncio's event loop."""

import asyncio
import socket
from typing import Self, cast

from ndops.formats import Buffer
from ndops.transport.endpoint import CONNECT_SECONDS, Endpoint
from ndops.transport.reply import SCRATCH_BYTES, Reply

# asyncio copies what the socket does not take at once, so a body is handed over in slices.
_SLICE_BYTES = 2**20


class AsyncConnection(asyncio.BufferedProtocol):
    def __init__(self, patience: float | None) -> None:
        self._patience, self._loop = patience, asyncio.get_running_loop()
        self._scratch = memoryview(bytearray(SCRATCH_BYTES))
        self._reply: Reply | None = None
        self._failure: OSError | None = None
        self._is_paused = False
        self._changed = asyncio.Event()

    @classmethod
    async def open(cls, endpoint: Endpoint) -> Self:
        connection = cls(endpoint.patience)
        async with asyncio.timeout(CONNECT_SECONDS):
            await connection._loop.create_connection(
                lambda: connection, endpoint.host, endpoint.port, ssl=endpoint.tls
            )
        return connection

    async def exchange(self, message: list[Buffer]) -> Reply:
        self._reply = reply = Reply(self._scratch)
        try:
            async with asyncio.timeout(self._patience):
                was_sent = await self._send(message, reply)
                while not reply.complete:
                    await self._change()
        finally:
            self._reply = None
        reply.keep_alive &= was_sent
        return reply

    async def _send(self, message: list[Buffer], reply: Reply) -> bool:
        for piece in message:
            for start in range(0, len(piece), _SLICE_BYTES):
                while self._is_paused and not reply.complete:
                    await self._change()
                if reply.complete or self._transport.is_closing():
                    return False
                self._transport.write(memoryview(piece)[start : start + _SLICE_BYTES])
        return True

    async def _change(self) -> None:
        if self._failure:
            raise self._failure
        self._changed.clear()
        await self._changed.wait()

    def fileno(self) -> int:
        """-1 once it is closed, and for any loop but its own, as in a second `asyncio.run`."""
        is_usable = self._loop is asyncio.get_running_loop() and not self._failure
        return self._fileno if is_usable and not self._transport.is_closing() else -1

    def close(self) -> None:
        if self._loop.is_closed():
            del self._transport  # No loop will call it again; it closes its socket when freed.
        else:
            self._loop.call_soon_threadsafe(self._transport.abort)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        raw = transport.get_extra_info("socket")
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._fileno: int = raw.fileno()

    def get_buffer(self, sizehint: int) -> memoryview:
        reply = self._reply
        return reply.buffer() if reply and not reply.complete else self._scratch

    def buffer_updated(self, nbytes: int) -> None:
        try:
            if self._reply is None or self._reply.complete:
                raise ConnectionError("the connection closed")
            self._reply.received(nbytes)
        except ConnectionError as error:
            self._failure = self._failure or error
            self._transport.abort()
        if self._failure or (self._reply and self._reply.complete):
            self._changed.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.buffer_updated(0)

    def pause_writing(self) -> None:
        self._is_paused = True

    def resume_writing(self) -> None:
        self._is_paused = False
        self._changed.set()
