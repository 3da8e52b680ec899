"""Prometheus metrics. Labels come from our own routes and ops, never from a caller's text."""

import os
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from service.supervisor import METRICS_DIR_VARIABLE

_SECONDS = (0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        labels = ("route", "op", "status")
        requests = Counter("ndops_requests", "Requests answered.", labels, registry=registry)
        errors = Counter("ndops_errors", "Requests refused or failed.", labels, registry=registry)
        queue = Histogram(
            "ndops_queue_seconds",
            "Time that a call sent to the pool waited for a thread.",
            ["op"],
            buckets=_SECONDS,
            registry=registry,
        )
        compute = Histogram(
            "ndops_compute_seconds",
            "Time that a call ran.",
            ["op"],
            buckets=_SECONDS,
            registry=registry,
        )
        # `labels` takes a lock and checks its arguments on every call.
        self.requests = cache(requests.labels)
        self.errors = cache(errors.labels)
        self.queue_seconds = cache(queue.labels)
        self.compute_seconds = cache(compute.labels)
        self.bytes_in_flight = self._gauge("ndops_bytes_in_flight", "Memory held by requests.")
        self.large_calls = self._gauge("ndops_large_calls", "Large calls running or waiting.")

    def render(self) -> bytes:
        if METRICS_DIR_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        of_all_workers = CollectorRegistry()
        MultiProcessCollector(of_all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(of_all_workers)

    def _gauge(self, name: str, doc: str) -> Gauge:
        return Gauge(name, doc, registry=self._registry, multiprocess_mode="livesum")
