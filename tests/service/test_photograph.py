import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "photograph.py"


def test_the_photograph_agrees_with_pytorch(server, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [EXAMPLE.name, server.url])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    steps = [line.split(":")[0] for line in capsys.readouterr().out.splitlines()]
    assert steps == ["maxpool2d", "Pooling2DDerivative", "ClipByNorm"]
