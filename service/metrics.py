"""Prometheus metrics. Labels come from our own routes and ops, never from a caller's text."""

import asyncio
import os
from bisect import bisect_right
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from service.pool import Pool
from service.supervisor import METRICS_DIR_VARIABLE

_SECONDS = (0.0001, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60)
_FLUSH_SECONDS = 0.005


class _BatchHistogram(Histogram):
    def observe_all(self, amounts: list[float]) -> None:
        amounts.sort()
        self._sum.inc(sum(amounts))
        counted = 0
        for bound, bucket in zip(self._upper_bounds, self._buckets, strict=True):
            if count := bisect_right(amounts, bound) - counted:
                bucket.inc(count)
                counted += count


class Metrics:
    """Updating each metric for each request would cost a small call a tenth of its time.

    So under load requests are added in batches, a few milliseconds late at most.
    """

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._registry = registry = CollectorRegistry()
        labels = ("route", "op", "status")
        requests = Counter("ndops_requests", "Requests answered.", labels, registry=registry)
        errors = Counter("ndops_errors", "Requests refused or failed.", labels, registry=registry)
        queue = self._histogram("ndops_queue_seconds", "Time a pooled call waited for a thread.")
        compute = self._histogram("ndops_compute_seconds", "Time a call ran.")
        self._requests, self._errors = cache(requests.labels), cache(errors.labels)
        self._times = cache(queue.labels), cache(compute.labels)
        self._bytes = self._gauge("ndops_bytes_in_flight", "Memory held by requests.")
        self._large_calls = self._gauge("ndops_large_calls", "Large calls running or waiting.")
        self._batch: dict[tuple[str, str, int], list[tuple[float | None, float | None]]] = {}

    def count(
        self,
        route: str,
        op: str,
        status: int,
        queue_seconds: float | None = None,
        compute_seconds: float | None = None,
    ) -> None:
        """Called on the event loop, as `flush` is."""
        if not self._batch:
            asyncio.get_running_loop().call_later(_FLUSH_SECONDS, self.flush)
        self._batch.setdefault((route, op, status), []).append((queue_seconds, compute_seconds))

    def flush(self) -> None:
        batch, self._batch = self._batch, {}
        for (route, op, status), requests in batch.items():
            self._requests(route, op, status).inc(len(requests))
            if status >= 400:
                self._errors(route, op, status).inc(len(requests))
            for histogram, column in zip(self._times, zip(*requests, strict=True), strict=True):
                if op and (times := [seconds for seconds in column if seconds is not None]):
                    histogram(op).observe_all(times)

    def update_gauges(self) -> None:
        """Each worker calls this ten times a second, and the one that renders once more."""
        self._bytes.set(self._pool.budget.bytes_in_flight)
        self._large_calls.set(self._pool.large_calls)

    async def settle(self) -> None:
        """Wait until every request answered so far, by any worker, is counted."""
        self.flush()
        if METRICS_DIR_VARIABLE in os.environ:
            await asyncio.sleep(4 * _FLUSH_SECONDS)

    def render(self) -> bytes:
        self.update_gauges()
        if METRICS_DIR_VARIABLE not in os.environ:
            return generate_latest(self._registry)
        of_all_workers = CollectorRegistry()
        MultiProcessCollector(of_all_workers)  # type: ignore[no-untyped-call]
        return generate_latest(of_all_workers)

    def _histogram(self, name: str, doc: str) -> _BatchHistogram:
        return _BatchHistogram(name, doc, ["op"], buckets=_SECONDS, registry=self._registry)

    def _gauge(self, name: str, doc: str) -> Gauge:
        return Gauge(name, doc, registry=self._registry, multiprocess_mode="livesum")
