"""Reading a request's body into one buffer, within the limits on its size and its pace."""

import asyncio

from starlette.types import Receive

from ndops.errors import StatusError
from ndops.formats import SMALL_BYTES, Buffer
from ops_core.dtypes import UINT8
from ops_core.errors import LimitError
from ops_core.kernels import memory
from service.pool import Ticket
from service.settings import MIB, Settings
from service.transport import eager
from service.transport.cycle import Cycle

_ALIGNMENT = 64
# The field name "data" and the tag of long binary data, in msgpack. Four bytes of length follow.
_BINARY_DATA = b"\xa4data\xc6"
# Bodies leave the rest of the budget to outputs, so that the calls let in can finish.
_BUDGET_SHARE = 0.5


def caller_left() -> StatusError:
    return StatusError(499, "The caller closed the connection.")


def too_long(length: int, settings: Settings) -> LimitError:
    return LimitError(
        f"The body takes at least {length} bytes, above the limit of {settings.max_body_bytes} "
        "(NDOPS_MAX_BODY_BYTES)."
    )


class BodyReader:
    def __init__(
        self, receive: Receive, cycle: Cycle | None, ticket: Ticket, settings: Settings
    ) -> None:
        self._receive = receive
        self._cycle = cycle
        self._ticket = ticket
        self._settings = settings
        self._more = True
        self._deadline: float | None = None
        self._bytes_in_period = 0

    async def read(self, length: int | None, data_start: int | None = None) -> Buffer:
        if length is None or length <= SMALL_BYTES:
            return await self._read_growing()
        self._check_length(length)
        self._ticket.reserve(length, _BUDGET_SHARE)
        first = await self._next_chunk()
        body = _buffer_for(first, length, data_start)
        filled = _copy(first, body, 0)
        if self._cycle is not None and self._more:
            await self._fill_directly(self._cycle, body[filled:])
            return body
        while self._more:
            filled = _copy(await self._next_chunk(), body, filled)
        if filled != length:
            raise _wrong_length()
        return body

    async def _read_growing(self) -> Buffer:
        body = bytearray()
        while self._more:
            chunk = await self._next_chunk()
            self._check_length(len(body) + len(chunk))
            self._ticket.reserve(len(chunk))
            body += chunk
        return memoryview(body)

    async def _fill_directly(self, cycle: Cycle, rest: memoryview) -> None:
        while rest:
            count = await cycle.read_into(rest, self._settings.body_timeout)
            if cycle.abandoned:
                raise caller_left()
            if count < min(MIB, len(rest)):
                raise self._too_slow()
            rest = rest[count:]

    async def _next_chunk(self) -> bytes:
        if self._cycle is not None and self._cycle.chunks:
            message = await self._receive()  # It is there already, so needs no timer.
        else:
            if self._deadline is None or self._bytes_in_period >= MIB:
                self._deadline = asyncio.get_running_loop().time() + self._settings.body_timeout
                self._bytes_in_period = 0
            await eager.enter_task()
            try:
                async with asyncio.timeout_at(self._deadline):
                    message = await self._receive()
            except TimeoutError:
                raise self._too_slow() from None
        if message["type"] != "http.request":
            raise caller_left()
        self._more = message.get("more_body", False)
        chunk: bytes = message.get("body", b"")
        self._bytes_in_period += len(chunk)
        return chunk

    def _check_length(self, length: int) -> None:
        if length > self._settings.max_body_bytes:
            raise too_long(length, self._settings)

    def _too_slow(self) -> StatusError:
        return StatusError(
            408,
            f"The body arrived too slowly: each MiB of it may take "
            f"{self._settings.body_timeout:g} seconds (NDOPS_BODY_TIMEOUT).",
        )


def _buffer_for(first_chunk: bytes, length: int, data_start: int | None) -> memoryview:
    """Placed so that the first large tensor, if `first_chunk` shows one, starts on a cache line."""
    if data_start is None:
        found = first_chunk.find(_BINARY_DATA, 0, 1024)
        data_start = found + len(_BINARY_DATA) + 4 if found >= 0 else 0
    shift = -data_start % _ALIGNMENT
    return memory.empty((length + _ALIGNMENT,), UINT8)[shift : shift + length].data


def _copy(chunk: bytes, body: memoryview, start: int) -> int:
    end = start + len(chunk)
    if end > len(body):
        raise _wrong_length()
    body[start:end] = chunk
    return end


def _wrong_length() -> StatusError:
    return StatusError(400, "The body is not as long as its Content-Length says.")
