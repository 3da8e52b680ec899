import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open

from ndops.errors import StatusError
from ops_core.dtypes import ALL, BFLOAT16
from ops_core.graph import run
from service.store import Store, shelves

FORMAT_1 = Path(__file__).parent / "format-1"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, quota=2**30)


def test_two_hundred_kills_lose_nothing_that_was_acknowledged(tmp_path):
    command = [sys.executable, "-m", "tests.store.killing", str(tmp_path), "200"]
    interrupted, acknowledged = map(int, subprocess.check_output(command, timeout=200).split())
    assert interrupted > 20
    assert acknowledged > 0


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a small disk takes privileges")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_a_full_disk_refuses_and_keeps_the_old_values(small_disk):
    store = Store(small_disk, quota=2**30)
    store.put_tensors({"a": np.ones(20_000), "b": np.ones(1)})
    with pytest.raises(StatusError, match="is full") as refusal:
        store.put_tensors({"b": np.zeros(1), "a": np.zeros(20_000)})
    assert refusal.value.status == 507
    assert (store.tensors.get("a").sum(), store.tensors.get("b").sum()) == (20_000, 1)
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(2**20))
    store.tensors.delete("a")
    store.put_tensors({"b": np.zeros(10_000)})
    assert store.tensors.get("b").shape == (10_000,)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_files_are_safetensors(store, tmp_path, shape):
    arrays = {dtype.name: np.ones(shape, dtype) for dtype in ALL}
    store.put_tensors(arrays)
    for path in (tmp_path / "tensors").iterdir():
        with safe_open(path, "pt") as file:
            name, theirs = file.metadata()["name"], file.get_tensor("tensor")
        assert (str(theirs.dtype), theirs.tolist()) == (f"torch.{name}", np.ones(shape).tolist())
        np.testing.assert_array_equal(store.tensors.get(name), arrays[name], strict=True)


def test_every_file_is_synced_before_its_rename_and_the_folder_after(store, tmp_path, monkeypatch):
    store.put_tensors({"first": np.ones(1)})
    events, fsync, replace = [], os.fsync, os.replace

    def noting_fsync(descriptor):
        fsync(descriptor)
        events.append(("synced", os.fstat(descriptor).st_ino))

    def noting_replace(source, target):
        events.append(("renamed", os.stat(source).st_ino))
        replace(source, target)

    monkeypatch.setattr(os, "fsync", noting_fsync)
    monkeypatch.setattr(os, "replace", noting_replace)
    store.put_tensors({f"t{k}": np.full(k, k) for k in range(70)})
    assert {("renamed", inode) for _, inode in events[:70]} == set(events[70:140])
    assert events[140:] == [("synced", (tmp_path / "tensors").stat().st_ino)]


def test_a_kept_tensor_is_never_taken_for_its_replacement(store, tmp_path):
    other = Store(tmp_path, quota=2**30)
    for version in range(60):
        writer = store if version % 3 else other
        writer.put_tensors({"a": np.full(3, version), "b": np.full(30_000, -version)})
        if version % 4 == 0:
            for reader in (store, other):
                assert (reader.tensors.get("a")[2], reader.tensors.get("b")[-1]) == (
                    version,
                    -version,
                )


def test_a_damaged_or_newer_file_is_named_as_such(store, tmp_path, monkeypatch):
    store.put_tensors({"a": np.ones(9)})
    (path,) = (tmp_path / "tensors").iterdir()
    monkeypatch.setattr(shelves, "FORMAT_VERSION", 0)
    with pytest.raises(StatusError, match="newer ndops"):
        store.tensors.get("a")
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(StatusError, match="damaged"):
        store.tensors.get("a")


def test_a_store_of_format_1_opens_whole():
    store = Store(FORMAT_1, quota=1)
    for dtype in ALL:
        expected = np.array([[1, 0, 1]], dtype)
        np.testing.assert_array_equal(store.tensors.get(f"all/{dtype.name}"), expected, strict=True)
    graph = store.graphs.get("layer").graph()
    assert graph.constants["bias"].dtype == BFLOAT16
    outputs, _ = run(graph, {"x": [[1, 1]]})
    assert outputs["loss"] == 10.5
    assert outputs["slope"].tolist() == [[0.5, 0], [0.5, 0]]
