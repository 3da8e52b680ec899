"""Test a container of a built image: `container IMAGE [OP...]`, as `docker/check` calls it."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import numpy as np
import psutil

import ops_core
from ndops.client import Client
from ops_core.catalogue import all_ops, find
from ops_core.dtypes import FLOAT32, FLOAT64
from ops_core.kernels.target import CPU
from ops_core.samples import example_calls, sample_calls
from tests.checks import assert_close
from tests.deploy.callers import wait_until_ready

URL = "http://127.0.0.1:8000"
MOST_BYTES = 700 * 10**6


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextlib.contextmanager
def read_only_container(image):
    """Yields its name and the size of its files.

    buildah cannot run a read-only root, so the folders that anyone may write to are locked.
    """
    name = output_of("buildah", "from", "--pull-never", image)
    try:
        root = output_of("buildah", "mount", name)
        output_of("find", root, "-type", "d", "-perm", "/002", "-exec", "chmod", "755", "{}", "+")
        owned = output_of("find", root, "-uid", "+999", "-printf", "/%P ")
        assert sorted(owned.split()) == ["/data", "/scratch"]  # the volumes
        yield name, int(output_of("du", "--summarize", "--bytes", root).split()[0])
    finally:
        output_of("buildah", "rm", name)


def check_calls(ops, token):
    with Client(URL, token) as client:
        for op in ops:
            for call in sample_calls(op) + example_calls(op):
                for inputs, args in (call.astype(FLOAT32), call.astype(FLOAT64)):
                    expected = ops_core.execute(op.name, inputs, args=args)
                    outputs = client.execute(op.name, inputs, args=args)
                    for output, known in zip(outputs, expected, strict=True):
                        assert_close(output, known)
        large = np.random.default_rng(0).normal(0, 4, 2**20).astype(FLOAT32)
        np.testing.assert_array_equal(client.execute("relu6", [large])[0], large.clip(0, 6))
    request = {"inputs": [[-1, 3, 9]], "output_grads": [[5, 7, 9]]}
    assert httpx.post(f"{URL}/ops/relu6/grad", json=request).status_code == 401
    with httpx.Client(base_url=URL, headers={"authorization": f"Bearer {token}"}) as http:
        assert http.post("/ops/relu6/grad", json=request).json()["grads"][0]["data"] == [0, 7, 0]
        http.put("/tensors/kept", json={"dtype": "int32", "data": [1, 2]}).raise_for_status()


def check_serving(name, config, ops, level):
    run = ["buildah", "run", f"--env=NDOPS_CPU={level}", name]
    with tempfile.NamedTemporaryFile() as errors:
        command, log = [*run, *config["Entrypoint"], *config["Cmd"]], Path(errors.name)
        container = psutil.Popen(command, stdin=subprocess.DEVNULL, stderr=errors)
        try:
            wait_until_ready(URL, 30)
            check_calls(ops, re.search(r"NDOPS_TOKEN=(\S+)", log.read_text())[1])
            output_of(*run, *config["Healthcheck"]["Test"][1:])
            server = next(p for p in container.children(recursive=True) if p.name() == "ndops")
            assert server.uids().effective != 0
            assert output_of(*run, "ls", "/data/tensors")
            assert "kernels" not in output_of(*run, "ls", "/scratch"), "A kernel was compiled."
            server.terminate()
            assert container.wait(30) == 0
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                container.kill()
            print(log.read_text())


def main(image, *warmed):
    os.environ["BUILDAH_ISOLATION"] = "chroot"
    config = json.loads(output_of("buildah", "inspect", "--type=image", image))["Docker"]["config"]
    ops = [find(name) for name in warmed] or all_ops()
    with read_only_container(image) as (name, size):
        print(f"The image takes {size / 1e6:.0f} MB.")
        assert size < MOST_BYTES
        output_of("buildah", "run", name, "python", "-c", "import ops_core.importers.onnx")
        for level in [CPU, "x86-64-v3"] if CPU == "x86-64-v4" else [CPU]:
            check_serving(name, config, ops, level)
            print(f"{len(ops)} ops answered rightly as {level}, with nothing compiled.")


if __name__ == "__main__":
    main(*sys.argv[1:])
