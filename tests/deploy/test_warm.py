import os
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from service.cli import app

RUN_CALLS = """
import sys
from ops_core.catalogue import find
from ops_core.dtypes import FLOAT32
from ops_core.warming.rehearsal import run_calls
for name in sys.argv[1:]:
    run_calls(find(name), [FLOAT32])
"""


def python(*args, **variables):
    env = os.environ | {f"NDOPS_{name.upper()}": str(value) for name, value in variables.items()}
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


def warm(*args, **variables):
    return python("-m", "service", "warm", "--dtype=float32", *args, **variables)


@pytest.mark.slow
def test_real_calls_need_no_kernel_that_was_not_warmed(tmp_path):
    """These ops read back what a kernel has written, which a rehearsal leaves blank."""
    ops = ["gather", "pnormpool2d", "solve", "unique", "softmax"]
    warm("--into", tmp_path, *ops)
    warmed = set(tmp_path.iterdir())
    python("-c", RUN_CALLS, *ops, cache_dir=tmp_path)
    assert set(tmp_path.iterdir()) == warmed


@pytest.mark.slow
def test_only_a_damaged_kernel_is_compiled_again(tmp_path):
    warm("relu6", cache_dir=tmp_path)
    kernel = next(tmp_path.iterdir())
    kernel.write_bytes(kernel.read_bytes()[:-1])
    assert "; 1 were compiled" in warm("relu6", cache_dir=tmp_path)


@pytest.mark.parametrize(("given", "offered"), [("relu7", "relu6"), ("--dtype=flaot32", "float32")])
def test_a_wrong_name_is_refused(given, offered):
    result = CliRunner().invoke(app, ["warm", given])
    assert result.exit_code == 2
    assert offered in result.output
