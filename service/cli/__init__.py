"""The `ndops` command."""

import importlib
import sys

import typer


def main() -> None:
    # These two load alone: NumPy would sit in a server's supervisor, and its settings delay a run.
    if sys.argv[1:2] in (["serve"], ["run"]):
        name = sys.argv[1]
        module = importlib.import_module(f"service.cli.{name}")
        app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        app.command(context_settings=getattr(module, "CONTEXT", None))(getattr(module, name))
        app(sys.argv[2:], prog_name=f"ndops {name}")
    else:
        from service.cli import commands

        commands.app(prog_name="ndops")
