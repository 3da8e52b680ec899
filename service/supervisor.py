"""The parent process: it opens the socket, starts the workers and replaces any that dies.

It loads neither the ops nor the web framework, so it is small, and safe to fork.
"""

import logging
import mmap
import multiprocessing
import os
import resource
import secrets
import signal
import socket
import ssl
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from pathlib import Path

from pydantic import SecretStr

from service import logs
from service.settings import Settings

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
METRICS_DIR_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
BACKLOG = 2048
# A worker exits with this when a replacement would fail in the same way.
CANNOT_START = 3
# Each call that writes to the store holds up to 32.
_OTHER_FILES = 16384
_RESTART_PAUSE = 0.1
# A worker's load until it is up, so that the others leave no connection to it.
_NOT_ACCEPTING = 2**24

logger = logging.getLogger("ndops")


def run(settings: Settings) -> int:
    """Serve until told to stop, and return the exit code."""
    logs.configure(settings.log_level)
    if settings.ssl_certfile:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.ssl_certfile, settings.ssl_keyfile)
    if settings.cache_dir:
        os.environ["NDOPS_CACHE_DIR"] = str(settings.cache_dir)
    _allow_open_files(settings.max_connections + _OTHER_FILES)
    with ExitStack() as cleanup:
        listener = cleanup.enter_context(_listen(settings))
        if settings.uds:
            cleanup.callback(settings.uds.unlink, missing_ok=True)
        if settings.lacks_token:
            token = secrets.token_urlsafe(32)
            settings = settings.model_copy(update={"token": SecretStr(token)})
            print(f"ndops: no token was set, so this run uses NDOPS_TOKEN={token}", file=sys.stderr)
        if settings.workers > 1:
            directory = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="ndops-metrics-"))
            os.environ[METRICS_DIR_VARIABLE] = directory
        logs.announce(f"Listening on {_url(settings, listener)}")
        return _Supervisor(settings, listener).run()


class _Supervisor:
    def __init__(self, settings: Settings, listener: socket.socket) -> None:
        self._settings = settings
        self._listener = listener
        self._workers: dict[int, BaseProcess] = {}
        self._loads = memoryview(mmap.mmap(-1, 4 * settings.workers)).cast("i")
        self._stopping = False

    def run(self) -> int:
        for number in STOP_SIGNALS:
            signal.signal(number, self._stop)
        for place in range(self._settings.workers):
            self._start_worker(place)
        code = 0
        while self._workers:
            # A dead worker's children may hold its sentinel open, so look again now and then.
            wait([worker.sentinel for worker in self._workers.values()], timeout=0.5)
            for place, worker in list(self._workers.items()):
                if worker.is_alive():
                    continue
                del self._workers[place]
                if worker.exitcode == CANNOT_START:
                    code = 1
                    self._stop()
                elif not self._stopping:
                    self._replace(worker, place)
        return code

    def _start_worker(self, place: int) -> None:
        # Until the worker is listed a signal would miss it, and it would inherit our handler.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        if not self._stopping:
            self._loads[place] = _NOT_ACCEPTING
            arguments = (self._settings, self._listener, self._loads, place)
            worker = multiprocessing.get_context("fork").Process(target=_work, args=arguments)
            worker.start()
            self._workers[place] = worker
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _replace(self, worker: BaseProcess, place: int) -> None:
        logger.error("Worker %s ended with code %s; starting another", worker.pid, worker.exitcode)
        if METRICS_DIR_VARIABLE in os.environ:
            _forget_gauges(worker.pid)
        time.sleep(_RESTART_PAUSE)
        self._start_worker(place)

    def _stop(self, number: int = signal.SIGTERM, frame: object = None) -> None:
        impatient = self._stopping and number == signal.SIGINT
        self._stopping = True
        # While this copy is open, the kernel accepts connections that nobody will answer.
        self._listener.close()
        for worker in self._workers.values():
            if impatient:
                worker.kill()
            else:
                worker.terminate()


def _forget_gauges(pid: int | None) -> None:
    for path in Path(os.environ[METRICS_DIR_VARIABLE]).glob(f"gauge_live*_{pid}.db"):
        path.unlink()


def _work(settings: Settings, listener: socket.socket, loads: memoryview, place: int) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)  # Not the supervisor's; uvicorn sets its own.
    try:
        from service.worker import Worker

        worker = Worker(settings, listener, loads, place)
    except Exception:
        logger.exception("The worker cannot start")
        sys.exit(CANNOT_START)
    worker.work()


def _listen(settings: Settings) -> socket.socket:
    if settings.uds is None:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        return socket.create_server((settings.host, settings.port), family=family, backlog=BACKLOG)
    with socket.socket(socket.AF_UNIX) as probe:
        if settings.uds.is_socket() and probe.connect_ex(str(settings.uds)) != 0:
            settings.uds.unlink()  # Left by a server that was killed.
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(settings.uds))
    settings.uds.chmod(0o660)
    listener.listen(BACKLOG)
    return listener


def _url(settings: Settings, listener: socket.socket) -> str:
    if settings.uds:
        return f"unix:{settings.uds}"
    host, port = listener.getsockname()[:2]
    scheme = "https" if settings.ssl_certfile else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        with suppress(ValueError, OSError):
            wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
