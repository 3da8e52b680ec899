"""HTTP/1.1 as real clients speak it, on raw sockets."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPResponse
from itertools import pairwise

import numpy as np
import pytest

from ndops import wire
from ndops.formats import MSGPACK
from service.launch import running_server
from tests.graph.building import document, node
from tests.service.waiting import wait_for

SMALL = b'{"inputs": [[9]]}'
LARGE = json.dumps({"inputs": [[9] * 100_000]}).encode()


@pytest.fixture(scope="module")
def strict_server():
    flags = ["--body-timeout=0.5", "--max-body-bytes=40MB", "--max-bytes-in-flight=50MB"]
    with running_server("--workers=1", *flags) as server:
        yield server


@contextmanager
def connected(server):
    with socket.create_connection(server.address, timeout=60) as sock:
        yield sock


def head(length, *headers, content_type="json"):
    framing = "transfer-encoding: chunked" if length is None else f"content-length: {length}"
    lines = [
        "POST /ops/relu6 HTTP/1.1",
        "host: localhost",
        f"content-type: application/{content_type}",
    ]
    return "\r\n".join([*lines, framing, *headers, "", ""]).encode()


def reply(sock):
    response = HTTPResponse(sock)
    response.begin()
    return response.status, json.loads(response.read())


def assert_answered(sock):
    status, answer = reply(sock)
    assert (status, set(answer["outputs"][0]["data"])) == (200, {6})


def until_closed(sock):
    return b"".join(iter(lambda: sock.recv(65536), b""))


def metric(server, sample):
    with connected(server) as sock:
        sock.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        values = until_closed(sock).decode().partition(f"\nndops_{sample} ")[2].split()
        return float(values[0]) if values else 0


def bytes_in_flight(server):
    return metric(server, "bytes_in_flight")


@pytest.mark.parametrize("body", [SMALL, LARGE], ids=["small", "large"])
class TestFraming:
    def test_an_offer_of_http2_is_declined_and_the_body_read(self, server, body):
        offer = ["connection: Upgrade, HTTP2-Settings", "upgrade: h2c", "http2-settings: AA"]
        with connected(server) as sock:
            for _ in range(2):
                sock.sendall(head(len(body), *offer) + body)
                assert_answered(sock)

    def test_a_chunked_body_is_read(self, server, body):
        chunks = [body[start : start + 7000] for start in range(0, len(body), 7000)]
        framed = b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])
        with connected(server) as sock:
            for _ in range(2):
                sock.sendall(head(None) + framed)
                assert_answered(sock)

    def test_a_caller_that_expects_100_gets_it(self, server, body):
        with connected(server) as sock:
            sock.sendall(head(len(body), "expect: 100-continue"))
            assert sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
            sock.sendall(body)
            assert_answered(sock)

    def test_a_request_may_arrive_in_pieces(self, server, body):
        request = head(len(body)) + body
        cuts = [0, 9, 40, len(request) - len(body), *range(len(request) - 9, len(request) + 1, 3)]
        with connected(server) as sock:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for start, end in pairwise(cuts):
                sock.sendall(request[start:end])
                time.sleep(0.01)
            assert_answered(sock)

    def test_pipelined_requests_are_answered_in_order(self, server, body):
        requests = [head(len(body), f"x-request-id: r{n}") + body for n in range(3)]
        with connected(server) as sock:
            sock.sendall(b"".join(requests) + b"HEAD /healthz HTTP/1.0\r\n\r\n")
            replies = until_closed(sock)
        assert replies.count(b"HTTP/1.1 200 OK") == 4
        assert replies.index(b"id: r0") < replies.index(b"id: r1") < replies.index(b"id: r2")
        assert replies.endswith(b"\r\n\r\n")

    def test_a_caller_that_closes_its_sending_side_gets_every_reply(self, server, body):
        with connected(server) as sock:
            sock.sendall((head(len(body)) + body + b"\r\n\r\n") * 2)
            sock.shutdown(socket.SHUT_WR)
            before, *replies = until_closed(sock).split(b"HTTP/1.1 200 OK")
        assert (before, [text.endswith(b"6.0]}]}") for text in replies]) == (b"", [True, True])

    def test_a_slow_body_gets_408(self, strict_server, body):
        with connected(strict_server) as sock:
            sock.sendall(head(len(body)) + body[:-1])
            status, problem = reply(sock)
            assert (status, sock.recv(1)) == (408, b"")
        assert "NDOPS_BODY_TIMEOUT" in problem["detail"]


@pytest.mark.parametrize(
    ("request_bytes", "status"),
    [
        (b"\x16\x03\x01 not http\r\n\r\n", 400),
        (b"CONNECT localhost:1 HTTP/1.1\r\n\r\n", 400),
        (head(5, "transfer-encoding: chunked"), 400),
        (head(None) + b"zz\r\n", 400),
        (head(0, "filler: " + "x" * 200_000), 431),
        (b"POST /ops/relu6 HTTP/1.1\r\nhost: loc", 408),
        (head(10**12, "expect: 100-continue"), 413),
    ],
    ids=range(7),
)
def test_a_broken_request_gets_a_problem_and_is_closed(strict_server, request_bytes, status):
    with connected(strict_server) as sock:
        sock.sendall(request_bytes)
        assert reply(sock)[1]["status"] == status
        assert sock.recv(1) == b""


def test_a_long_pipeline_is_answered_whole(server):
    with connected(server) as sock, ThreadPoolExecutor(1) as thread:
        replies = thread.submit(until_closed, sock)
        sock.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n" * 5000)
        sock.shutdown(socket.SHUT_WR)
        assert replies.result().count(b"HTTP/1.1 200 OK") == 5000
    assert b"alive" not in replies.result()


def test_a_request_that_never_reaches_a_route_is_counted(strict_server):
    sample = 'errors_total{op="",route="",status="400"}'
    before = metric(strict_server, sample)
    with connected(strict_server) as sock:
        sock.sendall(b"not http\r\n\r\n")
        assert reply(sock)[0] == 400
    assert metric(strict_server, sample) == before + 1


@pytest.mark.parametrize("afterwards", [b"", b"GET /healthz HTTP/1.1\r\n\r\n"])
def test_a_caller_that_leaves_during_a_call_stops_it(strict_server, afterwards):
    nodes = [node("matmul", [f"v{k}", "v0"], [f"v{k + 1}"]) for k in range(1000)]
    inputs = {"v0": wire.write_tensor(np.zeros((1000, 1000), np.float32))}
    request = {"graph": document(nodes, ["v1000"], v0="float32"), "inputs": inputs}
    body = b"".join(MSGPACK.encode(request))
    sample = 'errors_total{op="graph",route="/run",status="499"}'
    before = metric(strict_server, sample)
    with connected(strict_server) as sock:
        sock.sendall(head(len(body), content_type="msgpack").replace(b"ops/relu6", b"run"))
        sock.sendall(body)
        wait_for(lambda: metric(strict_server, "large_calls"))
        sock.sendall(afterwards)
    wait_for(lambda: bytes_in_flight(strict_server) == 0)
    assert metric(strict_server, sample) == before + 1


def test_a_caller_that_sends_all_of_a_refused_body_still_reads_the_refusal(strict_server):
    with connected(strict_server) as sock:
        sock.sendall(head(41_000_000) + bytes(41_000_000))
        status, problem = reply(sock)
        sock.sendall(head(len(SMALL)) + SMALL)
        assert_answered(sock)
    assert status == 413
    assert "NDOPS_MAX_BODY_BYTES" in problem["detail"]


def test_a_full_budget_refuses_large_calls_until_the_caller_leaves():
    with running_server("--workers=1", "--max-bytes-in-flight=1MB") as server:
        with connected(server) as holder, connected(server) as sock:
            holder.sendall(head(900_000) + b"[")
            wait_for(lambda: bytes_in_flight(server) >= 900_000)
            sock.sendall(head(len(LARGE)) + LARGE)
            assert reply(sock)[0] == 503
            sock.sendall(head(len(SMALL)) + SMALL)
            assert_answered(sock)
        wait_for(lambda: bytes_in_flight(server) == 0)


def test_a_caller_that_never_reads_its_reply_is_dropped(strict_server):
    request = {"inputs": [wire.write_tensor(np.zeros(5_000_000, np.float32))]}
    body = b"".join(MSGPACK.encode(request))
    with connected(strict_server) as sock:
        sock.sendall(head(len(body), content_type="msgpack") + body)
        assert sock.recv(12) == b"HTTP/1.1 200"
        wait_for(lambda: bytes_in_flight(strict_server) == 0)


def test_connections_past_the_limit_get_503():
    with running_server("--workers=1", "--max-connections=1") as server, connected(server) as first:
        first.sendall(head(len(SMALL)) + SMALL)
        assert_answered(first)
        with connected(server) as second:
            second.sendall(head(len(SMALL)) + SMALL)
            assert reply(second)[0] == 503
