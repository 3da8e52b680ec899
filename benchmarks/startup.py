"""From launch to the first right answer, and idle memory: `python -m benchmarks.startup`."""

import argparse
import statistics
import tempfile
import time

import numpy as np
import psutil

from benchmarks.http_limits import MB, SMALL, memory, workers
from benchmarks.http_load import connect, normal
from service.launch import running_server


def launch(*flags: str) -> tuple[float, float, float]:
    """Seconds to the answer, then the megabytes of a worker and of the supervisor."""
    launched = time.monotonic()
    with running_server(*flags) as server, connect(server.url) as client:
        answer = SMALL.output(SMALL.post(client))
        seconds = time.monotonic() - launched
        np.testing.assert_array_equal(answer, normal(answer.shape).clip(0, 6))
        time.sleep(0.3)  # until the other workers are up too
        supervisor = psutil.Process(server.process.pid).memory_info().rss
        return seconds, memory(server) / len(workers(server)) / MB, supervisor / MB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4, help="with a filled cache")
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as cache:
        runs = [launch(f"--cache-dir={cache}", *flags) for _ in range(1 + options.runs)]
    (empty, *filled), worker, supervisor = zip(*runs, strict=True)
    print(
        f"first answer after {empty:.2f} s with an empty cache and {statistics.median(filled):.2f} "
        f"s (at most {max(filled):.2f}) with a filled one; {max(worker):.0f} MB a worker, "
        f"{max(supervisor):.0f} MB for the supervisor"
    )


if __name__ == "__main__":
    main()
