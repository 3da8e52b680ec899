"""Short seeded runs of the fuzzers, on one op of each of a few kernel families."""

import random
import subprocess
import sys

import pytest

from ops_core import catalogue
from tests.service import fuzzing
from tests.service.graph_fuzzing import fuzz_graphs

OPS = ["relu6_bp", "clipbynorm_bp", "maxpool2d_bp", "avgpool2d", "broadcastgradientargs"]


@pytest.fixture(scope="module")
def target():
    with fuzzing.bounds_checked_server() as server_and_client:
        yield server_and_client


def test_damaged_bodies_are_never_a_server_error(target):
    assert list(fuzzing.fuzz_decoder(*target, random.Random(0), 600)) == []


@pytest.mark.parametrize("name", OPS)
def test_odd_arguments_are_never_a_server_error(target, name):
    assert list(fuzzing.fuzz_op(*target, random.Random(0), 60, catalogue.find(name))) == []


def test_no_op_fails_in_its_python():
    command = [sys.executable, "-m", "tests.service.fuzzing", "--without-kernels", "--calls=20"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


def test_odd_graphs_are_never_a_server_error(make_http):
    assert list(fuzz_graphs(make_http(), random.Random(0), 400)) == []


def test_schemathesis_finds_no_fault(server, tmp_path):
    checks = "not_a_server_error,content_type_conformance,response_schema_conformance"
    paths = r"^/(healthz|readyz|ops|ops/\{name\}.*|ops/(" + "|".join(OPS) + "))$"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
    command += [f"--checks={checks}", f"--include-path-regex={paths}", "--phases=examples,fuzzing"]
    command += [
        "--seed=0",
        "--max-examples=15",
        "--request-timeout=120",
        "--suppress-health-check=all",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
