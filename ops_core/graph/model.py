"""`Graph`: a document that has been checked, ordered and typed."""

import graphlib
from collections.abc import Iterable, Mapping
from typing import Any

from ops_core import control
from ops_core.declare.binding import bare_dtypes, is_bare, typed
from ops_core.declare.outputs import listed_outputs
from ops_core.dtypes import FLOAT64, NAMES, Array, DType, is_float
from ops_core.errors import InvalidCallError, Location, brief, nearest
from ops_core.graph.document import GraphDocument, parsed
from ops_core.graph.nodes import GradientNode, Node, OpNode, producers_of, read_node
from ops_core.trace.invocation import plain
from ops_core.trace.plan_cache import PlanCache

# Packed and transformed weights are larger than the weights themselves.
_DERIVED_BYTES_FOR_EACH = 6
NODE_WORK = 2**19


class Graph:
    """`document` has `inputs`, `constants`, `nodes` and `outputs`. Constants are not copied."""

    def __init__(self, document: Any) -> None:
        read = parsed(GraphDocument, document, "The graph")
        control.current.get().admit(len(read.nodes) * NODE_WORK)
        self.inputs, self.outputs = read.inputs, read.outputs
        # A bare constant takes a dtype at each use, as a bare input of an op does.
        self.bare = {name: value for name, value in read.constants.items() if is_bare(value)}
        self.constants: dict[str, Array] = {
            name: plain(typed(value, FLOAT64, ("constants", name[:80])))
            for name, value in read.constants.items()
            if name not in self.bare
        }
        for name in self.inputs.keys() & read.constants.keys():
            raise InvalidCallError(
                f"{brief(name)} is both an input and a constant.", ("constants",)
            )
        nodes = [_unless_cancelled(read_node(*numbered)) for numbered in enumerate(read.nodes)]
        self.producers = producers_of(nodes, {**self.inputs, **read.constants})
        self.nodes = self._ordered(nodes)
        self.check_names(self.outputs, ("outputs",))
        self.dtypes = {name: declared.dtype for name, declared in self.inputs.items()}
        self.dtypes |= {name: array.dtype for name, array in self.constants.items()}
        self._literals: dict[tuple[object, DType], Array] = {}
        for node in self.nodes:
            with _unless_cancelled(node).blamed():
                self._infer_dtypes(node)
        used = {given for given, _ in self._literals}
        for name in self.bare.keys() - used:
            typed(self.bare[name], FLOAT64, ("constants", name[:80]))
        self.constant_bytes: int = sum(array.nbytes for array in self.constants.values())
        packed_bytes = _DERIVED_BYTES_FOR_EACH * self.constant_bytes
        self.derived_bytes = packed_bytes + 2**24
        self.plans = PlanCache(own_bytes=packed_bytes + 4096 * len(nodes))

    def document(self) -> dict[str, Any]:
        """A document that gives this graph again."""
        in_place_order = sorted(self.nodes, key=lambda node: node.place)
        return {
            "inputs": {name: declared.model_dump() for name, declared in self.inputs.items()},
            "constants": self.bare | self.constants,
            "nodes": [node.document() for node in in_place_order],
            "outputs": self.outputs,
        }

    def has(self, name: str) -> bool:
        return any(name in names for names in self._names())

    def check_names(self, names: Iterable[str], location: Location = ()) -> None:
        for name in names:
            if not self.has(name):
                known = [known for group in self._names() for known in group][:2000]
                raise InvalidCallError(
                    f"The graph has no value named {brief(name)}{nearest(name, known)}.", location
                )

    def dtype_of(self, given: Any) -> DType | None:
        """Of a node's input; None for a bare one."""
        return self.dtypes.get(given) if isinstance(given, str) else None

    def check_differentiable(self, names: Iterable[str], location: Location = ()) -> None:
        for name in names:
            dtype = self.dtype_of(name)
            if dtype is None or not is_float(dtype):
                kind = "a constant without a dtype" if dtype is None else NAMES[dtype]
                raise InvalidCallError(
                    f"A gradient needs float values, but {brief(name)} is {kind}.", location
                )

    def input_dtypes(self, node: OpNode) -> list[DType]:
        return bare_dtypes(node.op, node.layout, [self.dtype_of(given) for given in node.inputs])

    def literal(self, given: Any, dtype: DType) -> Array:
        """A bare input, or the bare constant of that name, in `dtype`."""
        is_named = isinstance(given, str)
        key = (given if is_named else id(given), dtype)
        if key not in self._literals:
            self._literals[key] = typed(self.bare[given] if is_named else given, dtype, ())
        return self._literals[key]

    def nodes_for(self, names: Iterable[str]) -> list[Node]:
        """The nodes that these values need, in order."""
        needed: set[int] = set()
        pending = list(names)
        while pending:
            node = self.producers.get(pending.pop())
            if node and node.place not in needed:
                needed.add(node.place)
                pending.extend(node.input_names)
        return [node for node in self.nodes if node.place in needed]

    def _names(self) -> tuple[Mapping[str, object], ...]:
        return self.inputs, self.constants, self.bare, self.producers

    def _ordered(self, nodes: list[Node]) -> list[Node]:
        """The document's own order, if it works: its author knows what stays in the cache."""
        earlier = {}
        for node in nodes:
            with node.blamed():
                self.check_names(node.input_names)
            sources = map(self.producers.get, node.input_names)
            earlier[node.place] = [source.place for source in sources if source]
        if all(source < place for place, sources in earlier.items() for source in sources):
            return nodes
        try:
            return [nodes[place] for place in graphlib.TopologicalSorter(earlier).static_order()]
        except graphlib.CycleError as error:
            cycle = error.args[1]
        with nodes[cycle[0]].blamed():
            raise InvalidCallError(f"There is a cycle, through the nodes {brief(cycle)}.")

    def _infer_dtypes(self, node: Node) -> None:
        if isinstance(node, GradientNode):
            self.check_differentiable([node.gradient.of, *node.gradient.wrt])
            upstream = node.gradient.output_grad
            if upstream is not None and self.dtype_of(upstream) is None:
                self.literal(upstream, self.dtypes[node.gradient.of])
            dtypes = [self.dtypes[name] for name in node.gradient.wrt]
        else:
            assert isinstance(node, OpNode)
            chosen = self.input_dtypes(node)
            for given, dtype in zip(node.inputs, chosen, strict=True):
                if self.dtype_of(given) is None:
                    self.literal(given, dtype)
            known = node.op.known(chosen, node.layout, node.args)
            dtypes = [d for _, d in listed_outputs(node.op.outputs, known, len(node.outputs))]
            check_output_count(node, len(dtypes))
        self.dtypes |= {name: dtypes[k] for k, name in enumerate(node.outputs) if name}


def check_output_count(node: OpNode, count: int) -> None:
    """Trailing outputs may go unnamed."""
    if len(node.outputs) > count:
        raise InvalidCallError(
            f"{node.op.name} has {count} outputs, but {len(node.outputs)} are named."
        )


def _unless_cancelled(node: Node) -> Node:
    control.current.get().check()
    return node
