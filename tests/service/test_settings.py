from pathlib import Path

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


@pytest.mark.parametrize(
    ("name", "texts", "expected"),
    [
        ("max_body_bytes", ["512MiB", "512Mi", " 512 mib ", "0.5GiB", "536870912"], 512 * MIB),
        ("max_store_bytes", ["1.5GB", "1.5e9", "1500M", "1_500_000_000"], 1_500_000_000),
        ("max_work", ["1e12", "1E+12", "1_000_000_000_000"], 10**12),
        ("log_level", ["INFO", "info\r"], "info"),
        ("host", ["[::1]", "::1 "], "::1"),
        ("data_dir", ["~/ndops-data"], Path.home() / "ndops-data"),
        (
            "allowed_hosts",
            ["A.test:8000, ::1", "https://a.test/ [::1]:80", '["a.test", "[::1]"]'],
            ("a.test", "::1"),
        ),
        ("allowed_hosts", ["*"], ("*",)),
        ("cors_origins", ["https://A.test:8/", '["https://a.test:8"]'], ("https://a.test:8",)),
    ],
)
def test_settings_as_people_write_them(monkeypatch, name, texts, expected):
    for text in texts:
        monkeypatch.setenv(f"NDOPS_{name.upper()}", text)
        assert getattr(Settings(), name) == expected


@pytest.mark.parametrize("text", ["1,000", "1,5GB", "2 000 000", "2.000.000", "1.500"])
def test_a_size_is_never_read_in_part(text):
    with pytest.raises(ValueError, match="without commas"):
        Settings(max_body_bytes=text)


def test_data_in_a_folder_that_is_named_with_a_tilde_stays_in_use(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("~/data").mkdir(parents=True)
    assert Settings(data_dir="~/data").data_dir == Path("~/data")
