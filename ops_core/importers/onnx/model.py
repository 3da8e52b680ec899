"""Walking an ONNX model, node by node."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import contextmanager

import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto, defs, numpy_helper
from onnx.checker import ValidationError
from onnx.shape_inference import InferenceError, infer_node_outputs

from ops_core import control
from ops_core.dtypes import FLOAT16, FLOAT32
from ops_core.errors import InvalidCallError, brief
from ops_core.graph import Graph
from ops_core.importers.builder import Builder, UnreadableModelError, UnsupportedError, Value
from ops_core.importers.nodes import NODE_WORK, check_expansion
from ops_core.importers.onnx import functions, tensors
from ops_core.importers.onnx.node import Node, Operand
from ops_core.importers.onnx.rewrites import with_normalisation_folded
from ops_core.importers.onnx.translations import TRANSLATIONS

_LARGEST_SHAPE_DATA = 64

# By name. None stands for a value that could not be made, whose cause is already reported.
_Scope = dict[str, Operand | None]
_Opsets = Mapping[str, int]


def import_onnx(data: bytes | memoryview) -> Graph:
    try:
        model = onnx.ModelProto.FromString(bytes(data))
    except DecodeError:
        raise UnreadableModelError("The body is not an ONNX model.") from None
    if not model.HasField("graph"):
        raise UnreadableModelError("The body is not an ONNX model: it holds no graph.")
    control.current.get().admit(len(data) + NODE_WORK * len(model.graph.node))
    try:
        return _Importer(model).graph()
    except UnicodeDecodeError:
        raise UnreadableModelError("The ONNX model holds a name that is not UTF-8.") from None


def _opsets(owner: onnx.ModelProto | FunctionProto) -> _Opsets:
    return {_domain(entry.domain): entry.version for entry in owner.opset_import}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


class _Importer:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.builder = model, Builder()
        self.functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self.visited = 0

    def graph(self) -> Graph:
        graph, builder = self.model.graph, self.builder
        scope: _Scope = {}
        for sparse in graph.sparse_initializer:
            scope[sparse.values.name] = None
            builder.unsupported("a sparse initializer", _text(sparse.values.name))
        for tensor in graph.initializer:
            scope[tensor.name] = None
            with self._reporting(tensor.name):
                value = builder.constant(tensors.array_of(tensor))
                scope[tensor.name] = Operand(builder.named(value, tensor.name), list(tensor.dims))
        for declared in graph.input:
            if declared.name not in scope:
                scope[declared.name] = None
                with self._reporting(declared.name):
                    dtype, shape = (
                        tensors.tensor_dtype(declared.type),
                        tensors.known_shape(declared.type),
                    )
                    scope[declared.name] = Operand(
                        builder.input(declared.name, dtype, shape), shape
                    )
        self._run(with_normalisation_folded(graph), scope, _opsets(self.model), depth=0)
        return builder.graph([output.name for output in graph.output])

    @contextmanager
    def _reporting(self, place: str) -> Generator[None]:
        try:
            yield
        except UnsupportedError as cause:
            self.builder.unsupported(str(cause)[:300], _text(place))

    def _run(self, nodes: Iterable[NodeProto], scope: _Scope, opsets: _Opsets, depth: int) -> None:
        for node in nodes:
            self.visited += 1
            check_expansion(self.visited, depth)
            if depth == 0:
                self.builder.label = _text(node.name or node.op_type)
            for name in filter(None, node.input):
                if name not in scope:
                    raise InvalidCallError(
                        f"The node {brief(self.builder.label)} reads {brief(name)}, which nothing "
                        "before it gives."
                    )
            results: Sequence[Operand | None] = []
            with self._reporting(self.builder.label):
                results = self._node(node, scope, opsets, depth)
            for place, name in enumerate(node.output):
                result = results[place] if place < len(results) else None
                if name and result and depth == 0:
                    result = result._replace(value=self.builder.named(result.value, name))
                scope[name] = result

    def _node(
        self, node: NodeProto, scope: _Scope, opsets: _Opsets, depth: int
    ) -> Sequence[Operand | None]:
        operands = [scope[name] if name else None for name in node.input]
        local = self.functions.get((node.domain, node.op_type, node.overload))
        if local:
            return self._call(local, node, scope, opsets, depth)
        schema = _schema(node, opsets)
        if any(name and not scope[name] for name in node.input):
            return []
        inferred = _inferred(node, schema, operands, opsets)
        results: Sequence[Operand | None] = []
        with self._reporting(self.builder.label):
            if node.op_type in TRANSLATIONS:
                return self._translated(Node(node, schema, operands), inferred)
            results = self._standard_call(schema, node, scope, opsets, depth)
        # With stand-ins for what failed, the nodes after it can still be checked.
        return [
            self._described(results[place] if place < len(results) else None, kind)
            for place, kind in enumerate(inferred)
        ]

    def _standard_call(
        self, schema: defs.OpSchema, node: NodeProto, outer: _Scope, opsets: _Opsets, depth: int
    ) -> list[Operand | None]:
        """As in our own ops, float16 is computed as float32, and only the outputs are rounded."""
        scope = {name: outer[name] for name in node.input if name}
        for name, operand in scope.items():
            if operand and operand.value.dtype == FLOAT16:
                scope[name] = operand._replace(value=operand.value.astype(FLOAT32))
        types = _types([scope.get(name) for name in node.input])
        function = functions.standard_function(schema, node, types, opsets[""])
        return self._call(function, node, scope, opsets, depth)

    def _translated(self, node: Node, inferred: list[TypeProto]) -> list[Operand | None]:
        try:
            values = TRANSLATIONS[node.type](self.builder, node)
        except InvalidCallError as error:
            raise node.unsupported(f"these inputs or attributes ({error.detail[:-1]})") from None
        except IndexError, ValueError, TypeError, ArithmeticError:
            raise node.unsupported("inputs or attributes that do not fit each other") from None
        node.check_all_read()
        given = [values] if isinstance(values, Value) else list(values)
        given += [None] * len(inferred)
        if any(wanted and given[place] is None for place, wanted in enumerate(node.wanted_outputs)):
            raise node.unsupported(f"{len(inferred)} outputs")
        return [
            self._described(Operand(value, None), kind) if value else None
            for value, kind in zip(given, inferred, strict=False)
        ]

    def _described(self, result: Operand | None, kind: TypeProto) -> Operand | None:
        """With the dtype and the shape that ONNX infers."""
        if not kind.tensor_type.elem_type:
            return result
        dtype, shape = tensors.tensor_dtype(kind), tensors.known_shape(kind)
        if result is None:
            return Operand(Value(self.builder, dtype), shape)
        return Operand(result.value.astype(dtype), result.shape if shape is None else shape)

    def _call(
        self, function: FunctionProto, node: NodeProto, outer: _Scope, opsets: _Opsets, depth: int
    ) -> list[Operand | None]:
        passed = {own: name for own, name in zip(function.input, node.input, strict=False) if name}
        scope = {own: outer[name] for own, name in passed.items()}
        absent = set(function.input) - passed.keys()
        body = list(functions.body_for(function, node))
        for inner in body:
            inner.input[:] = ["" if name in absent else name for name in inner.input]
        self._run(body, scope, {**opsets, **_opsets(function)}, depth + 1)
        return [scope.get(name) for name in function.output]


def _text(name: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    return name if isinstance(name, str) else name.decode(errors="replace")


def _schema(node: NodeProto, opsets: _Opsets) -> defs.OpSchema:
    domain, opset = _domain(node.domain), opsets.get("", 0)
    if not 1 <= opset <= defs.onnx_opset_version() and not domain:
        raise UnsupportedError(f"opset {opset}")
    if not domain and isinstance(node.op_type, str) and defs.has(node.op_type, opset):
        schema = defs.get_schema(node.op_type, opset)
        if node.op_type in TRANSLATIONS or functions.is_function(schema):
            return schema
    raise UnsupportedError(f"the op {brief(node.op_type)}" + f" of {brief(domain)}" * bool(domain))


def _types(operands: Sequence[Operand | None]) -> list[TypeProto]:
    return [tensors.type_of(x.value.dtype, x.shape) if x else TypeProto() for x in operands]


def _inferred(
    node: NodeProto,
    schema: defs.OpSchema,
    operands: Sequence[Operand | None],
    opsets: _Opsets,
) -> list[TypeProto]:
    """Checks the node against its schema, and gives each output's type as far as ONNX can tell."""
    for attribute in node.attribute:
        if attribute.type == AttributeProto.TENSOR:
            tensors.array_of(attribute.t)  # refuses external data before the library sees it
    small = {
        name: numpy_helper.from_array(operand.value.array)
        for name, operand in zip(node.input, operands, strict=True)
        if operand
        and operand.value.array is not None
        and operand.value.array.size <= _LARGEST_SHAPE_DATA
    }
    by_name = {name: kind for name, kind in zip(node.input, _types(operands), strict=True) if name}
    imports = [onnx.helper.make_opsetid("", opsets[""])]
    try:
        found = infer_node_outputs(schema, node, by_name, small, opset_imports=imports)
    except ValidationError as error:
        raise UnsupportedError(f"an invalid {node.op_type} ({brief(str(error))})") from None
    except InferenceError, ValueError, IndexError, RuntimeError:
        found = {}
    return [found.get(name, TypeProto()) for name in node.output]
