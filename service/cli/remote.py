"""The options that name a server, and waiting for long work."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

import ndops
from ops_core.errors import InvalidCallError

LOCALHOST = "http://localhost:8000"

Url = Annotated[str, typer.Option(envvar="NDOPS_URL", help="The server.")]
OptionalUrl = Annotated[
    str | None, typer.Option(envvar="NDOPS_URL", help="A server to use in place of this process.")
]
Token = Annotated[str | None, typer.Option(envvar="NDOPS_TOKEN", help="The server's token.")]


def connect(url: str, token: str | None) -> "ndops.Client":
    try:
        return ndops.Client(url, token)
    except ValueError as error:
        raise InvalidCallError(str(error)) from None


@contextmanager
def working(label: str) -> Iterator[None]:
    """A spinner with the time so far, on a terminal only."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        bar.add_task(label, total=None)
        yield
