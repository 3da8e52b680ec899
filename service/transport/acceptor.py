"""Taking connections from the socket that all workers share."""

import asyncio
import socket
import ssl
from collections.abc import Callable

from service.transport.connection import Connection

# A worker leaves a connection to one that has fewer, and looks this often whether its own turn has
# come. After so many looks in which nobody took any, the others are busy and it takes all.
_LOOK_SECONDS = 0.001
_MOST_LOOKS = 6
_PAUSE_AFTER_ERROR = 0.1
# The first worker takes this many connections before the others get any. A few callers are
# better off together: plans and buffers stay warm, and one pool shares out the CPUs.
_HEAD_START = 4


class Acceptor:
    """Left alone, whichever worker wakes first takes a caller's whole pool of connections.

    `loads` is shared between the workers and holds each one's number of connections, less its
    head start.
    """

    def __init__(
        self,
        listener: socket.socket,
        loads: memoryview,
        place: int,
        protocol: Callable[[], Connection],
        tls: ssl.SSLContext | None,
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._listener, self._loads, self._place = listener, loads, place
        self._protocol, self._tls = protocol, tls
        self._opening: set[asyncio.Task[None]] = set()
        self._paused: asyncio.TimerHandle | None = None
        listener.setblocking(False)
        loads[place] = -_HEAD_START if place == 0 else 0
        self._loop.add_reader(listener.fileno(), self._on_connection)

    async def close(self) -> None:
        """First takes what the kernel has accepted for us, which closing would reset."""
        self._loop.remove_reader(self._listener.fileno())
        if self._paused is not None:
            self._paused.cancel()
        while self._accept():
            pass
        self._listener.close()
        if self._opening:
            await asyncio.wait(self._opening, timeout=1)

    def _on_connection(self) -> None:
        if self._loads[self._place] > min(self._loads):
            self._pause(_LOOK_SECONDS)
        elif self._accept() is None:
            self._pause(_PAUSE_AFTER_ERROR)

    def _pause(self, seconds: float) -> None:
        self._loop.remove_reader(self._listener.fileno())
        self._paused = self._loop.call_later(seconds, self._look, sum(self._loads), 1)

    def _look(self, total_before: int, looks: int) -> None:
        if sum(self._loads) == total_before:
            if looks < _MOST_LOOKS:
                self._paused = self._loop.call_later(
                    _LOOK_SECONDS, self._look, total_before, looks + 1
                )
                return
            while self._accept():
                pass
        self._paused = None
        self._loop.add_reader(self._listener.fileno(), self._on_connection)

    def _accept(self) -> bool | None:
        """Whether there was a connection; None if the process is out of files or memory."""
        try:
            sock, _ = self._listener.accept()
        except BlockingIOError, ConnectionAbortedError:
            return False
        except OSError:
            return None
        self._loads[self._place] += 1
        task = self._loop.create_task(self._open(sock))
        self._opening.add(task)
        task.add_done_callback(self._opening.discard)
        return True

    async def _open(self, sock: socket.socket) -> None:
        connection = self._protocol()  # With TLS, uvloop would give back its own wrapper.
        try:
            await self._loop.connect_accepted_socket(lambda: connection, sock, ssl=self._tls)
        except OSError:  # A failed TLS handshake, or a caller that has left.
            self._count_closed(None)
        else:
            connection.closed.add_done_callback(self._count_closed)

    def _count_closed(self, _: object) -> None:
        self._loads[self._place] -= 1
