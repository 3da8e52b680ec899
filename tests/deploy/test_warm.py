import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from ops_core.catalogue import find
from ops_core.dtypes import FLOAT32
from ops_core.kernels.runtime import cache
from ops_core.warming.compiling import store
from ops_core.warming.rehearsal import rehearse
from service.cli import main


def kernels_of(names, is_dry):
    rehearsals = rehearse([*map(find, names)], [FLOAT32], is_dry)
    return {key: order for noted in rehearsals for key, order in noted.items()}


@pytest.mark.slow
def test_a_dry_run_finds_the_kernels_of_a_real_one():
    names = ["gather", "pnormpool2d", "softmax", "solve", "transpose"]
    found = kernels_of(names, is_dry=True)
    missed = kernels_of(names, is_dry=False).keys() - found.keys()
    assert not missed  # it may find more, by going on where real values are refused
    assert {"lead", "assist"} < {order.name for order in found.values()}


@pytest.mark.slow
def test_what_a_dry_run_finds_is_compiled_and_stored(tmp_path, monkeypatch):
    monkeypatch.setenv("NDOPS_CACHE_DIR", str(tmp_path))
    orders = kernels_of(["relu6"], is_dry=True)
    assert not any(tmp_path.iterdir())
    list(store(orders, tmp_path))
    assert all(map(cache.read, orders))


@pytest.mark.slow
def test_a_damaged_kernel_is_replaced(tmp_path):
    command = [sys.executable, "-m", "service", "warm", "relu6", "--dtype=float32"]
    subprocess.run([*command, "--into", tmp_path], check=True)
    kernel = next(tmp_path.iterdir())
    kernel.write_bytes(damaged := kernel.read_bytes()[:-1])
    subprocess.run(command, check=True, env=os.environ | {"NDOPS_CACHE_DIR": str(tmp_path)})
    assert kernel.read_bytes() != damaged


@pytest.mark.parametrize(("given", "offered"), [("relu7", "relu6"), ("--dtype=flaot32", "float32")])
def test_a_wrong_name_is_refused(given, offered):
    result = CliRunner().invoke(main, ["warm", given])
    assert result.exit_code == 2
    assert offered in result.output
