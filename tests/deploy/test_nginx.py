"""Three replicas behind nginx, with the configuration that the compose file uses."""

import contextlib
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from service.launch import running_server
from tests.deploy.callers import TOKEN, steady_calls, wait_until_ready

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("nginx"), reason="no nginx")]

SITE = Path(__file__).parents[2] / "docker" / "nginx" / "ndops.conf"
MAIN = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include ndops.conf;
}
"""


def replica(port=0):
    return running_server(f"--port={port}", "--workers=1", env={"NDOPS_TOKEN": TOKEN})


@contextlib.contextmanager
def nginx(folder, ports):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    (folder / "nginx.conf").write_text(MAIN)
    (folder / "ndops.conf").write_text(SITE.read_text().replace("8080", address))
    listed = SITE.with_name("replicas.conf").read_text().splitlines()[-1].replace(" resolve", "")
    lines = [listed.replace("ndops:8000", f"127.0.0.1:{port}") for port in ports]
    (folder / "replicas.conf").write_text("\n".join(lines))
    command = ["nginx", "-p", folder, "-c", folder / "nginx.conf", "-e", folder / "errors"]
    with subprocess.Popen(command) as process:
        try:
            wait_until_ready(f"http://{address}")
            yield f"http://{address}"
        finally:
            process.terminate()


def kill(server):
    supervisor = psutil.Process(server.process.pid)
    for process in (supervisor, *supervisor.children(recursive=True)):
        process.kill()


def test_every_call_is_answered_through_a_kill_and_a_rolling_restart(tmp_path):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(replica()) for _ in range(3)]
        for server in servers:
            wait_until_ready(server.url)
        url = stack.enter_context(nginx(tmp_path, [server.address[1] for server in servers]))

        def restart(place, stop):
            before = len(rounds)
            stop(servers[place])
            servers[place].process.wait(30)
            servers[place] = stack.enter_context(replica(servers[place].address[1]))
            wait_until_ready(servers[place].url)
            assert len(rounds) > before

        with steady_calls(url) as rounds:
            deadline = time.monotonic() + 60
            while len(rounds) < 100 and time.monotonic() < deadline:
                time.sleep(0.1)
            restart(0, kill)
            for place in range(3):
                restart(place, lambda server: server.process.terminate())


GRAPH = {"constants": {"output": 9}, "outputs": ["output"]}


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/ops/relu6", {"inputs": [[9]]}, 200),
        ("/ops/relu6", {"inputs": [[9]], "store": {"output": "w"}}, 502),
        ("/run", {"graph": GRAPH}, 200),
        ("/run", {"graph": GRAPH, "store": {"output": "w"}}, 502),
    ],
)
def test_a_call_that_a_replica_dropped_is_repeated_unless_it_stores(tmp_path, path, body, status):
    def drop_one_call():
        connection, _ = dying.accept()
        with connection, dying:
            return connection.recv(4)

    with socket.create_server(("127.0.0.1", 0)) as dying, replica() as server:
        dying.settimeout(60)
        wait_until_ready(server.url)
        with (
            nginx(tmp_path, [server.address[1], dying.getsockname()[1]]) as url,
            ThreadPoolExecutor(1) as thread,
        ):
            dropped = thread.submit(drop_one_call)
            reply = httpx.post(
                url + path,
                json=body,
                headers={"authorization": f"Bearer {TOKEN}"},
                timeout=60,
                trust_env=False,
            )
        assert (dropped.result(), reply.status_code) == (b"POST", status)
        assert "json" in reply.headers["content-type"]  # from the other replica, not from nginx
