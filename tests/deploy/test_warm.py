import multiprocessing
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import ops_core
from ops_core.catalogue import find
from ops_core.dtypes import FLOAT32
from ops_core.kernels.runtime import cache
from ops_core.warming.compiling import store
from ops_core.warming.rehearsal import note_kernels, rehearse, run_calls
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


SAME = {"same_mode": True}
COMMON_CALLS = [
    ("matmul", [(4096, 512), (512, 4)], {}),
    ("matmul", [(700, 784), (784, 10)], {}),
    ("matmul", [(4096, 4, 4)] * 2, {}),
    ("matmul", [(2000, 12), (12, 40)], {}),
    ("conv1d", [(2, 200, 32), (5, 1, 32)], {"data_format": "NWC", "groups": 32, **SAME}),
    ("conv2d", [(2, 32, 32, 32), (3, 3, 32, 3)], {"data_format": "NHWC", **SAME}),
    ("concat", [(5000, 3), (5000, 1)], {"axis": 1}),
    ("softmax", [(8192, 2)], {}),
    ("standardize", [(4096, 16)], {}),
    ("softmax_cross_entropy_loss_with_logits", [(512, 10)] * 2, {}),
    ("depthwise_conv2d", [(2, 32, 48, 48), (5, 5, 32, 1)], SAME),
    ("depthwise_conv2d", [(2, 32, 48, 48), (7, 7, 32, 1)], SAME),
    ("resize", [(2, 32, 32, 64)], {"sizes": [2, 64, 64, 64], "mode": "linear"}),
]


def kernels_that_warming_misses():
    noted = note_kernels(is_dry=True)
    for name in {name for name, _, _ in COMMON_CALLS} | {"scatter_elements"}:
        run_calls(find(name), [FLOAT32])
    warmed = set(noted)
    for name, shapes, args in COMMON_CALLS:
        ops_core.execute(name, [np.ones(shape, FLOAT32) for shape in shapes], args=args)
    x = np.ones(50_000, FLOAT32)
    ops_core.execute("scatter_elements", [x, np.arange(len(x)), x], args={"reduction": "add"})
    return [noted[key].name for key in noted.keys() - warmed]


@pytest.mark.slow
def test_warming_reaches_the_kernels_of_common_large_shapes():
    with multiprocessing.get_context("spawn").Pool(1) as process:
        assert process.apply(kernels_that_warming_misses) == []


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
