"""Test two Ray Serve replicas. Ray probes the network, so run it with `scripts/loopback-only`."""

import os
import socket
import tempfile
import time
from pathlib import Path

import httpx
import psutil

from ndops.client import Client
from tests.deploy.callers import TOKEN, check_answers

URL = "http://127.0.0.1:8000"


def replicas():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if child.name().startswith("ray::ServeRepl")]


def check_replicas():
    assert httpx.get(f"{URL}/ops").status_code == 401
    victim, _ = replicas()
    with Client(URL, TOKEN) as client:
        for seed in range(50):
            check_answers(client, seed)
        victim.kill()
        victim.wait(30)
        for seed in range(50):
            check_answers(client, seed)
        deadline = time.monotonic() + 60
        while len(replicas()) < 2:
            assert time.monotonic() < deadline, "Ray did not replace the replica."
            check_answers(client)


def main():
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("max_workers: 0\n")
        os.environ.update(
            HOME=home,
            RAY_TMPDIR=home,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
            NDOPS_TOKEN=TOKEN,
        )
        import ray  # it reads those variables as it is imported
        from ray import serve

        from service.ray import deployment

        ray.init(
            address="local",
            _node_ip_address="127.0.0.1",
            include_dashboard=False,
            num_cpus=2,
            num_gpus=0,
            resources={"TPU": 0},
            object_store_memory=2**28,
        )
        try:
            quiet = {"log_level": "WARNING"}
            serve.run(deployment.options(num_replicas=2, logging_config=quiet).bind())
            check_replicas()
        finally:
            ray.shutdown()
    print("Two Ray Serve replicas answered rightly, also after one was killed.")


if __name__ == "__main__":
    main()
