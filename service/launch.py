"""A server as a child process on loopback, for tests, benchmarks and examples."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_START_SECONDS = 30
_STOP_SECONDS = 10


@dataclass(frozen=True)
class RunningServer:
    url: str
    process: subprocess.Popen[bytes]  # The supervisor; the workers are its children.
    log_path: Path

    @property
    def address(self) -> tuple[str, int]:
        return "127.0.0.1", int(self.url.rpartition(":")[2])

    def log(self) -> list[dict[str, Any]]:
        lines = self.log_path.read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]


@contextmanager
def running_server(
    *flags: str, env: Mapping[str, str] | None = None, prefix: Sequence[str] = ()
) -> Generator[RunningServer]:
    """Start `ndops serve` on a free port with an empty data directory, unless `flags` name one.

    It yields once the socket listens: a first request waits until a worker is up.
    """
    with tempfile.TemporaryDirectory(prefix="ndops-") as directory:
        log_path = Path(directory, "log")
        defaults = {"NDOPS_PORT": "0", "NDOPS_DATA_DIR": f"{directory}/data"}
        command = [*prefix, sys.executable, "-m", "service", "serve", *flags]
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                command, stderr=log, env={**os.environ, **defaults, **(env or {})}
            )
        try:
            yield RunningServer(_announced_url(process, log_path), process, log_path)
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def _announced_url(process: subprocess.Popen[bytes], log_path: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        if match := re.search(r'"Listening on ([^"]+)"', log_path.read_text()):
            return match[1]
        time.sleep(0.01)
    raise RuntimeError(f"The server did not start:\n{log_path.read_text()}")
