"""One server process: uvicorn around the app, with our own connections and a lossless drain."""

import asyncio
import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
from functools import partial

import uvicorn

from ops_core.kernels import pool
from service import logs
from service.app import create_app
from service.settings import Settings
from service.supervisor import STOP_SIGNALS
from service.transport.acceptor import Acceptor
from service.transport.connection import Connection

# How long the event loop waits for the GIL while a pool thread runs Python; the default is 5 ms.
_SWITCH_INTERVAL = 0.0002


class Worker(uvicorn.Server):
    def __init__(
        self, settings: Settings, listener: socket.socket, loads: memoryview, place: int
    ) -> None:
        pool.set_thread_count(settings.thread_count())
        app = create_app(settings)
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="on",
            log_config=None,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=settings.drain_timeout,
            ssl_certfile=settings.ssl_certfile,
            ssl_keyfile=settings.ssl_keyfile,
        )
        config.load()
        super().__init__(config)
        self._settings, self._metrics = settings, app.service.metrics
        self._make_acceptor = partial(Acceptor, listener, loads, place)

    def work(self) -> None:
        # What is loaded by now lives for ever, so collections need not walk it.
        gc.freeze()
        sys.setswitchinterval(_SWITCH_INTERVAL)
        threading.Thread(target=_end_with_parent, daemon=True).start()
        with logs.written_in_background():
            self.run(sockets=[])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
        await super().startup(sockets)
        shared = (
            self._settings,
            self._metrics,
            self.config,
            self.server_state,
            self.lifespan.state,
        )
        self._acceptor = self._make_acceptor(partial(Connection, *shared), self.config.ssl)

    async def on_tick(self, counter: int) -> bool:
        self._metrics.update_gauges()
        return await super().on_tick(counter)

    def handle_exit(self, sig: int, frame: object) -> None:
        # Ctrl-C reaches us twice, from the terminal and the supervisor, and must still drain.
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.server_state.lame_duck = True
        await asyncio.sleep(self._settings.drain_delay)
        await self._acceptor.close()
        await super().shutdown(sockets)


def _end_with_parent() -> None:
    """A killed supervisor must not leave workers behind that hold its port."""
    parent = multiprocessing.parent_process()
    if parent is not None:
        parent.join()
        os._exit(1)
