"""The `ndops` command."""

import sys

import typer


def main() -> None:
    # The other commands need NumPy, which would delay a server's start and sit in its supervisor.
    if sys.argv[1:2] == ["serve"]:
        from service.cli.serve import serve

        app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        app.command()(serve)
        app(sys.argv[2:], prog_name="ndops serve")
    else:
        from service.cli import commands

        commands.app(prog_name="ndops")
