"""`ndops ops` and `ndops describe`."""

import json
from typing import Annotated, Any

import typer

from ndops.functions import help_text
from ops_core.errors import UnknownNameError
from service.cli.exits import reported
from service.cli.remote import OptionalUrl, Token, connect

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def print_json(document: Any) -> None:
    typer.echo(json.dumps(document, indent=2))


def print_columns(rows: list[tuple[str, str]]) -> None:
    width = max((len(left) for left, _ in rows), default=0)
    for left, right in rows:
        typer.echo(f"{left:{width}}  {right}")


@reported()
def ops(
    search: Annotated[
        list[str] | None, typer.Argument(help="Words in the name, aliases, family or summary.")
    ] = None,
    as_json: AsJson = False,
    url: OptionalUrl = None,
    token: Token = None,
) -> None:
    """List the ops, or search them."""
    if url:
        entries = connect(url, token).list_ops()
    else:
        from service.cli import local

        entries = local.list_ops()
    words = " ".join(search or ()).lower().split()
    found = [entry for entry in entries if all(word in _text(entry) for word in words)]
    if not found:
        raise UnknownNameError.among("op", " ".join(words), (entry["name"] for entry in entries))
    if as_json:
        print_json(found)
    else:
        print_columns([(entry["name"], entry["summary"]) for entry in found])


def _text(entry: dict[str, Any]) -> str:
    return " ".join([entry["name"], entry["family"], entry["summary"], *entry["aliases"]]).lower()


@reported()
def describe(
    op: str, as_json: AsJson = False, url: OptionalUrl = None, token: Token = None
) -> None:
    """Show an op's formula, inputs, arguments and an example."""
    if url:
        descriptor = connect(url, token).describe(op)
    else:
        from service.cli import local

        descriptor = local.describe_op(op)
    if as_json:
        print_json(descriptor)
        return
    aliases = f", also {', '.join(descriptor['aliases'])}" if descriptor["aliases"] else ""
    typer.echo(f"{descriptor['name']}{aliases}\n\n{help_text(descriptor)}")
    for example in descriptor["examples"][:1]:
        request, response = (json.dumps(example[part]) for part in ("request", "response"))
        typer.echo(f"\nExample:\n  {request}\n  {response}")
