"""Request bodies, and load from wrk, for the HTTP benchmarks."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np

from ndops import wire
from ndops.formats import MSGPACK, Format
from ops_core.dtypes import Array, Shape

POOLING = {"kernel": [3, 3], "stride": [2, 2], "padding": [1, 1]}

_WRK_SCRIPT = """
function init(args)
  wrk.method = "POST"
  wrk.headers["Content-Type"] = args[1]
  wrk.body = io.open(args[2], "rb"):read("*a")
end
function done(summary, latency)
  local e = summary.errors
  io.write(string.format('{"rate": %f, "median_ms": %f, "p99_ms": %f, "failures": %d}',
    summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, e.connect + e.read + e.write + e.status + e.timeout))
end
"""


@dataclass(frozen=True)
class Call:
    op: str
    body: bytes
    form: Format

    @classmethod
    def of(cls, op: str, inputs: list[Array], form: Format = MSGPACK, **args: Any) -> Call:
        request = {"inputs": [wire.write_tensor(array) for array in inputs], "args": args}
        return cls(op, b"".join(form.encode(request)), form)

    def post(self, http: httpx.Client) -> httpx.Response:
        headers = {"content-type": self.form.media_type}
        return http.post(f"/ops/{self.op}", content=self.body, headers=headers)

    def output(self, response: httpx.Response) -> Array:
        document = self.form.decode(response.raise_for_status().content)
        output: Array = wire.read_tensor(document["outputs"][0])
        return output


@dataclass(frozen=True)
class Load:
    rate: float
    median_ms: float
    p99_ms: float
    failures: int


def normal(shape: Shape) -> Array:
    return np.random.default_rng(len(shape)).standard_normal(shape, np.float32) * 4


def pooling_gradient(batch: int, form: Format = MSGPACK) -> Call:
    inputs = [normal((batch, 64, 56, 56)), normal((batch, 64, 28, 28))]
    return Call.of("maxpool2d_bp", inputs, form, **POOLING)


def connect(url: str) -> httpx.Client:
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)


def wrk(url: str, call: Call, connections: int, seconds: int) -> Load:
    with tempfile.TemporaryDirectory() as directory:
        script, body = Path(directory, "post.lua"), Path(directory, "body")
        script.write_text(_WRK_SCRIPT)
        body.write_bytes(call.body)
        command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout=60s"]
        command += [f"-s{script}", f"{url}/ops/{call.op}", "--", call.form.media_type, str(body)]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return Load(**json.loads(report.splitlines()[-1]))
