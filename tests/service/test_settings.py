import pytest

from ops_core.machine import available_cpus, available_memory
from service import settings
from service.settings import GIB, MIB, Settings


@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000\n", "memory.max": f"{GIB}\n"},
        {
            "cpu/cpu.cfs_quota_us": "50000\n",
            "cpu/cpu.cfs_period_us": "100000\n",
            "memory/memory.limit_in_bytes": f"{GIB}\n",
        },
    ],
    ids=["v2", "v1"],
)
def test_a_cgroups_limits_are_read(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (available_cpus(tmp_path), available_memory(tmp_path)) == (1, GIB)


@pytest.mark.parametrize(
    ("cpus", "memory", "given", "expected"),
    [
        (1, 24 * GIB, {}, (1, 1, 12088 * MIB)),
        (8, 1 * GIB, {}, (1, 8, 312 * MIB)),
        (8, 24 * GIB, {}, (2, 8, 5944 * MIB)),
        (8, 24 * GIB, {"workers": 8}, (8, 2, 1336 * MIB)),
        (8, 24 * GIB, {"threads": "3", "max_bytes_in_flight": "64MiB"}, (2, 3, 64 * MIB)),
    ],
)
def test_workers_threads_and_budget_follow_the_machine(monkeypatch, cpus, memory, given, expected):
    monkeypatch.delenv("NDOPS_THREADS", raising=False)
    monkeypatch.setattr(settings, "available_cpus", lambda: cpus)
    monkeypatch.setattr(settings, "available_memory", lambda: memory)
    chosen = Settings(**given)
    assert (chosen.workers, chosen.thread_count(), chosen.memory_budget()) == expected
