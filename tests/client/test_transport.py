"""Connections that close, refuse or answer oddly."""

import asyncio
import shutil
import socket
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import ndops
from ndops.formats import MSGPACK
from ndops.transport.reply import SCRATCH_BYTES, Reply
from service.launch import running_server
from tests.service.certificates import make_certificate

(BODY,) = MSGPACK.encode({"outputs": [{"dtype": "int8", "shape": [], "data": b"\7"}]})
HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/msgpack\r\n"
OK = HEAD + b"Content-Length: %d\r\n\r\n" % len(BODY) + BODY
BUSY = b"HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n"
STORE = {"output": "kept"}


class ThenClose(bytes):
    pass


@contextmanager
def scripted(*replies):
    """A server that gives these replies in turn."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.paths.append(self.path)
            reply = replies[len(server.paths) - 1]
            self.wfile.write(reply)
            if isinstance(reply, ThenClose):
                self.close_connection = True
                self.connection.shutdown(socket.SHUT_RDWR)
                server.has_closed.set()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.has_closed = [], threading.Event()
        server.url = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr("ndops.request._FIRST_PAUSE", 0.001)


@pytest.mark.parametrize(
    "reply",
    [
        HEAD + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(BODY), BODY),
        ThenClose(HEAD + b"\r\n" + BODY),
        b"HTTP/1.1 103 Early Hints\r\nLink: </x>\r\n\r\n" + OK,
    ],
)
def test_replies_as_a_proxy_frames_them(connect, reply):
    with scripted(reply, reply) as server:
        client = connect(server.url + "/behind/")
        assert client.execute("x", []) == client.execute("x", []) == [7]
    assert server.paths == ["/behind/ops/x"] * 2


def test_a_reply_may_arrive_a_byte_at_a_time():
    reply = Reply(memoryview(bytearray(SCRATCH_BYTES)))
    for byte in OK:
        assert not reply.complete
        reply.buffer()[0] = byte
        reply.received(1)
    assert (reply.complete, bytes(reply.body)) == (True, BODY)


def test_a_503_is_retried_a_few_times_unless_the_call_stores(connect):
    with scripted(BUSY, BUSY, OK, *[BUSY] * 4) as server:
        client = connect(server.url, retries=2)
        assert client.execute("x", []) == [7]
        for store, requests in ((None, 6), (STORE, 7)):
            with pytest.raises(ndops.OverloadedError):
                client.execute("x", [], store=store)
            assert len(server.paths) == requests


@pytest.mark.parametrize("store", [None, STORE])
def test_a_connection_closed_while_idle_is_replaced(connect, store):
    with scripted(ThenClose(OK), OK) as server:
        client = connect(server.url)
        client.execute("x", [])
        assert server.has_closed.wait(10)
        assert client.execute("x", [], store=store) == [7]
    assert len(server.paths) == 2


def test_a_call_that_stores_is_not_repeated_when_its_reply_is_lost(connect):
    with scripted(OK, ThenClose(), OK, ThenClose()) as server:
        client = connect(server.url)
        assert client.execute("x", []) == client.execute("x", []) == [7]
        with pytest.raises(ndops.UnreachableError, match="may or may not"):
            client.execute("x", [], store=STORE)
    assert len(server.paths) == 4


@pytest.mark.parametrize("reply", [OK[:-1], b"SSH-2.0\r\n", b""])
def test_a_broken_reply_is_an_error(connect, reply):
    with scripted(ThenClose(reply)) as server, pytest.raises(ndops.UnreachableError):
        connect(server.url).execute("x", [])


def test_a_silent_server_times_out(connect, monkeypatch):
    monkeypatch.setattr("ndops.transport.endpoint._GRACE_SECONDS", 0)
    with scripted(b"") as server, pytest.raises(ndops.UnreachableError, match="timed out"):
        connect(server.url, timeout=0.1).execute("x", [])


def test_a_cancelled_call_does_not_leave_its_reply_to_the_next():
    async def calls(server):
        async with ndops.AsyncClient(server.url) as client:
            first = asyncio.create_task(client.execute("x", []))
            while not server.paths:
                await asyncio.sleep(0.001)
            first.cancel()
            await asyncio.wait([first])
            return await client.execute("x", [])

    with scripted(OK[:-3], OK) as server:
        assert asyncio.run(calls(server)) == [7]


@pytest.mark.parametrize(
    ("url", "token"),
    [("ftp://localhost", None), ("", None), ("me:secret@localhost", None), ("localhost", "a\r\nb")],
)
def test_a_bad_url_or_token_is_refused_before_connecting(url, token):
    with pytest.raises(ValueError, match=r"URL|header"):
        ndops.Client(url, token)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_token_and_early_refusals_with_and_without_tls(connect, scheme, tmp_path):
    flags, trust = ["--workers=1", "--token=sesame", "--max-body-bytes=8MB"], None
    if scheme == "https":
        certificate, key = make_certificate(tmp_path)
        flags += [f"--ssl-certfile={certificate}", f"--ssl-keyfile={key}"]
        trust = ssl.create_default_context(cafile=certificate)
    x = np.arange(1_500_000, dtype=np.float32)
    with running_server(*flags) as server:
        client = connect(server.url, "sesame\n", tls=trust)
        for size in (1, x.size, 1):
            client.put_tensor("x", x[:size])
            np.testing.assert_array_equal(client.get_tensor("x"), x[:size])
        with pytest.raises(ndops.LimitError, match="NDOPS_MAX_BODY"):
            client.put_tensor("x", np.zeros(2**23))
        assert client.health() == "alive"
        with pytest.raises(ndops.UnauthorizedError):
            connect(server.url, "wrong", tls=trust).put_tensor("x", x)
        if trust:
            with pytest.raises(ndops.UnreachableError, match="certificate"):
                connect(server.url, "sesame").health()
