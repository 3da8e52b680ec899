"""The command, its workers and their signals."""

import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from service.cli import main
from service.launch import running_server
from tests.service.waiting import wait_for


def call(server, size=1):
    """On a connection of its own, so that calls spread over the workers."""
    body = {"inputs": [[9] * size]}
    response = httpx.post(
        f"{server.url}/ops/relu6", json=body, timeout=60, trust_env=False, verify=False
    )
    assert response.json()["outputs"][0]["data"] == [6] * size


def workers(server):
    return psutil.Process(server.process.pid).children()


def is_listening(server):
    with socket.socket() as sock:
        return sock.connect_ex(server.address) == 0


def test_metrics_add_up_over_workers_and_outlive_them():
    with running_server("--workers=2") as server:
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(call, [server] * 20))
        httpx.get(f"{server.url}/metrics", timeout=60, trust_env=False)
        dead = workers(server)
        for worker in dead:
            worker.kill()
        wait_for(lambda: len(set(workers(server)) - set(dead)) == 2)
        call(server)
        text = httpx.get(f"{server.url}/metrics", timeout=60, trust_env=False).text
    families = text_string_to_metric_families(text)
    values = {s.name: s.value for f in families for s in f.samples if s.labels.get("op") == "relu6"}
    assert values["ndops_requests_total"] == values["ndops_compute_seconds_count"] == 21


def test_a_dead_workers_bytes_are_no_longer_in_flight():
    def bytes_in_flight():
        text = httpx.get(f"{server.url}/metrics", timeout=60, trust_env=False).text
        return float(text.partition("\nndops_bytes_in_flight ")[2].split()[0])

    with running_server("--workers=2") as server, socket.create_connection(server.address) as sock:
        head = (
            "POST /ops/relu6 HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 900000"
        )
        sock.sendall(f"{head}\r\n\r\n[".encode())
        wait_for(lambda: bytes_in_flight() == 900_000)
        dead = workers(server)
        for worker in dead:
            worker.kill()
        wait_for(lambda: len(set(workers(server)) - set(dead)) == 2)
        assert bytes_in_flight() == 0


def test_sigterm_loses_no_request_that_connected():
    def call_until_refused(size):
        try:
            while True:
                call(server, size)
                answered.append(size)
        except httpx.ConnectError:
            return

    answered = []
    with running_server("--workers=2") as server, ThreadPoolExecutor(4) as threads:
        callers = [threads.submit(call_until_refused, size) for size in (1, 1, 1, 100_000)]
        try:
            wait_for(lambda: 100_000 in answered)
        finally:
            server.process.send_signal(signal.SIGTERM)
        assert [caller.exception() for caller in callers] == [None] * 4
        assert server.process.wait(30) == 0


def test_a_draining_server_is_not_ready_but_still_answers():
    with running_server("--workers=1", "--drain-delay=60") as server:
        call(server)
        server.process.terminate()
        wait_for(lambda: httpx.get(f"{server.url}/readyz", trust_env=False).status_code == 503)
        call(server)
        server.process.kill()
        wait_for(lambda: not is_listening(server))


def test_help_loads_neither_the_server_nor_the_ops():
    command = [sys.executable, "-Ximporttime", "-m", "service", "serve", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition(" ")[2] for line in result.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"fastapi", "uvicorn", "numpy"}


@pytest.mark.parametrize(
    ("flags", "env", "cause"),
    [
        (["--port=http"], {}, "--port (NDOPS_PORT) is 'http'"),
        ([], {"NDOPS_MAX_BODY_BYTES": "lots"}, "NDOPS_MAX_BODY_BYTES"),
        (["--no-auth"], {"NDOPS_TOKEN": "secret"}, "choose one"),
    ],
)
def test_a_bad_setting_is_named(flags, env, cause):
    result = CliRunner().invoke(main, ["serve", *flags], env=env)
    assert result.exit_code == 2
    assert cause in result.output
    assert "secret" not in result.output


def test_a_port_in_use_is_one_line(server):
    command = [sys.executable, "-m", "service", "serve", f"--port={server.address[1]}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert "in use" in result.stderr
