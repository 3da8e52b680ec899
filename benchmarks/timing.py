"""Timing contenders in turn, on a machine whose speed drifts."""

import contextlib
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path


def _running_threads() -> int:
    """By their states, since the CPU time of a running thread is counted only now and then."""
    count = 0
    for stat in Path("/proc/self/task").glob("*/stat"):
        with contextlib.suppress(OSError):  # the thread has ended
            count += stat.read_text().rpartition(") ")[2].startswith("R")
    return count


def _settle() -> None:
    """Wait until the last contender's threads stop spinning."""
    for _ in range(100):
        time.sleep(0.001)
        if _running_threads() <= 1:
            return


def _median_call(call: Callable[[], object], seconds: float) -> float:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def race(
    contenders: Mapping[str, Callable[[], object]], rounds: int = 3, seconds: float = 0.01
) -> dict[str, float]:
    """Each contender's median seconds a call. One that is far behind after a round retires."""
    results: dict[str, list[float]] = {name: [] for name in contenders}
    running = list(contenders)
    for _ in range(rounds):
        for name in running:
            _settle()
            results[name].append(_median_call(contenders[name], seconds))
        second_best = sorted(times[0] for times in results.values())[:2][-1]
        running = [name for name in running if results[name][0] < 3 * second_best]
    return {name: statistics.median(times) for name, times in results.items()}


def settled(call: Callable[[], object], seconds: float) -> Callable[[], object]:
    """Fused kernels compile in the background, in each worker, after the first answer."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        call()
        time.sleep(0.02)
    return call
