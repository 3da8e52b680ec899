"""Walking a GraphDef, node by node."""

from collections.abc import Sequence

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from ops_core import control
from ops_core.dtypes import FLOAT32
from ops_core.errors import InvalidCallError, brief
from ops_core.graph import Graph
from ops_core.importers.builder import Builder, UnreadableModelError, UnsupportedError, Value
from ops_core.importers.nodes import NODE_WORK, check_expansion
from ops_core.importers.tensorflow import tensors
from ops_core.importers.tensorflow.node import Node, dtype_codes
from ops_core.importers.tensorflow.translations import TRANSLATIONS
from ops_core.importers.tensorflow.wiring import Source, in_order, sources_of

# Before this version of the format, an empty shape meant an unknown one.
_FIRST_WITH_SCALAR_INPUTS = 22
_LEAVES = ("Const", "Placeholder")
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")

# Each node's outputs. None stands for a node that could not be made, whose cause is reported.
_Scope = dict[str, Sequence[Value | None] | None]


def import_tensorflow(data: bytes | memoryview) -> Graph:
    try:
        model = GraphDef.FromString(data)
    except DecodeError:
        raise UnreadableModelError("The body is not a GraphDef in binary form.") from None
    if not model.node:
        raise UnreadableModelError("The body is not a frozen GraphDef: it holds no nodes.")
    control.current.get().admit(len(data))
    return _Importer(model).graph()


def supported_ops() -> list[str]:
    return sorted([*TRANSLATIONS, *_LEAVES, *_CALLS])


class _Importer:
    def __init__(self, model: GraphDef) -> None:
        self.model, self.builder, self.tensors = model, Builder(), tensors.TensorReader()
        self.functions = {f.signature.name: f for f in model.library.function}
        self.visited = 0

    def graph(self) -> Graph:
        scope: _Scope = {}
        self._run(self.model.node, scope, depth=0)
        return self.builder.graph(_unread(self.model.node, scope))

    def _run(self, nodes: Sequence[NodeDef], scope: _Scope, depth: int) -> None:
        self.visited += len(nodes) + len(scope)
        check_expansion(self.visited, depth)
        control.current.get().admit(NODE_WORK * len(nodes))
        for node in in_order(nodes, set(scope)):
            control.current.get().check()
            if depth == 0:
                self.builder.label = node.name
            inputs = [self._value(source, scope) for source in sources_of(node)]
            try:
                results = self._node(node, inputs, depth)
            except UnsupportedError as cause:
                self.builder.unsupported(str(cause)[:300], self.builder.label)
                results = None
            if results and depth == 0 and node.op != "Placeholder":
                results = [
                    value and self.builder.named(value, str(Source(node.name, place)))
                    for place, value in enumerate(results)
                ]
            scope[node.name] = results

    def _value(self, source: Source, scope: _Scope) -> Value | None:
        if source.node not in scope:
            self.builder.unsupported("a cycle of nodes", self.builder.label)
        outputs = scope.get(source.node)
        if outputs is None:
            return None
        if source.place >= len(outputs):
            self.builder.unsupported(f"reading the output {brief(str(source))}", self.builder.label)
            return None
        return outputs[source.place]

    def _node(
        self, node: NodeDef, inputs: list[Value | None], depth: int
    ) -> Sequence[Value | None] | None:
        if node.op not in TRANSLATIONS and node.op not in (*_LEAVES, *_CALLS):
            raise UnsupportedError(f"the op {brief(node.op)}")
        for attribute in node.attr.values():
            for code in dtype_codes(attribute):
                tensors.dtype_of(code)
        if node.op == "Const":
            return [self.builder.constant(self.tensors.read(node.attr["value"].tensor))]
        if node.op == "Placeholder":
            return [self._input(node, depth)]
        if node.op in _CALLS:
            return self._call(node.attr["f"].func.name, inputs, depth)
        return self._translated(node, inputs)

    def _input(self, node: NodeDef, depth: int) -> Value:
        if depth:
            raise UnsupportedError("a Placeholder inside a function")
        shape = tensors.known_shape(node.attr["shape"].shape) if "shape" in node.attr else None
        if shape == [] and self.model.versions.producer < _FIRST_WITH_SCALAR_INPUTS:
            shape = None
        return self.builder.input(node.name, tensors.dtype_of(node.attr["dtype"].type), shape)

    def _call(self, name: str, inputs: list[Value | None], depth: int) -> list[Value | None]:
        function = self.functions.get(name)
        if function is None or len(function.signature.input_arg) != len(inputs):
            raise UnsupportedError(f"a call of {brief(name)} that fits no function of the model")
        arguments = zip(function.signature.input_arg, inputs, strict=True)
        scope: _Scope = {argument.name: [value] for argument, value in arguments}
        self.visited += len(function.signature.output_arg)
        self._run(function.node_def, scope, depth + 1)
        returned = [function.ret.get(output.name, "") for output in function.signature.output_arg]
        sources = [Source.parse(reference) for reference in returned]
        for source in sources:
            if source.node not in scope:
                raise UnsupportedError(f"a function that returns the unknown {brief(source.node)}")
        return [self._value(source, scope) for source in sources]

    def _translated(self, proto: NodeDef, inputs: list[Value | None]) -> Sequence[Value] | None:
        # With stand-ins for what failed, the node's own attributes can still be checked.
        is_whole = all(inputs)
        node = Node(proto, [value or Value(self.builder, FLOAT32) for value in inputs])
        try:
            values = TRANSLATIONS[node.type](self.builder, node, *node.inputs)
        except (InvalidCallError, IndexError, ValueError, TypeError) as error:
            if not is_whole:
                return None
            reason = f" ({error.detail[:-1]})" if isinstance(error, InvalidCallError) else ""
            raise node.unsupported(f"these inputs or attributes{reason}") from None
        node.check_all_read()
        if not is_whole:
            return None
        return [values] if isinstance(values, Value) else values


def _unread(nodes: Sequence[NodeDef], scope: _Scope) -> list[str]:
    """The values that nothing reads: first those of nodes that nothing reads or waits for."""
    read = {source for node in nodes for source in sources_of(node)}
    needed = {source.node for source in read}
    awaited = {name[1:] for node in nodes for name in node.input if name.startswith("^")}
    computed = [node for node in nodes if node.op not in _LEAVES and scope[node.name]]
    ends = [node for node in computed if node.name not in needed]
    # Keras leaves an IdentityN with spare outputs behind each custom gradient.
    partly_read = [node for node in computed if node.name in needed and node.op != "IdentityN"]
    last = [node for node in ends if node.name not in awaited] or ends or nodes
    return [
        str(source)
        for node in (*last, *partly_read)
        for place in range(len(scope[node.name] or ()))
        if (source := Source(node.name, place)) not in read
    ]
