"""Calls with known answers, for servers that are deployed in some way."""

import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np

from ndops.client import Client

TOKEN = "for-the-deployment-tests"


def check_answers(client, seed=0):
    x = np.random.default_rng(seed).normal(0, 4, (16, 24)).astype(np.float32)
    np.testing.assert_array_equal(client.execute("relu6", [x])[0], x.clip(0, 6))
    np.testing.assert_allclose(client.execute("matmul", [x, x.T])[0], x @ x.T, atol=1e-3)


def wait_until_ready(url, seconds=60):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if httpx.get(f"{url}/readyz", trust_env=False, timeout=seconds).is_success:
                return
        time.sleep(0.05)
    raise TimeoutError(f"{url} is not ready.")


@contextlib.contextmanager
def steady_calls(url, callers=4):
    """Check answers all the while, with no retries. Yields a list that grows with each round."""
    done, rounds = threading.Event(), []

    def call():
        with Client(url, TOKEN) as client:
            for seed in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
                check_answers(client, seed)
                rounds.append(seed)

    with ThreadPoolExecutor(callers) as threads:
        running = [threads.submit(call) for _ in range(callers)]
        try:
            yield rounds
        finally:
            done.set()
    for caller in running:
        caller.result()
