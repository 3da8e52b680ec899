"""Runs the code blocks of README.md and docs/*.md against a live server, a page at a time.

- `python` blocks share their variables. They and `sh` blocks run in order, in a scratch folder that
  holds `examples/` and a small `model.onnx`. `localhost:8000` stands for the server.
- A `json` or `text` block right after an `sh` block is what its last command prints.
- Commands that install, serve, measure or need a cluster (`NOT_RUN`), and blocks marked `no-run`
  after their language, are checked without running: their syntax, paths, and `ndops` options.
- The README's commands, with those that install and serve, also run in a fresh copy of the project.
"""

import ast
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml
from markdown_it import MarkdownIt

from service.cli import main
from service.launch import running_server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
NOT_RUN = re.compile(
    r"(\w+=\S* +)*(scripts/|\.ci/|\. |source |ndops (serve|warm)\b|python3? -m "
    r"|(pip|uv|npm|git|pytest|docker|buildah|kubectl|helm|ray|serve|uvicorn|hypercorn)\b)"
)
SERVER = re.compile(r"(localhost|127\.0\.0\.1):8000")
REPOSITORY_PATH = re.compile(
    r"(?<![\w/.:-])(?:scripts|examples|docker|deploy|requirements|tests|benchmarks|\.ci)/[\w./-]*\w"
)
PARSERS = {"python": ast.parse, "json": json.loads, "yaml": lambda x: [*yaml.safe_load_all(x)]}

STRICT = """
set -eo pipefail
curl() { command curl --silent --show-error --noproxy '*' --fail-with-body "$@"; }
"""
# Commands get the test's own server, never the default address.
PRELUDE = """
python() { "$PYTHON" "$@"; }
ndops() {
    case $1 in tensors|graphs) local -x NDOPS_URL=$TEST_SERVER;; esac
    python -m service "$@"
}
"""
LAST_COMMAND = "--- the last command ---"


class Block(NamedTuple):
    language: str
    text: str
    place: str
    runs: bool
    printed: str | None


def blocks_of(page):
    tokens = MarkdownIt().parse(page.read_text())
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token.type == "fence":
            language, *marks = token.info.split() or [""]
            has_output = following and following.info in ("json", "text")
            place = f"{page.name}:{token.map[0] + 1}"
            printed = following.content if has_output else None
            yield Block(language, token.content, place, "no-run" not in marks, printed)


def commands_of(script):
    """A command goes on while the shell finds it unfinished."""
    command = ""
    for line in script.splitlines(keepends=True):
        command += line
        parsed = subprocess.run(["bash", "-n"], input=command, text=True, capture_output=True)
        if not parsed.stderr and not line.endswith("\\\n"):
            if command.strip() and not command.lstrip().startswith("#"):
                yield command.strip()
            command = ""
    assert not command, f"This is not a whole command: {command}"


def check_without_running(command):
    for path in REPOSITORY_PATH.findall(command):
        assert (ROOT / path).exists(), f"{command} names {path}, which does not exist"
    for module in re.findall(r"python3? -m ((?:benchmarks|tests|service)[\w.]*)", command):
        path = ROOT / module.replace(".", "/")
        assert path.is_dir() or path.with_suffix(".py").exists(), f"There is no module {module}"
    if match := re.match(r"(?:\w+=\S* +)*(?:ndops |scripts/)(serve|warm)\b([^&|;>]*)", command):
        options = shlex.split(match[2].replace("\\\n", ""), comments=True)
        subcommand = main.get_command(None, match[1])
        subcommand.make_context(match[1], [word for word in options if word != "--help"])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_blocks_are_well_formed(page):
    for block in blocks_of(page):
        assert block.language not in ("bash", "shell", "console", "py"), "Write sh or python."
        if block.language in PARSERS:
            PARSERS[block.language](block.text)
        elif block.language == "sh":
            for command in commands_of(block.text):
                check_without_running(command)


def run_shell(block, address):
    commands = [command for command in commands_of(block.text) if not NOT_RUN.match(command)]
    if not commands:
        return
    for command in commands:
        if re.search(r"\b(curl|python3?|java|node) (?!-c)|--url", command):
            assert SERVER.search(command), f"{block.place}: {command} must name localhost:8000"
    script = "\n".join([STRICT, PRELUDE, *commands[:-1], f"echo '{LAST_COMMAND}'", commands[-1]])
    variables = {"PYTHON": sys.executable, "TEST_SERVER": address, "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        ["bash", "-c", SERVER.sub(address, script)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=600,
    )
    _, reached_last, printed = result.stdout.partition(LAST_COMMAND)
    shows_refusal = reached_last and re.search(r'"status": ?[45]\d\d', block.printed or "")
    assert shows_refusal or result.returncode == 0, (block.place, result.stdout, result.stderr)
    if block.printed:
        assert "".join(printed.split()) == "".join(block.printed.split()), block.place


def write_model(path):
    """From `x`, rows of four floats, to `y`."""
    import onnx.parser

    text = """<ir_version: 8, opset_import: ["": 17]>
        model (float[N, 4] x) => (float[N, 4] y) { y = Relu(x) }"""
    onnx.save(onnx.parser.parse_model(text), path)


def runnable(page):
    return [block for block in blocks_of(page) if block.runs and block.language in ("sh", "python")]


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(runnable, PAGES)], ids=lambda page: page.name)
def test_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NDOPS_URL", raising=False)
    stock_clients = ROOT.glob(".venv/clients/lib/*/site-packages")
    monkeypatch.setattr(sys, "path", [*sys.path, *map(str, stock_clients)])
    Path("examples").symlink_to(ROOT / "examples")
    write_model("model.onnx")
    variables = {"__name__": "__main__"}
    with running_server("--workers=1") as server:
        address = server.url.removeprefix("http://")
        for block in runnable(page):
            if block.language == "sh":
                run_shell(block, address)
            else:
                exec(compile(SERVER.sub(address, block.text), block.place, "exec"), variables)


@pytest.mark.slow
def test_the_readme_works_from_a_fresh_copy(tmp_path, monkeypatch):
    shutil.copytree(ROOT, tmp_path, ignore=shutil.ignore_patterns(".*"), dirs_exist_ok=True)
    shutil.copy(ROOT / ".python-version", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("PYTHON", sys.executable)
    write_model("model.onnx")
    shell = [block for block in blocks_of(ROOT / "README.md") if block.language == "sh"]
    serve, *rest = [command for block in shell for command in commands_of(block.text)]
    subprocess.run([serve, "--help"], check=True)  # Installing outlasts the wait for a server.
    with running_server(prefix=["sh", "-c", f"exec {serve} --workers=1"]) as server:
        monkeypatch.setenv("NDOPS_URL", server.url)
        script = SERVER.sub(server.url.removeprefix("http://"), "\n".join([STRICT, *rest]))
        printed = subprocess.check_output(["bash", "-c", script], text=True)
    assert json.loads(printed.splitlines()[-1])["outputs"][0]["data"] == [1, 2, 3, 4]
