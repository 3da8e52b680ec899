"""Time and memory of the sweep's cases at one size and at ten times that. The worst come first.

Cases whose stated work or output grows faster than their input, such as products, are left out.
"""

import argparse
import re
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import numpy as np

import ops_core
from benchmarks.sweep.__main__ import FAMILIES, families
from benchmarks.sweep.cases import Case, Draw
from ops_core.calls import Call, bind
from ops_core.catalogue import find
from ops_core.control import Control, Limits
from ops_core.dtypes import FLOAT32, Array
from ops_core.errors import LimitError
from ops_core.kernels import memory

GROWTH, MOST_GROWTH = 10, 12
ROUNDS = 2


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def footprint(call: Call, most_work: int = 2**62) -> int:
    """The bytes of a first run, with the inputs'."""
    memory.trim()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident("VmRSS")
    call.run(Control(Limits(max_work=most_work)))
    return resident("VmHWM") - before + sum(x.nbytes for x in call.arrays)


def best_seconds(calls: list[Call], evicted: Array) -> list[float]:
    """In turns, since the machine's speed drifts. Each timed run follows one of its own."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            call.run()
            for _ in range(2):
                ops_core.execute("reduce_sum", [evicted])
                start = time.perf_counter()
                call.run()
                own.append(time.perf_counter() - start)
    return [min(own) for own in times]


def cases_of(family: str, megabytes: float, seed: int) -> Iterator[Case]:
    draw = Draw(np.random.default_rng(seed), int(megabytes * 1e6 / 4), FLOAT32)
    for number, case in enumerate(import_module(f"{families.__name__}.{family}").cases(draw)):
        yield case
        draw.random = np.random.default_rng([seed, number])  # indices use up more when larger


def growths(
    family: str, options: argparse.Namespace, evicted: Array
) -> Iterator[tuple[float, float, str]]:
    """Drawn shapes are not exactly tenfold, so each growth is scaled by that of the work."""
    sizes = (options.megabytes, GROWTH * options.megabytes)
    for cases in zip(*(cases_of(family, size, options.seed) for size in sizes), strict=True):
        small, large = (bind(find(case.op), list(case.inputs), case.args or None) for case in cases)
        nbytes, work = footprint(small), small.last_plan.work
        try:
            more_bytes = footprint(large, 2 * GROWTH * work)
        except LimitError:
            continue
        scale = GROWTH * work / max(large.last_plan.work, 1)
        if 0.8 < scale < 1.25:
            seconds, more_seconds = best_seconds([small, large], evicted)
            label = f"{cases[1].op} {cases[1].note}"
            yield more_seconds / seconds * scale, more_bytes / nbytes * scale, label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=", ".join(FAMILIES))
    parser.add_argument("--megabytes", type=float, default=95, help="well past the last cache")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--evict", type=int, default=0, help="megabytes to read before each run")
    options = parser.parse_args()
    evicted = np.ones(options.evict * 10**6 // 4, FLOAT32)
    rows = [
        row for family in options.families or FAMILIES for row in growths(family, options, evicted)
    ]
    for seconds, nbytes, label in sorted(rows, key=lambda row: -max(row[:2])):
        print(f"{seconds:5.1f}x time {nbytes:5.1f}x memory  {label}")
    for name, growth in zip(("time", "memory"), np.transpose([r[:2] for r in rows]), strict=True):
        over = f"{(growth > MOST_GROWTH).sum()} of {len(rows)} above {MOST_GROWTH}x"
        print(f"{name}: median {np.median(growth):.1f}x, {over}")


if __name__ == "__main__":
    main()
