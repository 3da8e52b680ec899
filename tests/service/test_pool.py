"""Admission, deadlines and cancellation, on routes whose work the test holds and lets go."""

import asyncio
import threading
import time
from contextlib import asynccontextmanager

import httpx
import numpy as np
import pytest

from ndops import wire
from ndops.formats import MSGPACK
from ops_core.kernels.pool import thread_count
from service.app import App
from service.pool import HEAVY_WORK
from service.routes import ROUTES
from service.routing import Route
from service.settings import Settings
from tests.service.waiting import wait_for

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Held:
    """An app whose own routes' calls run until `go` is set or they are cancelled."""

    def __init__(self, **settings):
        self.go = threading.Event()
        self.running = []
        routes = [
            Route("GET", f"/{handler.__name__}", handler)
            for handler in (self.large, self.compiling, self.decoding)
        ]
        self.app = App(Settings(**settings), [*ROUTES, *routes])

    async def large(self, exchange):
        def job():
            exchange.ticket.admit(HEAVY_WORK)
            exchange.ticket.reserve(10**6)
            self.hold(exchange.ticket)

        return await exchange.reply(await exchange.compute(job))

    async def compiling(self, exchange):
        def job():
            exchange.ticket.admit(HEAVY_WORK)
            with exchange.ticket.waiting():
                self.hold(exchange.ticket)

        return await exchange.reply(await exchange.compute(job))

    async def decoding(self, exchange):
        def job():
            exchange.meter(100_000, 1)
            self.hold(exchange.ticket)

        return await exchange.reply(await exchange.offload(job))

    def hold(self, ticket):
        self.running.append(ticket)
        try:
            while not self.go.is_set():
                ticket.check()
                time.sleep(0.002)
        finally:
            self.running.remove(ticket)

    async def until(self, *, running, large_calls):
        def reached():
            text = self.app.service.metrics.render().decode()
            return len(self.running) == running and f"\nndops_large_calls {large_calls}.0" in text

        await asyncio.to_thread(wait_for, reached)


@asynccontextmanager
async def holding(**settings):
    held = Held(**settings)
    transport = httpx.ASGITransport(held.app)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
        try:
            yield held, http
        finally:
            held.go.set()
    await held.until(running=0, large_calls=0)
    assert b"\nndops_bytes_in_flight 0.0" in held.app.service.metrics.render()


def start(http, path, count):
    return asyncio.gather(*(http.get(path) for _ in range(count)))


async def test_a_full_queue_refuses_large_calls_and_lets_small_ones_pass():
    threads = thread_count()
    async with holding(max_queue=2) as (held, http):
        accepted = start(http, "/large", threads + 2)
        await held.until(running=threads, large_calls=threads + 2)
        refused = await http.get("/large")
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert "NDOPS_MAX_QUEUE" in refused.json()["detail"]
        assert (await http.get("/readyz")).status_code == 503
        assert (await http.post("/ops/relu6", json={"inputs": [[1] * 37]})).status_code == 200
        held.go.set()
        assert {response.status_code for response in await accepted} == {200}


async def test_calls_that_wait_for_the_compiler_hold_no_thread():
    count = thread_count() + 3
    async with holding() as (held, http):
        waiting = start(http, "/compiling", count)
        await held.until(running=count, large_calls=count)
        large = start(http, "/large", 1)
        await held.until(running=count + 1, large_calls=count + 1)
        held.go.set()
        assert {response.status_code for response in await waiting + await large} == {200}


async def test_long_work_in_python_takes_turns_and_holds_no_compute_thread():
    threads = thread_count()
    async with holding() as (held, http):
        decoding = start(http, "/decoding", 3)
        await held.until(running=1, large_calls=3)
        large = start(http, "/large", threads)
        await held.until(running=1 + threads, large_calls=3 + threads)
        held.go.set()
        assert {response.status_code for response in await decoding + await large} == {200}


async def test_a_deadline_stops_running_and_queued_work():
    threads = thread_count()
    async with holding() as (held, http):
        response = await http.get("/large", headers={"x-request-timeout": "0.05"})
        assert response.status_code == 504
        await held.until(running=0, large_calls=0)
        running = start(http, "/large", threads)
        await held.until(running=threads, large_calls=threads)
        response = await http.get("/large", headers={"x-request-timeout": "0.05"})
        assert response.status_code == 504
        await held.until(running=threads, large_calls=threads)
        held.go.set()
        await running


async def test_a_disconnect_stops_the_work():
    async with holding() as (held, _):
        incoming, sent = asyncio.Queue(), asyncio.Queue()
        scope = {"type": "http", "method": "GET", "path": "/large", "headers": []}
        request = asyncio.create_task(held.app(scope, incoming.get, sent.put))
        await held.until(running=1, large_calls=1)
        incoming.put_nowait({"type": "http.disconnect"})
        await request
        await held.until(running=0, large_calls=0)


@pytest.mark.parametrize(
    ("setting", "tensor"),
    [
        ("max_body_bytes", wire.write_tensor(np.zeros(50_000))),
        ("max_bytes_in_flight", wire.write_tensor(np.zeros(50_000))),
        ("max_output_bytes", wire.write_tensor(np.zeros(50_000))),
        ("max_work", wire.write_tensor(np.zeros(50_000))),
        ("max_list_values", [0] * 50_000),
        ("max_list_values", [{}] * 50_000),
    ],
)
def test_a_call_past_a_limit_gets_413_with_the_settings_name(make_http, setting, tensor):
    http = make_http(**{setting: 40_000})
    body = b"".join(MSGPACK.encode({"inputs": [tensor]}))
    response = http.post("/ops/relu6", content=body, headers={"content-type": MSGPACK.media_type})
    assert response.status_code == 413
    assert f"NDOPS_{setting.upper()}" in response.json()["detail"]
    assert http.post("/ops/relu6", json={"inputs": [1]}).status_code == 200


def test_too_many_inputs_get_413(http):
    response = http.post("/ops/relu6", json={"inputs": [0] * 5000})
    assert response.status_code == 413
    assert "NDOPS_MAX_INPUTS" in response.json()["detail"]


def test_a_bug_gets_500_without_its_text_and_is_logged(caplog):
    async def broken(exchange):
        raise KeyError("private")

    async def get():
        transport = httpx.ASGITransport(App(Settings(), [Route("GET", "/", broken)]))
        async with httpx.AsyncClient(transport=transport) as http:
            return await http.get("http://localhost/", headers={"x-request-id": "mine"})

    response = asyncio.run(get())
    assert response.status_code == 500
    assert "mine" in response.json()["detail"]
    assert "private" not in response.text
    assert "private" in caplog.text
