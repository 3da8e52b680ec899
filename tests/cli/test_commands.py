import json
import resource
import socket
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from ndops import __version__
from ops_core.dtypes import BFLOAT16
from ops_core.errors import InvalidCallError
from service.cli import arguments, files, main

X = np.array([[-1, 3], [9, 0.5]], np.float32)
GRAPH = {
    "inputs": {"a": {"dtype": "float32"}, "b": {"dtype": "float32"}},
    "constants": {"k": {"dtype": "float32", "data": 2}},
    "nodes": [
        {"op": "subtract", "inputs": ["a", "b"], "outputs": ["d"]},
        {"op": "multiply", "inputs": ["d", "k"], "outputs": ["y"]},
    ],
    "outputs": ["y"],
}


def ndops(command, *more, code=0, **options):
    result = CliRunner().invoke(main, [*command.split(), *more], catch_exceptions=False, **options)
    assert result.exit_code == code, result.output
    return result.stderr if code else result.stdout


def printed(*args, **options):
    return {x["name"]: x["data"] for x in json.loads(ndops(*args, **options))["outputs"]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NDOPS_URL", raising=False)
    np.save("x.npy", X)
    np.savez("pair.npz", b=X, a=3 * X)
    np.save("objects.npy", np.array([{}]))
    np.save("complex.npy", X * 1j)
    np.save("bfloat16.npy", X.astype(BFLOAT16))
    safetensors.numpy.save_file({"x": X * 1j}, "complex.safetensors")
    Path("graph.json").write_text(json.dumps(GRAPH))
    Path("gap.json").write_text('{"x": {"dtype": "float32", "data": [1, null]}}')
    Path("short.npy").write_bytes(Path("x.npy").read_bytes()[:-1])


@pytest.fixture(params=["in process", "remote"])
def either(request, monkeypatch):
    if request.param == "remote":
        monkeypatch.setenv("NDOPS_URL", request.getfixturevalue("server").url)


@pytest.mark.parametrize("suffix", ["npy", "npz", "safetensors", "json"])
def test_what_is_written_is_read_back(either, suffix):
    ndops(f"run relu6 x.npy --arg cutoff=1 -o y.{suffix}")
    ndops(f"run relu6 y.{suffix} -o z.npy")
    assert_array_equal(np.load("z.npy"), X.clip(1, 6), strict=True)


def test_safetensors_files_are_the_librarys():
    safetensors.numpy.save_file({"x": X}, "x.safetensors")
    ndops("run relu6 x.safetensors -o y.safetensors")
    assert_array_equal(safetensors.numpy.load_file("y.safetensors")["output"], X.clip(0, 6))


def test_inputs_arguments_and_gradients_of_an_op(either):
    assert printed("run subtract y=pair.npz:a -2") == {"output": (-2 - 3 * X).ravel().tolist()}
    assert printed("run relu6 - --t-args 1", input="[0, 9, NaN]") == {"output": [1, 6, "NaN"]}
    assert printed("run relu6 x.npy --output-grad x.npy") == {"grad.x": [0, 3, 0, 0.5]}
    assert len(printed("run unstack x.npy")) == 2
    joined = printed("run concat [1] [2] --output-grad [5,7]")
    assert list(joined.values()) == [[5], [7]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_editors_save_it(encoding):
    Path("X.JSON").write_text('{"dtype": "float32",\r\n "data": [7]}\r\n', encoding)
    assert printed("run relu6 X.JSON") == {"output": [6]}


def test_a_graph_file(either):
    assert printed("run graph.json pair.npz") == {"y": (4 * X).ravel().tolist()}
    assert printed("run graph.json a=5 1 --want d --of y --wrt b") == {"d": [4], "grad.b": [-2]}


def test_a_files_only_tensor_keeps_its_name(either):
    for name, value in {"x": 5.0, "y": 2.0, "a": 5, "b": 2, "other": 1.0}.items():
        np.savez(f"{name}.npz", **{name: np.float32(value)})
    assert printed("run subtract y.npz x.npz") == {"output": [3]}
    assert printed("run graph.json b.npz a.npz") == {"y": [6]}
    assert printed("run subtract other.npz y.npz") == {"output": [-1]}
    assert printed("run subtract y.npz y.npz") == {"output": [0]}
    assert printed("run subtract y.npz:y 3") == printed("run subtract x=y.npz y=3")
    assert "write y=FILE or x=FILE" in ndops("run subtract y.npz 3", code=2)


@pytest.mark.parametrize("command", ["run fill [9000] 1 -o y.npy", "openapi y.npy"])
def test_a_failed_write_leaves_the_old_file(command):
    ndops(command)
    Path("y.npy").write_text("old")
    before, limits = set(Path().iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        message = ndops(command, code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert message.startswith("ndops: y.npy: ")
    assert (Path("y.npy").read_text(), set(Path().iterdir())) == ("old", before)


def test_a_replaced_file_keeps_its_links_and_its_mode():
    Path("x.npy").chmod(0o640)
    Path("link.npy").symlink_to("x.npy")
    ndops("run relu6 link.npy -o link.npy")
    assert_array_equal(np.load("x.npy"), X.clip(0, 6))
    assert Path("x.npy").stat().st_mode & 0o777 == 0o640


def test_the_store(server, monkeypatch):
    monkeypatch.setenv("NDOPS_URL", server.url)
    ndops("tensors put cli/x x.npy")
    assert "output y  float32" in ndops("graphs put twice graph.json")
    assert "twice" in ndops("graphs list").split()
    assert json.loads(ndops("graphs describe twice --json"))["name"] == "twice"
    assert '"ref":"cli/y"' in ndops("run twice ref:cli/x 1 --store y=cli/y")
    assert "cli/y float32 [2, 2]" in " ".join(ndops("tensors list").split())
    ndops("tensors get cli/y -o y.npy")
    assert_array_equal(np.load("y.npy"), 2 * (X - 1))
    for item in ("tensors delete cli/y", "graphs delete twice"):
        ndops(item)
        ndops(item, code=3)


def test_the_catalogue(either):
    assert "maxpool2d_bp" in ndops("ops MAX pool").split()
    assert "relu6" not in ndops("ops max pool").split()
    assert "cutoff (number, default 0.0, tArgs[0])" in ndops("describe Relu6")
    assert "'relu6'" in ndops("ops relu66", code=3)


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("run relu7 x.npy", 3, "nearest are"),
        ("run relu6 y.npy", 2, "'y.npy' is not a file"),
        ("run relu6 1,5", 2, "JSON list"),
        ("run relu6 [1,]", 2, "not valid JSON"),
        ("run relu6 gap.json", 2, "In 'gap.json:x', a tensor holds null"),
        ("run relu6 objects.npy", 2, "never loaded"),
        ("run relu6 short.npy", 2, "not a whole .npy"),
        ("run relu6 complex.npy", 2, "In 'complex.npy', the dtype 'complex64'"),
        ("run relu6 complex.safetensors", 2, "In 'complex.safetensors', the dtype 'C64'"),
        ("run relu6 bfloat16.npy", 2, "as NumPy saves bfloat16"),
        ("run relu6 pair.npz", 2, "no input by the name"),
        ("run relu6 x.npy --cutoff 1", 2, "no option '--cutoff'"),
        ("run relu6 x.npy --arg cutoff", 2, "NAME=VALUE"),
        ("run relu6 x.npy --arg cutoff=1,5", 2, "cutoff"),
        ("run relu6 x.npy --arg cutoff=1 --arg cutoff=2", 2, "twice"),
        ("run relu6 x.npy -o y.csv", 2, "must end in"),
        ("run relu6 x.npy -o missing/y.npy", 1, "missing/y.npy: No such file"),
        ("run unstack x.npy -o y.npy", 2, "use .npz"),
        ("run graph.json 1 2 3", 2, "3 inputs"),
        ("run graph.json 1 2 --wrt a", 2, "--of"),
    ],
)
def test_a_mistake_gets_one_line_and_an_exit_code(either, command, code, message):
    (line,) = ndops(command, code=code).splitlines()
    assert message in line


def test_help_and_version():
    assert ndops("--version") == f"ndops {__version__}\n"
    assert {"serve", "run", "tensors", "warm"} <= set(ndops("-h").split())
    assert "--output-grad" in ndops("run relu6 -h")


def test_no_server():
    assert "--url" in ndops("run relu6 ref:x", code=2)
    assert "stored graph needs --url" in ndops("run model 1", code=3)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"127.0.0.1:{unlistening.getsockname()[1]}"
        assert url in ndops("tensors list --url", url, code=4)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["3,2", "3, 2", "3 2", "3x2", "3 X 2", "[3, 2]", "(3,2,)", "'3,2'", " 3,2 "], [3, 2]),
        (["-0.5", "\N{MINUS SIGN}.5", "-5E-1", '"-0.5"'], -0.5),
        (["true", "True", "TRUE"], True),
        (["null", "None"], None),
        (["-inf", "-Infinity"], -np.inf),
        (["[]", "( )"], []),
        (["NHWC", '"NHWC"'], "NHWC"),
        (["ij,jk->ik"], "ij,jk->ik"),
    ],
)
def test_values_as_people_type_them(texts, expected):
    for text in texts:
        assert arguments.named([f"some-name = {text}"]) == {"some_name": expected}


def test_a_thousands_separator_is_not_taken_for_a_list():
    with pytest.raises(InvalidCallError, match="one number or several"):
        arguments.value("1,000")


def test_a_misspelt_command_gets_a_suggestion():
    assert "'describe'" in ndops("descibe", code=2)


def test_an_interrupt_has_an_exit_code_of_its_own(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(files, "read_tensors", interrupt)
    assert ndops("run neg x.npy", code=130) == ""
