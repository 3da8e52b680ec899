"""One TensorFlow node as its translation sees it, and the table of translations."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from ops_core.declare.op import MAX_INPUTS
from ops_core.dtypes import NAMES, DType
from ops_core.importers.builder import Builder, Value
from ops_core.importers.nodes import ForeignNode, Translations
from ops_core.importers.tensorflow.tensors import dtype_of

# These repeat what the inputs show, or choose among kernels that give the same result.
_WITHOUT_EFFECT = frozenset(
    {"N", "grad_a", "grad_b", "grad_x", "grad_y", "use_cudnn_on_gpu", "validate_indices"}
)
_FIELDS = {bool: "b", int: "i", float: "f", str: "s", list: "list"}


class Node(ForeignNode):
    def __init__(self, proto: NodeDef, inputs: list[Value]) -> None:
        self.type, self.inputs, self._attributes = proto.op, inputs, proto.attr
        self._unread = {
            name
            for name, value in proto.attr.items()
            if not (name.startswith("_") or name in _WITHOUT_EFFECT or dtype_codes(value))
        }

    def attribute(self, name: str, default: Any) -> Any:
        """It must be of the default's type. Exporters may leave out one that has its default."""
        self._unread.discard(name)
        if name not in self._attributes:
            return default
        found, field = self._attributes[name], _FIELDS[type(default)]
        if found.WhichOneof("value") != field:
            raise self.unsupported(f"an attribute {name} of another type")
        value = getattr(found, field)
        if field == "list":
            return list(value.i)
        return value.decode(errors="replace") if field == "s" else value

    def output_count(self, name: str) -> int:
        count: int = self.attribute(name, 0)
        if not 0 < count <= MAX_INPUTS:
            raise self.unsupported(f"{name} {count}")
        return count

    def dtype(self, name: str, default: DType) -> DType:
        return dtype_of(self._attributes[name].type) if name in self._attributes else default

    def keeping_dtype(self, result: Value) -> Value:
        """Some of our ops make floats of integers, which TensorFlow's never do."""
        if result.dtype != self.inputs[0].dtype:
            raise self.unsupported(f"{NAMES[self.inputs[0].dtype]} inputs")
        return result


def dtype_codes(attribute: AttrValue) -> list[int]:
    return [attribute.type] if attribute.HasField("type") else list(attribute.list.type)


# Takes the builder, the node and then its inputs.
Translation = Callable[..., Value | Sequence[Value]]
TRANSLATIONS = Translations[Translation]()
translates = TRANSLATIONS.register


def translate_directly(ops: dict[str, str], keeps_dtype: bool = True) -> None:
    """For ops that have no attributes, and the inputs of ours in the same order."""

    @translates(*ops)
    def direct(b: Builder, node: Node, *inputs: Value) -> Value:
        result = b(ops[node.type], *inputs)
        return node.keeping_dtype(result) if keeps_dtype else result
