"""Commands that start or describe the server."""

import sys
from pathlib import Path
from typing import Any

import click
from pydantic import ByteSize, ValidationError

from service.cli.exits import USAGE_ERROR, fail, reported
from service.cli.replacing import replacing
from service.settings import Settings


@click.command()
def serve(**flags: Any) -> None:
    """Serve the ops over HTTP.

    Every flag is also a variable: --max-queue is NDOPS_MAX_QUEUE.
    """
    from service import supervisor

    try:
        settings = Settings(
            **{name: flag for name, flag in flags.items() if flag not in (None, False)}
        )
    except ValidationError as error:
        fail("; ".join(map(_explain, error.errors())), USAGE_ERROR)
    try:
        code = supervisor.run(settings)
    except OSError as error:
        fail(f"cannot serve on {settings.uds or f'{settings.host}:{settings.port}'}: {error}")
    sys.exit(code)


def _explain(error: Any) -> str:
    message = str(error["msg"]).removeprefix("Value error, ")
    if not error["loc"]:
        return message
    name = error["loc"][0]
    return f"{_flag(name)} (NDOPS_{name.upper()}) is {error['input']!r}: {message}"


def _flag(setting: str) -> str:
    return "--" + setting.replace("_", "-")


def _option(setting: str) -> click.Option:
    """A flag that is handed to `Settings` as text, so it is read exactly as its variable is."""
    field = Settings.model_fields[setting]
    default = field.get_default(call_default_factory=True)
    shown = default.human_readable() if isinstance(default, ByteSize) else str(default)
    return click.Option(
        [_flag(setting)],
        is_flag=field.annotation is bool,
        help=f"{field.description}  [default: {shown}]" if default else field.description,
        metavar="VALUE",
    )


serve.params.extend(map(_option, Settings.model_fields))


@click.command()
@click.argument("path", type=Path, default=Path("openapi/openapi.json"))
@reported()
def openapi(path: Path) -> None:
    """Write the OpenAPI document of this version's routes and ops."""
    from service.openapi import render

    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(render())
