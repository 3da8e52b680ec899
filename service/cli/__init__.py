"""The `ndops` command."""

import pkgutil
import sys
from typing import Any

import click

from ndops import __version__

_INTERRUPTED = 130  # as a shell reports Ctrl-C
_COMMANDS = {
    "serve": "serve",
    "ops": "catalogue",
    "describe": "catalogue",
    "run": "run",
    "tensors": "stored",
    "graphs": "stored",
    "openapi": "serve",
    "warm": "warm",
}


class _LazyGroup(click.Group):
    """A command loads alone: NumPy would sit in a server's supervisor, and settings delay a run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _COMMANDS.get(cmd_name)
        return pkgutil.resolve_name(f"{__name__}.{module}:{cmd_name}") if module else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # Click would exit with 1, which has other causes.
            sys.exit(_INTERRUPTED)


@click.group(
    "ndops",
    _LazyGroup,
    commands=list(map(click.Command, _COMMANDS)),  # never run: Click suggests their names
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
)
@click.version_option(__version__, message="ndops %(version)s")
def main() -> None:
    """ND4J's tensor ops, with their gradients, as an HTTP service."""
