"""A graph's descriptor, with the shapes that can be told before any call."""

from typing import Any

from ops_core.dtypes import FLOAT64, NAMES, Shape, Spec
from ops_core.errors import InvalidCallError, LimitError
from ops_core.graph.model import Graph
from ops_core.graph.nodes import OpNode
from ops_core.graph.tracing import Values
from ops_core.trace.recording import NeedsValuesError, Trace

# Tried for the free extents. An output extent that two of them agree on is reported as fixed.
_TRIAL_EXTENTS = (1, 224, 64, 96)

Json = dict[str, Any]


def describe(graph: Graph) -> Json:
    """Refuses a graph in which shapes clash whatever the free extents are."""
    shapes = _output_shapes(graph)
    return {
        "inputs": [
            {"name": name, **declared.model_dump()} for name, declared in graph.inputs.items()
        ],
        "outputs": [
            {"name": name, "dtype": NAMES[graph.dtypes.get(name, FLOAT64)], "shape": shapes[name]}
            for name in graph.outputs
        ],
        "constants": [
            {"name": name, "dtype": NAMES[array.dtype], "shape": list(array.shape)}
            for name, array in graph.constants.items()
        ],
        "nodes": [
            {
                "op": node.op.name if isinstance(node, OpNode) else "grad",
                "inputs": node.input_names,
                "outputs": list(node.outputs),
            }
            for node in graph.nodes
        ],
    }


def _output_shapes(graph: Graph) -> dict[str, list[int | None] | None]:
    free = {
        name
        for name, declared in graph.inputs.items()
        if declared.shape is None or not all(isinstance(extent, int) for extent in declared.shape)
    }
    for node in graph.nodes:
        if not free.isdisjoint(node.input_names):
            free.update(filter(None, node.outputs))
    found: dict[str, list[Shape]] = {name: [] for name in graph.outputs}
    for extent in _TRIAL_EXTENTS:
        shapes, had_refusals = _trial(graph, extent, free)
        for name, shape in shapes.items():
            found[name] += [shape] if name in free else [shape, shape]
        if all(len(shapes) > 1 for shapes in found.values()):
            break
        if extent != _TRIAL_EXTENTS[0] and not had_refusals:
            break
    return {name: _agreed(shapes) for name, shapes in found.items()}


def _trial(graph: Graph, free_extent: int, free: set[str]) -> tuple[dict[str, Shape], bool]:
    """The outputs' shapes as far as they follow, and whether a node refused this extent."""
    specs = {
        name: Spec(declared.dtype, tuple(n if isinstance(n, int) else free_extent for n in shape))
        for name, declared in graph.inputs.items()
        if (shape := declared.shape) is not None
    }
    unknown, had_refusals = graph.inputs.keys() - specs.keys(), False
    try:
        trace = Trace(list(specs.values()), keeps_ops_apart=True)
    except LimitError:
        if free.isdisjoint(specs):
            raise
        return {}, True
    with trace:
        values = Values(graph, dict(zip(specs, trace.inputs, strict=True)))
        for node in graph.nodes:
            try:
                if unknown.isdisjoint(node.input_names):
                    values.run(node)
                    continue
            except NeedsValuesError:
                pass
            except InvalidCallError, LimitError:
                if free.isdisjoint(node.input_names):
                    raise
                had_refusals = True
            unknown.update(filter(None, node.outputs))
        shapes = {name: values.of(name).shape for name in graph.outputs if name not in unknown}
    return shapes, had_refusals


def _agreed(shapes: list[Shape]) -> list[int | None] | None:
    if len(shapes) < 2 or len(set(map(len, shapes))) > 1:
        return None
    return [extents[0] if len(set(extents)) == 1 else None for extents in zip(*shapes, strict=True)]
