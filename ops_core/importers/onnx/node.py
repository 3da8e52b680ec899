"""One ONNX node as its translation sees it, and the table of translations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, NodeProto, helper
from onnx.defs import OpSchema

from ops_core.dtypes import Array
from ops_core.errors import brief
from ops_core.importers.builder import Builder, UnsupportedError, Value
from ops_core.importers.onnx.tensors import KnownShape, array_of


class Operand(NamedTuple):
    value: Value
    shape: KnownShape


class Node:
    """An attribute that is set but that the translation never reads makes the node unsupported."""

    def __init__(self, proto: NodeProto, schema: OpSchema, operands: list[Operand | None]) -> None:
        self.type, self.version = proto.op_type, schema.since_version
        self.inputs: list[Any] = [operand and operand.value for operand in operands]
        self.wanted_outputs = [bool(name) for name in proto.output]
        self._operands, self._schema = operands, schema
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread = set(self._attributes)

    def __getitem__(self, place: int) -> Any:
        """An input, or None."""
        return self.inputs[place] if place < len(self.inputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        declared = self._schema.attributes.get(name)
        found = self._attributes.get(name) or (declared and declared.default_value)
        return _value_of(found) if found and found.type else default

    def choice(self, name: str, *allowed: Any) -> Any:
        """An attribute that must be absent or one of these; absent is the first."""
        value = self.attribute(name, allowed[0])
        if value not in allowed:
            raise self.unsupported(f"{name} {brief(value)}")
        return value

    def ignore(self, *names: str) -> None:
        self._unread.difference_update(names)

    def input_or_attribute(self, place: int, name: str) -> Any:
        """For what later opsets moved from an attribute to an input."""
        value = self.attribute(name)
        return self[place] if value is None else np.asarray(value)

    def constant(self, place: int) -> Array | None:
        """An optional input that must be known when the model is imported."""
        if self[place] is None:
            return None
        array: Array | None = self[place].array
        if array is None:
            raise self.unsupported(
                f"an input {self._schema.inputs[place].name} that is not constant"
            )
        return array

    def known_shape(self, place: int) -> KnownShape:
        operand = self._operands[place]
        return operand.shape if operand else None

    def shape(self, place: int) -> list[int | None]:
        shape = self.known_shape(place)
        if shape is None:
            raise self.unsupported("an input of unknown rank")
        return shape

    def wants(self, output: int) -> bool:
        return any(self.wanted_outputs[output : output + 1])

    def unsupported(self, what: str) -> UnsupportedError:
        return UnsupportedError(f"{self.type} with {what}")

    def check_all_read(self) -> None:
        for name, attribute in self._attributes.items():
            declared = self._schema.attributes.get(name)
            default = declared.default_value if declared else AttributeProto()
            is_default = default.type and _value_of(default) == _value_of(attribute)
            if name in self._unread and not is_default:
                raise self.unsupported(f"the attribute {brief(name)}")


def _value_of(attribute: AttributeProto) -> Any:
    if attribute.type == AttributeProto.TENSOR:
        return array_of(attribute.t)
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


Translation = Callable[[Builder, Node], Value | Sequence[Value | None]]
TRANSLATIONS: dict[str, Translation] = {}


def translates(*op_types: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(op_types, translation))
        return translation

    return register
