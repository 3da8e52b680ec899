"""What commands ask of a client, answered in this process."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ndops.documents import Results
from ndops.routes import MODEL_MEDIA_TYPES
from ops_core import calls, catalogue, graph
from ops_core.declare import descriptor
from ops_core.errors import InvalidCallError
from service.cli import files
from service.models import IMPORTERS


def list_ops() -> list[dict[str, Any]]:
    return [descriptor.op_entry(op) for op in catalogue.all_ops()]


def describe(name: str) -> dict[str, Any]:
    return descriptor.describe(catalogue.find(name))


def run_op(name: str, inputs: Sequence[Any], **options: Any) -> Results:
    _check_no_references([*inputs, *(options["output_grads"] or ())])
    call = calls.bind(catalogue.find(name), inputs, **options)
    arrays = call.run()
    named = {name: x for name, x in zip(call.output_names, arrays, strict=True) if x is not None}
    return Results(named, {}) if options["output_grads"] is None else Results({}, named)


def load_graph(path: Path) -> graph.Graph:
    if kind := files.MODEL_KINDS.get(path.suffix.lower()):
        return IMPORTERS[MODEL_MEDIA_TYPES[kind]].graph(path.read_bytes())
    document = files.read_graph(path)
    if isinstance(constants := document.get("constants"), dict):
        _check_no_references(list(constants.values()))
    return graph.Graph(document)


def run_graph(loaded: graph.Graph, inputs: Mapping[str, Any], **options: Any) -> Results:
    _check_no_references(list(inputs.values()))
    return Results(*graph.run(loaded, inputs, **options))


def _check_no_references(tensors: list[Any]) -> None:
    if any(isinstance(tensor, dict) for tensor in tensors):
        raise InvalidCallError("A stored tensor is on a server; name one with --url.")
