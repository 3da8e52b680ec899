"""How the server holds up: latency beside large work, memory, overload and SIGTERM.

    python -m benchmarks.http_limits latency peak growth overload sigterm

Needs wrk and Linux. Each check prints its figures; all load goes to a server started here.
"""

import argparse
import http.client
import itertools
import random
import re
import socket
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from benchmarks.http_load import POOLING, Call, normal, pooling_gradient, wrk
from ndops.formats import JSON, MSGPACK
from service.launch import RunningServer, running_server

MB = 10**6
SMALL = Call.of("relu6", [normal((256,))])
PEAK_ARGS = {
    "relu6": {},
    "clipbynorm": {"clip_value": 1},
    "maxpool2d": POOLING,
    "avgpool2d": POOLING,
    "pnormpool2d": {"p": 2, **POOLING},
}


def workers(server: RunningServer) -> list[psutil.Process]:
    return psutil.Process(server.process.pid).children()


def memory(server: RunningServer, field: str = "VmRSS") -> int:
    """A field of /proc/PID/status, summed over the workers."""
    reports = [Path(f"/proc/{worker.pid}/status").read_text() for worker in workers(server)]
    return sum(int(report.split(f"{field}:")[1].split()[0]) * 1024 for report in reports)


def reset_peak(server: RunningServer) -> None:
    for worker in workers(server):
        Path(f"/proc/{worker.pid}/clear_refs").write_text("5")


def plain_connection(server: RunningServer) -> closing[http.client.HTTPConnection]:
    """The standard library's client: it costs least, and never retries."""
    return closing(http.client.HTTPConnection(*server.address, timeout=120))


def send(connection: http.client.HTTPConnection, call: Call | None) -> tuple[int, bytes]:
    if call is None:
        connection.request("GET", "/healthz")
    else:
        headers = {"content-type": call.form.media_type}
        connection.request("POST", f"/ops/{call.op}", call.body, headers)
    response = connection.getresponse()
    return response.status, response.read()


def warm(server: RunningServer, call: Call, times: int = 8) -> bytes:
    """Calls on new connections, so that every worker sees some. Returns the reply."""
    for _ in range(times):
        with plain_connection(server) as connection:
            status, reply = send(connection, call)
        assert status == 200, reply
    return reply


def latency(options: argparse.Namespace) -> None:
    wide_window = {"kernel": [31, 31], "stride": [1, 1], "p": 3}
    loads = {
        "8 MB gradients": pooling_gradient(8),
        "long kernels": Call.of("pnormpool2d", [normal((1, 16, 256, 256))], **wide_window),
        "32 MB of JSON": Call.of("relu6", [normal((8, 64, 56, 56))], JSON),
    }
    for name, load in loads.items():
        with running_server() as server, ThreadPoolExecutor(1) as background:
            warm(server, SMALL)
            warm(server, load, 1)
            running = background.submit(wrk, server.url, load, 8, options.seconds)
            times: dict[Call | None, list[float]] = {None: [], SMALL: []}
            while not running.done():
                with plain_connection(server) as connection:
                    for call in times:
                        start = time.perf_counter()
                        assert send(connection, call)[0] == 200
                        times[call].append((time.perf_counter() - start) * 1000)
                time.sleep(0.005)
            health, small = (np.percentile(samples, 99) for samples in times.values())
            print(
                f"beside {name} ({running.result().rate:.1f}/s): p99 of /healthz {health:.1f} ms, "
                f"of a 1 KB call {small:.1f} ms, over {len(times[SMALL])} of each"
            )


