"""The `ndops` command."""

import pkgutil

import click

from ndops import __version__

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


@click.group(
    "ndops",
    _LazyGroup,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
        "show_default": True,
    },
)
@click.version_option(__version__, message="ndops %(version)s")
def main() -> None:
    """ND4J's tensor ops, with their gradients, as an HTTP service."""
