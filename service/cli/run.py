"""`ndops run`."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from ndops.documents import Results
from ndops.functions import OpFunction
from ops_core.errors import InvalidCallError, UnknownNameError, brief
from service.cli import arguments, files
from service.cli.exits import reported
from service.cli.inputs import Inputs, read_one
from service.cli.outputs import write_tensors
from service.cli.remote import connect, here_or_on_a_server, working

# So that a negative number is an input, not an option.
CONTEXT = {"ignore_unknown_options": True}

output_option = click.option(
    "--output",
    "-o",
    type=Path,
    default=files.STANDARD_STREAM,
    metavar="FILE",
    help="A .npy, .npz, .safetensors or .json file; - prints JSON.",
)
_repeated_option = functools.partial(click.option, multiple=True)
_Many = Sequence[str]


@click.command(context_settings=CONTEXT)
@click.argument("name")
@click.argument("inputs", nargs=-1)
@_repeated_option("--arg", metavar="NAME=VALUE", help="An op's argument.")
@click.option("--i-args", metavar="LIST", help="Integer arguments, in ND4J's order.")
@click.option("--t-args", metavar="LIST", help="Float arguments, likewise.")
@click.option("--b-args", metavar="LIST", help="Boolean arguments.")
@click.option("--d-args", metavar="LIST", help="Dtype arguments.")
@output_option
@_repeated_option("--want", metavar="NAME", help="A graph's value to give.")
@click.option("--of", metavar="NAME", help="The graph's value to differentiate.")
@_repeated_option("--wrt", metavar="NAME", help="A gradient to give.")
@_repeated_option("--output-grad", metavar="TENSOR", help="Upstream gradient; gives gradients.")
@_repeated_option("--store", metavar="OUTPUT=NAME", help="Keep a result on the server.")
@click.option("--graph", is_flag=True, help="NAME is a stored graph, not an op.")
@here_or_on_a_server
@reported()
def run(
    name: str,
    inputs: _Many,
    arg: _Many,
    output: Path,
    want: _Many,
    of: str | None,
    wrt: _Many,
    output_grad: _Many,
    store: _Many,
    graph: bool,
    url: str | None,
    token: str | None,
    **lists: str | None,
) -> None:
    """Run an op or a graph, in this process or on a server.

    NAME is an op, a stored graph, or a .json, .onnx or .pb file. INPUTS are files, numbers, JSON
    lists or ref:NAME, each maybe after NAME=.
    """
    files.suffix_of(output)
    if unknown := [text for text in inputs if text.startswith("--")]:
        raise InvalidCallError(f"There is no option {brief(unknown[0])}; try --arg NAME=VALUE.")
    if (store or graph) and not url:
        raise InvalidCallError("--store and --graph need a server; name one with --url.")
    given = Inputs(inputs)
    upstream = [read_one(text) for text in output_grad] if output_grad else None
    op_options: dict[str, Any] = {field: arguments.listed(text) for field, text in lists.items()}
    op_options["args"] = arguments.named(arg)
    storing = {"store": arguments.pairs(store, "--store")} if store else {}

    with working(name):
        target, perform = _find(name, graph, url, token)
        if isinstance(target, OpFunction):
            if want or of or wrt:
                raise InvalidCallError("--want, --of and --wrt are for graphs; try --output-grad.")
            placed = target.placed(*given.for_names(target.leading_inputs))
            results = perform(placed, output_grads=upstream, **op_options, **storing)
        else:
            if any(op_options.values()):
                raise InvalidCallError("A graph takes no arguments; its nodes hold them.")
            by_name = _by_name(target, *given.for_names(target))
            grad = _gradient(of, wrt, upstream)
            results = perform(by_name, outputs=want or None, grad=grad, **storing)
    write_tensors(files.side_by_side(*results), output)


def _find(
    name: str, is_stored_graph: bool, url: str | None, token: str | None
) -> tuple[OpFunction | list[str], Callable[..., Results]]:
    """The op, or the graph's input names, and how to run it."""
    path = Path(name)
    is_model = path.suffix.lower() in files.MODEL_KINDS
    is_file = not is_stored_graph and (is_model or path.suffix.lower() == ".json")
    if not url:
        from service.cli import local

        if is_file:
            loaded = local.load_graph(path)
            return list(loaded.inputs), functools.partial(local.run_graph, loaded)
        try:
            return OpFunction(local.describe(name)), functools.partial(local.run_op, name)
        except UnknownNameError as error:
            raise UnknownNameError(f"{error.detail} A stored graph needs --url.") from None

    client = connect(url, token)
    if is_file and is_model:
        raise InvalidCallError(
            "A server runs a model once it is stored: ndops graphs put NAME FILE."
        )
    if is_file:
        document = files.read_graph(path)
        declared = document.get("inputs")
        names = list(declared) if isinstance(declared, dict) else []
        return names, functools.partial(client.run_graph, document)
    if not is_stored_graph:
        try:
            return OpFunction(client.describe(name)), functools.partial(client.run_op, name)
        except UnknownNameError:
            if name not in client.list_graphs():
                raise
    names = [declared["name"] for declared in client.describe_graph(name)["inputs"]]
    return names, functools.partial(client.run_graph, name)


def _by_name(names: list[str], positional: list[Any], named: dict[str, Any]) -> dict[str, Any]:
    free = [name for name in names if name not in named]
    if len(positional) > len(free):
        given = len(positional) + len(named)
        raise InvalidCallError(f"{given} inputs were given, but the graph takes {brief(names)}.")
    return dict(zip(free, positional, strict=False)) | named


def _gradient(of: str | None, wrt: _Many, upstream: list[Any] | None) -> dict[str, Any] | None:
    if not (of or wrt or upstream):
        return None
    if not (of and wrt) or len(upstream or ()) > 1:
        raise InvalidCallError(
            "A graph's gradient takes --of, --wrt and at most one --output-grad."
        )
    return {"of": of, "wrt": wrt, "output_grad": upstream[0] if upstream else None}
