import os
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import ops_core
from ops_core.calls import bind
from ops_core.catalogue import find
from ops_core.control import Control
from ops_core.dtypes import FLOAT32
from ops_core.errors import CancelledError
from ops_core.kernels import memory
from ops_core.kernels.runtime import cache


def python(code, **env):
    command = [sys.executable, "-c", f"import sys, numpy as np, ops_core\n{code}"]
    done = subprocess.run(
        command, env=os.environ | env, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_damaged_kernel_is_rebuilt_and_numba_stays_out_of_the_caller(tmp_path):
    code = "print(ops_core.execute('relu6', [9])[0], 'numba' in sys.modules)"
    env = {"NDOPS_CACHE_DIR": str(tmp_path)}
    assert python(code, **env) == ["6.0", "False"]
    whole = {stored: stored.read_bytes() for stored in tmp_path.iterdir()}
    damaged = {stored: data[:100] + bytes(900) + data[1000:] for stored, data in whole.items()}
    for stored, data in damaged.items():
        stored.write_bytes(data)
    assert python(code, **env) == ["6.0", "False"]
    assert damaged
    assert all(stored.read_bytes() != data for stored, data in damaged.items())


def test_a_kernel_is_stale_once_anything_that_it_imports_changes(monkeypatch):
    fresh, read = cache.key_of("ops_core.kernels.maps", ""), cache._source

    def edited(module):
        digest, imports = read(module)
        return digest + "edited" * (module == "ops_core.kernels.walk"), imports

    monkeypatch.setattr(cache, "_source", edited)
    monkeypatch.setattr(cache, "_sources_digest", cache._sources_digest.__wrapped__)
    assert cache.key_of("ops_core.kernels.maps", "") != fresh


def test_concurrent_callers_each_get_their_own_result():
    wrong = []

    def work(value):
        x = np.full(300_001, value, FLOAT32)
        wrong.extend(
            value for _ in range(100) if (ops_core.execute("relu6", [x])[0] != value).any()
        )

    threads = [threading.Thread(target=work, args=(value,)) for value in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not wrong


def test_a_forked_child_can_compute():
    code = """
import os
x = np.full(10**6, 9.0)
ops_core.execute('relu6', [x])
if os.fork() == 0:
    os._exit(int(ops_core.execute('relu6', [x])[0].mean()))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert python(code) == ["6"]


def test_cancelled_work_does_not_start():
    control, out = Control(), np.zeros(10**6)
    control.cancel()
    with pytest.raises(CancelledError):
        bind(find("relu"), [np.ones(10**6)]).run(control, out=[out])
    assert not out.any()


def test_a_block_is_reused_only_when_its_last_view_has_gone():
    first = memory.empty((50_000,), FLOAT32)
    address, view = first.ctypes.data, first[10:].reshape(-1, 10)
    del first
    assert memory.empty((50_000,), FLOAT32).ctypes.data != address
    held = memory.empty((50_000,), FLOAT32)
    del view
    assert memory.empty((50_000,), FLOAT32).ctypes.data == address != held.ctypes.data


def test_memory_beyond_the_lasting_share_is_reused_at_once_and_let_go_later(monkeypatch):
    blocks, rounds, size = memory._Blocks(), threading.Barrier(2), 1 << 20
    monkeypatch.setattr(memory, "_LASTING_BYTES", size // 2)
    clock = SimpleNamespace(sleep=lambda _: (rounds.wait(30), rounds.wait(30)))
    monkeypatch.setattr(memory, "time", clock)
    address = blocks.lease(size, (4,), FLOAT32).ctypes.data
    sweeper = blocks._sweeper
    for _ in range(3):
        rounds.wait(30)
        assert blocks.used_bytes + blocks.idle_bytes == size
        assert blocks.lease(size, (4,), FLOAT32).ctypes.data == address
        rounds.wait(30)
    rounds.wait(30), rounds.wait(30)
    sweeper.join(30)
    assert blocks.used_bytes == blocks.idle_bytes == 0


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs a processor of that level")
def test_halves_convert_exactly_without_the_processors_help():
    code = """
halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
wide = ops_core.execute('cast', [halves], d_args=['float32'])[0]
ties = wide[:-1] / 2 + wide[1:] / 2
singles = np.concatenate([wide, ties, np.nextafter(ties, 0), np.float32([65519.9, 65520, 1e30])])
narrow = ops_core.execute('cast', [singles], d_args=['float16'])[0]
print(np.array_equal(wide, halves, True), np.array_equal(narrow, singles.astype('f2'), True))
"""
    assert python(code, NDOPS_CPU="x86-64-v2") == ["True", "True"]


@pytest.mark.parametrize(("name", "value"), [("NDOPS_CPU", "avx2"), ("NDOPS_THREADS", "auto")])
def test_a_setting_that_cannot_be_used_is_named(name, value):
    with pytest.raises(AssertionError, match=f"{name} must be .* not '{value}'"):
        python("ops_core.execute('relu6', [9])", **{name: value})
