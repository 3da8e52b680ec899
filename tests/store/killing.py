"""Kill a writer in mid-write, again and again: `python -m tests.store.killing DIRECTORY KILLS`."""

import os
import signal
import sys
import time
from pathlib import Path

import numpy as np

from service.store import Store

NAMES = ("first", "second")


def _write_until_killed(root, version, acknowledgements):
    store = Store(root, quota=2**30)
    while True:
        version += 1
        store.put_tensors({name: np.full(40_000 + version % 7, version) for name in NAMES})
        os.write(acknowledgements, b"%d " % version)


def kill_writers(root, kills):
    """Gives how many kills left a write unfinished; fails on any loss or mixture."""
    store, random = Store(root, quota=2**30), np.random.default_rng(0)
    store.put_tensors({name: np.zeros(40_000, int) for name in NAMES})
    acknowledged = interrupted = 0

    def check(oldest):
        for name in NAMES:
            x = store.tensors.get(name)
            assert x[0] >= oldest
            np.testing.assert_array_equal(x, np.full(40_000 + x[0] % 7, x[0]))

    for _ in range(kills):
        reading, writing = os.pipe()
        if (writer := os.fork()) == 0:
            _write_until_killed(root, acknowledged + 1, writing)
        os.close(writing)
        end = time.monotonic() + random.uniform(0.005, 0.04)
        while time.monotonic() < end:
            check(acknowledged)
        os.kill(writer, signal.SIGKILL)
        os.waitpid(writer, 0)
        with os.fdopen(reading) as heard:
            acknowledged = max([acknowledged, *map(int, heard.read().split())])
        check(acknowledged)
        interrupted += any((root / "staging").iterdir())
    store.put_tensors({"last": np.zeros(1)})
    assert not any((root / "staging").iterdir())
    assert int((root / "ledger").read_text()) == sum(f.stat().st_size for f in root.glob("*/*"))
    return interrupted, acknowledged


if __name__ == "__main__":
    print(*kill_writers(Path(sys.argv[1]), int(sys.argv[2])))
