"""The options that name a server, and waiting for long work."""

import sys
from collections.abc import Callable, Generator
from contextlib import contextmanager

import click

import ndops
from ops_core.errors import InvalidCallError


def _server_options[Command: Callable[..., None]](
    default: str | None, help: str
) -> Callable[[Command], Command]:
    url = click.option("--url", envvar="NDOPS_URL", show_envvar=True, default=default, help=help)
    token = click.option("--token", envvar="NDOPS_TOKEN", show_envvar=True, help="Its token.")
    return lambda command: url(token(command))


on_a_server = _server_options("http://localhost:8000", "The server.")
here_or_on_a_server = _server_options(None, "A server to use in place of this process.")


def connect(url: str, token: str | None) -> ndops.Client:
    try:
        return ndops.Client(url, token)
    except ValueError as error:
        raise InvalidCallError(str(error)) from None


@contextmanager
def working(label: str) -> Generator[None]:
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