def peak(options: argparse.Namespace) -> None:
    def call_of(op: str, batch: int) -> Call:
        inputs = [np.ones((batch, 64, 56, 56), np.float32)]
        if op.endswith("_bp"):
            side = 28 if "pool" in op else 56
            inputs.append(np.ones((batch, 64, side, side), np.float32))
        return Call.of(op, inputs, **PEAK_ARGS[op.removesuffix("_bp")])

    for megabytes in options.megabytes:
        for op in options.ops:
            small, call = call_of(op, 2), call_of(op, megabytes * MB // 802816)
            with running_server("--workers=1") as server:
                warm(server, small, 1)
                idle = memory(server)
                reset_peak(server)
                moved = len(call.body) + len(warm(server, call, 1))
                ratio = (memory(server, "VmHWM") - idle) / moved
                print(f"{call.op} of {megabytes} MB: peak {ratio:.2f}x its inputs and outputs")


def as_request(call: Call) -> bytes:
    head = f"POST /ops/{call.op} HTTP/1.1\r\ncontent-length: {len(call.body)}\r\n"
    return f"{head}content-type: {call.form.media_type}\r\n\r\n".encode() + call.body


def growth(options: argparse.Namespace) -> None:
    rng = random.Random(0)
    good = [
        SMALL,
        Call.of("relu6", [normal((64,))], JSON),
        Call.of("maxpool2d", [normal((1, 2, 9, 9))], **POOLING),
    ]
    bad = [
        Call.of("maxpool2d", [normal((9,))], **POOLING),
        Call("relu6", SMALL.body[:-9], MSGPACK),
        Call("relu6", b'{"inputs": [[1, [2]]]}', JSON),
    ]
    steady = [as_request(call) for call in good * 5 + bad]
    large = as_request(Call.of("relu6_bp", [normal((30_000,))] * 2))

    def hundred_calls(server: RunningServer) -> Counter[int]:
        for request in (large, rng.choice(steady)):
            with socket.create_connection(server.address) as abandoned:
                abandoned.sendall(request[: rng.choice([None, rng.randrange(len(request))])])
        shape = (rng.randrange(1, 60), rng.randrange(1, 60))
        novel = [
            Call.of("relu6", [normal(shape)], cutoff=rng.random()),
            Call(f"op{rng.random()}", SMALL.body, MSGPACK),
        ]
        requests = [large, *map(as_request, novel), *rng.choices(steady, k=94)]
        with socket.create_connection(server.address) as sock, sock.makefile("rb") as replies:
            # Pipelined, or this client would be the bottleneck.
            sock.sendall(b"".join(requests) + b"GET /healthz HTTP/1.0\r\n\r\n")
            return Counter(map(int, re.findall(rb"HTTP/1.1 (\d+) ", replies.read())))

    with running_server("--log-level=warning") as server, ThreadPoolExecutor(2) as threads:
        statuses: Counter[int] = Counter()
        marks = [0, 10_000, *range(200_000, options.calls, 200_000), options.calls]
        for done, total in itertools.pairwise(marks):
            statuses = sum(threads.map(hundred_calls, [server] * ((total - done) // 100)), statuses)
            print(f"after {total} calls: {memory(server) / MB:.1f} MB, replies {dict(statuses)}")


def repeat(
    server: RunningServer, call: Call, expected: bytes, go_on: Callable[[], bool]
) -> Counter[str]:
    outcomes: Counter[str] = Counter()
    with plain_connection(server) as connection:
        while go_on():
            try:
                status, reply = send(connection, call)
            except ConnectionRefusedError:
                outcomes["refused to connect"] += 1
                break
            except OSError, http.client.HTTPException:
                outcomes["LOST"] += 1
                connection.close()
            else:
                outcomes["WRONG" if status == 200 and reply != expected else str(status)] += 1
    return outcomes


def overload(options: argparse.Namespace) -> None:
    cap, call = 1024 * MB, pooling_gradient(16)
    with running_server(prefix=["prlimit", f"--data={cap}"]) as server:
        expected, started = warm(server, call), workers(server)
        # The budget is under half of the cap, and so holds fewer than a tenth of these callers.
        callers = 10 * (cap // 2) // (len(call.body) + len(expected))
        end = time.monotonic() + options.seconds
        with ThreadPoolExecutor(callers) as threads:
            arguments = (server, call, expected, lambda: time.monotonic() < end)
            runs = [threads.submit(repeat, *arguments) for _ in range(callers)]
        outcomes = sum((run.result() for run in runs), Counter[str]())
        print(
            f"{callers} callers under a cap of {cap // MB} MB: {dict(outcomes)}, peak "
            f"{memory(server, 'VmHWM') / MB:.0f} MB, workers replaced: {workers(server) != started}"
        )


def sigterm(options: argparse.Namespace) -> None:
    with running_server() as server, ThreadPoolExecutor(24) as threads:
        calls = [(call, warm(server, call)) for call in (SMALL, pooling_gradient(8))]
        end = time.monotonic() + 30
        runs = [
            threads.submit(repeat, server, *pair, lambda: time.monotonic() < end)
            for pair in calls * 12
        ]
        time.sleep(1)
        server.process.terminate()
        start = time.monotonic()
        code = server.process.wait()
        outcomes = sum((run.result() for run in runs), Counter[str]())
        print(f"SIGTERM: {dict(outcomes)}, exit code {code} after {time.monotonic() - start:.1f} s")


def main() -> None:
    checks = {check.__name__: check for check in (latency, peak, growth, overload, sigterm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--seconds", type=int, default=10, help="of load, in latency and overload")
    parser.add_argument("--megabytes", type=int, nargs="+", default=[50, 500], help="for peak")
    ops = [name + suffix for name in PEAK_ARGS for suffix in ("", "_bp")]
    parser.add_argument("--ops", nargs="+", choices=ops, default=ops, help="for peak")
    parser.add_argument("--calls", type=int, default=1_000_000, help="for growth")
    options = parser.parse_args()
    for name in options.checks:
        checks[name](options)


if __name__ == "__main__":
    main()
