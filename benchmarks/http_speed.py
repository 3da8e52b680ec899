"""Requests a second, and median latency on one connection, beside other servers.

    python -m benchmarks.http_speed [--json] [--servers ...] [--cases ...]

Needs wrk. The servers take turns in each round, and the figures are medians over the rounds.
"""

import argparse
import os
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np

from benchmarks.http_load import Call, connect, normal, pooling_gradient, wrk
from ndops.formats import JSON, MSGPACK, Format
from ops_core.machine import available_cpus
from service.launch import running_server

# Each case's call, and its number of connections.
CASES: dict[str, tuple[Callable[[Format], Call], int]] = {
    "relu6-1KB": (lambda form: Call.of("relu6", [normal((256,))], form), 16),
    "relu6-0.8MB": (lambda form: Call.of("relu6", [normal((1, 64, 56, 56))], form), 4),
    "maxpool2d_bp-8MB": (lambda form: pooling_gradient(8, form), 4),
}
OURS = {"ndops": [], "ndops-1": ["--workers=1"]}
_UVICORN = ["-m", "uvicorn", "--host=127.0.0.1", "--no-access-log", "--log-level=critical"]
PEERS = {
    "torch-1": [*_UVICORN, "benchmarks.http_torch:app"],
    "torch-2": [
        *_UVICORN,
        "benchmarks.http_torch:app",
        "--workers=2",
        "--timeout-worker-healthcheck=60",
    ],
    "mosec": ["-m", "benchmarks.http_mosec", "--address=127.0.0.1", "--log-level=error"],
    "echo": [*_UVICORN, "benchmarks.http_echo:app", "--lifespan=off"],
}


@contextmanager
def serving(name: str) -> Generator[str]:
    if name in OURS:
        with running_server(*OURS[name]) as server:
            yield server.url
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-Wignore", *PEERS[name], f"--port={port}"]
    # Two PyTorch processes that each spin on every core run several times slower.
    threads = {} if name == "torch-1" else {"OMP_NUM_THREADS": str(max(1, available_cpus() // 2))}
    with subprocess.Popen(command, env=os.environ | threads) as peer:
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            peer.terminate()


def first_answer(url: str, call: Call) -> httpx.Response:
    with connect(url) as http:
        for _ in range(600):
            try:
                return call.post(http).raise_for_status()
            except httpx.HTTPError:
                time.sleep(0.1)
    raise RuntimeError(f"{url} does not answer.")


def check_agreement(urls: dict[str, str], call: Call) -> None:
    answers = {name: first_answer(url, call) for name, url in urls.items()}
    outputs = [call.output(answer) for name, answer in answers.items() if name != "echo"]
    for output in outputs[1:]:
        np.testing.assert_allclose(output, outputs[0], rtol=1e-5, atol=1e-5)


def measure(
    urls: dict[str, str], call: Call, connections: int, options: argparse.Namespace
) -> None:
    rates: dict[str, list[float]] = {name: [] for name in urls}
    latencies: dict[str, list[float]] = {name: [] for name in urls}
    for _ in range(options.rounds):
        for name, url in urls.items():
            load = wrk(url, call, connections, options.seconds)
            if load.failures:
                raise RuntimeError(f"{load.failures} requests to {name} failed.")
            rates[name].append(load.rate)
            first_answer(url, call)  # Lets it finish the requests that wrk abandoned.
            if not options.no_latency:
                latencies[name].append(wrk(url, call, 1, options.seconds).median_ms)
    medians = {name: statistics.median(rates[name]) for name in urls}
    peer = max((rate for name, rate in medians.items() if name.startswith("torch")), default=0)
    for name, rate in medians.items():
        ratio = f"{rate / peer:6.2f}x" if peer else ""
        latency = f"{statistics.median(latencies[name]):10.3f} ms" if latencies[name] else ""
        print(f"  {name:8} {rate:9.1f}/s {ratio} {latency}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--json", action="store_true", help="send JSON; leaves mosec out")
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-latency", action="store_true")
    options = parser.parse_args()
    names = [name for name in options.servers if not (options.json and name == "mosec")]
    with ExitStack() as servers:
        urls = {name: servers.enter_context(serving(name)) for name in names}
        for case in options.cases:
            make_call, connections = CASES[case]
            call = make_call(JSON if options.json else MSGPACK)
            check_agreement(urls, call)
            print(f"{case}, {call.form.media_type}, {connections} connections")
            measure(urls, call, connections, options)


if __name__ == "__main__":
    main()
