"""`ndops ops` and `ndops describe`."""

import importlib
import json
from typing import Any

import click

from ndops.functions import help_text
from ops_core.errors import UnknownNameError
from service.cli.exits import reported
from service.cli.remote import connect, here_or_on_a_server

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=2))


def print_columns(rows: list[tuple[str, str]]) -> None:
    width = max((len(left) for left, _ in rows), default=0)
    for left, right in rows:
        click.echo(f"{left:{width}}  {right}")


def _catalogue(url: str | None, token: str | None) -> Any:
    """Something with `list_ops` and `describe`."""
    return connect(url, token) if url else importlib.import_module("service.cli.local")


@click.command()
@click.argument("search", nargs=-1)
@json_option
@here_or_on_a_server
@reported()
def ops(search: tuple[str, ...], as_json: bool, url: str | None, token: str | None) -> None:
    """List the ops, or search them.

    Each word of SEARCH must be in the name, an alias, the family or the summary.
    """
    entries = _catalogue(url, token).list_ops()
    words = " ".join(search).lower().split()
    found = [entry for entry in entries if all(word in _text(entry) for word in words)]
    if not found:
        raise UnknownNameError.among("op", " ".join(words), (entry["name"] for entry in entries))
    if as_json:
        print_json(found)
    else:
        print_columns([(entry["name"], entry["summary"]) for entry in found])


def _text(entry: dict[str, Any]) -> str:
    return " ".join([entry["name"], entry["family"], entry["summary"], *entry["aliases"]]).lower()


@click.command()
@click.argument("op")
@json_option
@here_or_on_a_server
@reported()
def describe(op: str, as_json: bool, url: str | None, token: str | None) -> None:
    """Show an op's formula, inputs, arguments and an example."""
    descriptor = _catalogue(url, token).describe(op)
    if as_json:
        print_json(descriptor)
        return
    aliases = f", also {', '.join(descriptor['aliases'])}" if descriptor["aliases"] else ""
    click.echo(f"{descriptor['name']}{aliases}\n\n{help_text(descriptor)}")
    for example in descriptor["examples"][:1]:
        request, response = (json.dumps(example[part]) for part in ("request", "response"))
        click.echo(f"\nExample:\n  {request}\n  {response}")
