"""Ops that ONNX, or the model itself, defines as a function of other ops."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, TypeProto

from ops_core.importers.builder import UnsupportedError

# `onnx.defs.OpSchema`, whose stubs leave out all that concerns functions.
OpSchema = Any


def standard_function(
    schema: OpSchema, node: NodeProto, input_types: Sequence[TypeProto], opset: int
) -> FunctionProto:
    """The newest definition that the model's opset can use, or else the oldest."""
    if schema.has_context_dependent_function:
        version = _closest(schema.context_dependent_function_opset_versions, opset)
        types = [kind.SerializeToString() for kind in input_types]
        body = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        body = schema.get_function_with_opset_version(
            _closest(schema.function_opset_versions, opset)
        )
    function: FunctionProto = FunctionProto.FromString(body)
    if not function.node:
        raise UnsupportedError(f"{node.op_type} with these attributes or dtypes")
    for name, declared in schema.attributes.items():
        if declared.default_value.type:
            function.attribute_proto.append(declared.default_value)
            function.attribute_proto[-1].name = name
    return function


def is_function(schema: OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _closest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def body_for(function: FunctionProto, call: NodeProto) -> Iterator[NodeProto]:
    """The function's nodes, with the call's attributes filled in."""
    given = {
        attribute.name: attribute for attribute in (*function.attribute_proto, *call.attribute)
    }
    return (_with_attributes(node, given) for node in function.node)


def _with_attributes(template: NodeProto, given: Mapping[str, AttributeProto]) -> NodeProto:
    node = NodeProto()
    node.CopyFrom(template)
    del node.attribute[:]
    for attribute in template.attribute:
        source = given.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source is not None:
            node.attribute.append(source)
            node.attribute[-1].name = attribute.name
    return node
