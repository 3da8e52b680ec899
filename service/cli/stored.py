"""`ndops tensors` and `ndops graphs`: what a server stores."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from ndops.client import Client
from service.cli import files
from service.cli.catalogue import json_option, print_columns, print_json
from service.cli.exits import reported
from service.cli.inputs import read_one
from service.cli.outputs import write_tensors
from service.cli.remote import connect, on_a_server, working
from service.cli.run import CONTEXT, output_option

tensors = click.Group("tensors", help="List, store, read and delete a server's tensors.")
graphs = click.Group("graphs", help="List, store and delete a server's graphs.")


def _row(tensor: dict[str, Any], prefix: str = "") -> tuple[str, str]:
    shape = tensor["shape"]
    extents = ", ".join("?" if extent is None else str(extent) for extent in shape or ())
    return prefix + tensor["name"], tensor["dtype"] + ("" if shape is None else f" [{extents}]")


def _print_graph(descriptor: dict[str, Any]) -> None:
    inputs = [_row(tensor, "input  ") for tensor in descriptor["inputs"]]
    print_columns(inputs + [_row(tensor, "output ") for tensor in descriptor["outputs"]])
    click.echo(f"{len(descriptor['nodes'])} nodes, {len(descriptor['constants'])} constants")


def _command(
    group: click.Group, name: str, **settings: Any
) -> Callable[[Callable[..., None]], click.Command]:
    """For a function that takes a client, and then its arguments."""

    def declare(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def connected(url: str, token: str | None, **arguments: Any) -> None:
            with reported(), connect(url, token) as client:
                function(client, **arguments)

        return group.command(name, **settings)(on_a_server(connected))

    return declare


@_command(tensors, "list")
def list_tensors(client: Client) -> None:
    """Each tensor's name, dtype and shape."""
    print_columns([_row(tensor) for tensor in client.list_tensors()])


@_command(tensors, "put", context_settings=CONTEXT)
@click.argument("name")
@click.argument("tensor")
def put_tensor(client: Client, name: str, tensor: str) -> None:
    """Store a tensor, replacing any of that name.

    TENSOR is a file, a number or a JSON list.
    """
    with working(name):
        stored = client.put_tensor(name, read_one(tensor))
    print_columns([_row(stored)])


@_command(tensors, "get")
@click.argument("name")
@output_option
def get_tensor(client: Client, name: str, output: Path) -> None:
    """Print a tensor, or write it to a file."""
    files.suffix_of(output)
    with working(name):
        array = client.get_tensor(name)
    write_tensors({name: array}, output)


@_command(tensors, "delete")
@click.argument("name")
def delete_tensor(client: Client, name: str) -> None:
    """Delete a tensor."""
    client.delete_tensor(name)


@_command(graphs, "list")
def list_graphs(client: Client) -> None:
    """Each graph's name."""
    for name in client.list_graphs():
        click.echo(name)


@_command(graphs, "put")
@click.argument("name")
@click.argument("file", type=Path)
def put_graph(client: Client, name: str, file: Path) -> None:
    """Store a graph or a model, replacing any of that name.

    FILE is a graph as JSON, or an .onnx or .pb model.
    """
    with working(name):
        if kind := files.MODEL_KINDS.get(file.suffix.lower()):
            descriptor = client.put_model(name, file, kind)
        else:
            descriptor = client.put_graph(name, files.read_graph(file))
    _print_graph(descriptor)


@_command(graphs, "describe")
@click.argument("name")
@json_option
def describe_graph(client: Client, name: str, as_json: bool) -> None:
    """Show a graph's inputs and outputs."""
    show = print_json if as_json else _print_graph
    show(client.describe_graph(name))


@_command(graphs, "delete")
@click.argument("name")
def delete_graph(client: Client, name: str) -> None:
    """Delete a graph."""
    client.delete_graph(name)
