"""Connections that are open and not in use."""

import os
import selectors
from typing import Protocol


class Poolable(Protocol):
    def fileno(self) -> int: ...
    def close(self) -> None: ...


class Pool[Connection: Poolable]:
    """Safe to share among threads, since it only pops from and appends to a list."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []
        self._owner = os.getpid()

    def take(self, must_be_alive: bool) -> Connection | None:
        if self._owner != os.getpid():  # After a fork, the parent would read our replies.
            self._idle, self._owner = [], os.getpid()
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            if connection.fileno() >= 0 and not (must_be_alive and _is_readable(connection)):
                return connection
            connection.close()

    def release(self, connection: Connection, is_reusable: bool) -> None:
        if is_reusable:
            self._idle.append(connection)
        else:
            connection.close()

    def close(self) -> None:
        while connection := self.take(must_be_alive=False):
            connection.close()


def _is_readable(connection: Poolable) -> bool:
    """An idle connection has something to read only if the server has closed it."""
    with selectors.DefaultSelector() as selector:
        selector.register(connection.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))
