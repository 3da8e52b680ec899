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

from benchmarks.sweep.__main__ import FAMILIES, families
from benchmarks.sweep.cases import Case, Draw
from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.control import Control, Limits
from ops_core.dtypes import FLOAT32
from ops_core.errors import LimitError
from ops_core.kernels import memory

GROWTH, MOST_GROWTH = 10, 12


def resident(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def costs(case: Case, most_work: int = 2**62) -> tuple[float, int, int]:
    """Seconds, bytes with the inputs', and stated work."""
    call = bind(find(case.op), list(case.inputs), case.args or None)
    control = Control(Limits(max_work=most_work))
    memory.trim()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, times = resident("VmRSS"), []
    while len(times) < 2 or (len(times) < 5 and sum(times[1:]) < 0.1):
        start = time.perf_counter()
        call.run(control)
        times.append(time.perf_counter() - start)
    return min(times), resident("VmHWM") - before + size_of(case), call.last_plan.work


def size_of(case: Case) -> int:
    return sum(x.nbytes for x in case.inputs)


def cases_of(family: str, megabytes: float, seed: int) -> Iterator[Case]:
    draw = Draw(np.random.default_rng(seed), int(megabytes * 1e6 / 4), FLOAT32)
    for number, case in enumerate(import_module(f"{families.__name__}.{family}").cases(draw)):
        yield case
        draw.random = np.random.default_rng([seed, number])  # indices use up more when larger


def growths(family: str, megabytes: float, seed: int) -> Iterator[tuple[float, float, str]]:
    """Drawn shapes are not exactly tenfold, so each growth is scaled by that of the work."""
    both = (cases_of(family, size, seed) for size in (megabytes, GROWTH * megabytes))
    for small, large in zip(*both, strict=True):
        seconds, nbytes, work = costs(small)
        try:
            more_seconds, more_bytes, more_work = costs(large, 2 * GROWTH * work)
        except LimitError:
            continue
        scale = GROWTH * work / max(more_work, 1)
        if 0.8 < scale < 1.25:
            label = f"{large.op} {large.note}"
            yield more_seconds / seconds * scale, more_bytes / nbytes * scale, label


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=", ".join(FAMILIES))
    parser.add_argument("--megabytes", type=float, default=95, help="well past the last cache")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rows = [
        row
        for family in options.families or FAMILIES
        for row in growths(family, options.megabytes, options.seed)
    ]
    for seconds, nbytes, label in sorted(rows, key=lambda row: -max(row[:2])):
        print(f"{seconds:5.1f}x time {nbytes:5.1f}x memory  {label}")
    for name, growth in zip(("time", "memory"), np.transpose([r[:2] for r in rows]), strict=True):
        over = f"{(growth > MOST_GROWTH).sum()} of {len(rows)} above {MOST_GROWTH}x"
        print(f"{name}: median {np.median(growth):.1f}x, {over}")


if __name__ == "__main__":
    main()
