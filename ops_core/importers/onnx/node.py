"""One ONNX node as its translation sees it, and the table of translations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, NodeProto, helper
from onnx.defs import OpSchema

from ops_core.dtypes import Array
from ops_core.importers.builder import Builder, Value
from ops_core.importers.nodes import ForeignNode, Translations
from ops_core.importers.onnx.tensors import KnownShape, array_of


class Operand(NamedTuple):
    value: Value
    shape: KnownShape


class Node(ForeignNode):
    def __init__(self, proto: NodeProto, schema: OpSchema, operands: list[Operand | None]) -> None:
        self.type, self.version = proto.op_type, schema.since_version
        self.inputs: list[Any] = [operand and operand.value for operand in operands]
        self.wanted_outputs = [bool(name) for name in proto.output]
        self._operands, self._schema = operands, schema
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._unread = {name for name in self._attributes if not self._is_default(name)}

    def __getitem__(self, place: int) -> Any:
        """An input, or None."""
        return self.inputs[place] if place < len(self.inputs) else None

    def attribute(self, name: str, default: Any = None) -> Any:
        self._unread.discard(name)
        declared = self._schema.attributes.get(name)
        found = self._attributes.get(name) or (declared and declared.default_value)
        return _value_of(found) if found and found.type else default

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

    def _is_default(self, name: str) -> bool:
        declared, given = self._schema.attributes.get(name), self._attributes[name]
        if given.ref_attr_name or not (declared and declared.default_value.type):
            return False
        return bool(_value_of(declared.default_value) == _value_of(given))

    def wants(self, output: int) -> bool:
        return any(self.wanted_outputs[output : output + 1])


def _value_of(attribute: AttributeProto) -> Any:
    if attribute.type == AttributeProto.TENSOR:
        return array_of(attribute.t)
    value = helper.get_attribute_value(attribute)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


Translation = Callable[[Builder, Node], Value | Sequence[Value | None]]
TRANSLATIONS = Translations[Translation]()
translates = TRANSLATIONS.register
