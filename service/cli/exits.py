"""How a command ends when something is wrong."""

from typing import NoReturn

import typer

USAGE_ERROR = 2


def fail(message: str, code: int = 1) -> NoReturn:
    typer.echo(f"ndops: {message}", err=True)
    raise typer.Exit(code)
