"""Time ops beside their fastest peer, after checking values. The worst ratio is printed first.

Each time is also given in copies of as many bytes as the op reads and writes, which is the limit
for most ops. For products the limit is BLAS, which NumPy stands for.
"""

import argparse
import functools
import importlib
import json
import pkgutil
import statistics
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ops_core
from benchmarks.sweep import families
from benchmarks.sweep.cases import Case, Draw
from benchmarks.sweep.peers import PEERS, Contender, copy_seconds
from benchmarks.timing import race
from ops_core.dtypes import by_name

FAMILIES = [module.name for module in pkgutil.iter_modules(families.__path__)]
UNITS = {"KB": 1e3, "MB": 1e6}
CLOSE = 1.1


def drawn_cases(options: argparse.Namespace) -> Iterator[tuple[str, str, Case]]:
    dtype = by_name(options.dtype)
    for family in options.families or FAMILIES:
        module = importlib.import_module(f"{families.__name__}.{family}")
        for size in options.sizes:
            random = np.random.default_rng([options.seed, zlib.crc32(f"{family}{size}".encode())])
            elements = int(float(size[:-2]) * UNITS[size[-2:].upper()]) // dtype.itemsize
            for case in module.cases(Draw(random, elements, dtype)):
                if not options.ops or case.op in options.ops:
                    yield family, size, case


def agrees(ours: list[np.ndarray], theirs: Any) -> bool:
    theirs = theirs if isinstance(theirs, list | tuple) else [theirs]
    for mine, other in zip(ours, theirs, strict=False):
        other = np.asarray(other.detach() if hasattr(other, "detach") else other)
        if mine.size != other.size:
            return False
        stride = max(1, mine.size // 100_000) | 1
        a, b = (x.reshape(-1)[::stride].astype(np.float64) for x in (mine, other))
        tolerance = 3e-2 if mine.itemsize == 2 else 1e-3
        scale = np.abs(b[np.isfinite(b)]).max(initial=0)
        if not np.allclose(a, b, tolerance, tolerance * scale, equal_nan=True):
            return False
    return True


def contenders_of(case: Case, peers: list[str]) -> dict[str, Contender]:
    """Ours, and each peer that can run the case and gives the same values."""
    ours = functools.partial(ops_core.execute, case.op, list(case.inputs), args=case.args or None)
    contenders, expected = {"ndops": ours}, ours()
    for name in peers:
        if getattr(case, name) is not None:
            try:
                peer = PEERS[name](case)
                verdict = None if agrees(expected, peer()) else "gives other values"
            except Exception as error:
                verdict = f"cannot run it: {str(error)[:100]}"
            if verdict:
                print(f"{case.op} {case.note}: {name} {verdict}", file=sys.stderr)
            else:
                contenders[name] = peer
    return contenders


def measure(family: str, size: str, case: Case, contenders: dict[str, Contender]) -> dict[str, Any]:
    seconds = race(contenders)
    fastest = min(seconds.keys() - {"ndops"}, key=seconds.__getitem__)
    if (
        "MB" in size.upper() and seconds[fastest] < CLOSE * seconds["ndops"]
    ):  # then only a longer race counts
        seconds = race({name: contenders[name] for name in ("ndops", fastest)}, rounds=9)
    ours = seconds.pop("ndops")
    limit = copy_seconds(sum(x.nbytes for x in (*case.inputs, *contenders["ndops"]())) // 2)
    peer = min(seconds, key=seconds.__getitem__)
    shapes = " ".join("x".join(map(str, x.shape)) or "scalar" for x in case.inputs[:2])
    return {
        "family": family,
        "op": case.op,
        "size": size,
        "case": f"{shapes} {case.note}".strip(),
        "seconds": ours,
        "peer": peer,
        "ratio": seconds[peer] / ours,
        "copies": ours / limit,
    }


def report(rows: list[dict[str, Any]]) -> None:
    for row in sorted(rows, key=lambda row: row["ratio"]):
        print(
            f"{row['ratio']:6.2f}x {row['peer']:6} {row['seconds'] * 1e6:10.1f} µs  "
            f"{row['copies']:7.1f} copies  "
            f"{row['size']:6} {row['op']} {row['case']}"
        )
    for size in dict.fromkeys(row["size"] for row in rows):
        ratios = [row["ratio"] for row in rows if row["size"] == size]
        mean = statistics.geometric_mean(ratios)
        print(f"{size}: geometric mean {mean:.2f}x, worst {min(ratios):.2f}x, {len(ratios)} rows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help=", ".join(FAMILIES))
    parser.add_argument("--ops", nargs="+")
    parser.add_argument("--sizes", nargs="+", default=["1KB", "1MB", "50MB"])
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--peers", nargs="+", default=list(PEERS), choices=list(PEERS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--check", action="store_true", help="compile and compare, without timing")
    parser.add_argument("--save", type=Path, help="append the rows to this file, as JSON lines")
    options = parser.parse_args()
    rows = []
    for family, size, case in drawn_cases(options):
        contenders = contenders_of(case, options.peers)
        if len(contenders) > 1 and not options.check:
            rows.append(measure(family, size, case, contenders))
    report(rows)
    if options.save:
        with options.save.open("a") as file:
            file.writelines(json.dumps(row | {"dtype": options.dtype}) + "\n" for row in rows)


if __name__ == "__main__":
    main()
