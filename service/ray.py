"""The app as a Ray Serve deployment, configured by the same `NDOPS_*` variables."""

import math

import ray
from ray import serve

from ops_core.kernels import pool
from ops_core.machine import available_cpus
from service.app import App, create_app
from service.settings import Settings


def _replica_app() -> App:
    # A replica cannot tell who reaches Ray's proxy, so it takes the rules of a public address.
    # Ray counts CPUs but enforces nothing: a replica keeps to its share of the node by itself.
    cpus = math.ceil(ray.get_runtime_context().get_assigned_resources().get("CPU", 1))
    settings = Settings(host="0.0.0.0", workers=max(1, available_cpus() // cpus))
    pool.set_thread_count(settings.threads or cpus)
    return create_app(settings)


# The app has its own queue and memory budget, which Ray's default of 5 calls would starve.
deployment = serve.deployment(name="ndops", max_ongoing_requests=128)(serve.ingress(_replica_app)())
app = deployment.bind()
