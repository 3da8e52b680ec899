"""`ndops tensors` and `ndops graphs`: what a server stores."""

from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli import files
from service.cli.catalogue import AsJson, print_columns, print_json
from service.cli.exits import reported
from service.cli.inputs import read_one
from service.cli.outputs import write_tensors
from service.cli.remote import LOCALHOST, Token, Url, connect, working
from service.cli.run import CONTEXT, Output

tensors = typer.Typer(no_args_is_help=True, help="List, store, read and delete a server's tensors.")
graphs = typer.Typer(no_args_is_help=True, help="List, store and delete a server's graphs.")


def _row(tensor: dict[str, Any], prefix: str = "") -> tuple[str, str]:
    shape = tensor["shape"]
    extents = ", ".join("?" if extent is None else str(extent) for extent in shape or ())
    return prefix + tensor["name"], tensor["dtype"] + ("" if shape is None else f" [{extents}]")


def _print_graph(descriptor: dict[str, Any]) -> None:
    inputs = [_row(tensor, "input  ") for tensor in descriptor["inputs"]]
    print_columns(inputs + [_row(tensor, "output ") for tensor in descriptor["outputs"]])
    typer.echo(f"{len(descriptor['nodes'])} nodes, {len(descriptor['constants'])} constants")


@tensors.command("list")
@reported()
def list_tensors(url: Url = LOCALHOST, token: Token = None) -> None:
    """Each tensor's name, dtype and shape."""
    print_columns([_row(tensor) for tensor in connect(url, token).list_tensors()])


@tensors.command("put", context_settings=CONTEXT)
@reported()
def put_tensor(
    name: str,
    tensor: Annotated[str, typer.Argument(help="A file, a number or a JSON list.")],
    url: Url = LOCALHOST,
    token: Token = None,
) -> None:
    """Store a tensor, replacing any of that name."""
    with working(name):
        stored = connect(url, token).put_tensor(name, read_one(tensor))
    print_columns([_row(stored)])


@tensors.command("get")
@reported()
def get_tensor(
    name: str, output: Output = files.STANDARD_STREAM, url: Url = LOCALHOST, token: Token = None
) -> None:
    """Print a tensor, or write it to a file."""
    files.suffix_of(output)
    with working(name):
        array = connect(url, token).get_tensor(name)
    write_tensors({name: array}, output)


@tensors.command("delete")
@reported()
def delete_tensor(name: str, url: Url = LOCALHOST, token: Token = None) -> None:
    """Delete a tensor."""
    connect(url, token).delete_tensor(name)


@graphs.command("list")
@reported()
def list_graphs(url: Url = LOCALHOST, token: Token = None) -> None:
    """Each graph's name."""
    for name in connect(url, token).list_graphs():
        typer.echo(name)


@graphs.command("put")
@reported()
def put_graph(
    name: str,
    file: Annotated[Path, typer.Argument(help="A graph as JSON, or an .onnx or .pb model.")],
    url: Url = LOCALHOST,
    token: Token = None,
) -> None:
    """Store a graph or a model, replacing any of that name."""
    client = connect(url, token)
    with working(name):
        if kind := files.MODEL_KINDS.get(file.suffix.lower()):
            descriptor = client.put_model(name, file, kind)
        else:
            descriptor = client.put_graph(name, files.read_graph(file))
    _print_graph(descriptor)


@graphs.command("describe")
@reported()
def describe_graph(
    name: str, as_json: AsJson = False, url: Url = LOCALHOST, token: Token = None
) -> None:
    """Show a graph's inputs and outputs."""
    show = print_json if as_json else _print_graph
    show(connect(url, token).describe_graph(name))


@graphs.command("delete")
@reported()
def delete_graph(name: str, url: Url = LOCALHOST, token: Token = None) -> None:
    """Delete a graph."""
    connect(url, token).delete_graph(name)
