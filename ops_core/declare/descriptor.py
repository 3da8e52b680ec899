"""An op's descriptor: its declaration as JSON."""

import functools
import math
from typing import Any

import numpy as np
from pydantic.json_schema import GenerateJsonSchema

from ops_core import dtypes
from ops_core.declare.arguments import Slot
from ops_core.declare.binding import is_bare, typed_inputs
from ops_core.declare.examples import Example
from ops_core.declare.identifiers import custom_op_num, op_hash
from ops_core.declare.op import Op
from ops_core.declare.outputs import Output, listed_outputs
from ops_core.dtypes import NAMES, DType, native_dtype
from ops_core.literals import to_json, to_list

Json = dict[str, Any]


class _Schemas(GenerateJsonSchema):
    def function_before_schema(self, schema: Any) -> Json:
        """The validators that come before a list let one value stand for it."""
        described = super().function_before_schema(schema)
        if described.get("type") != "array":
            return described
        return {"anyOf": [described, described.get("items") or described["prefixItems"][0]]}

    def encode_default(self, dft: Any) -> Any:
        return NAMES[dft] if isinstance(dft, np.dtype) else super().encode_default(dft)


def op_entry(op: Op) -> Json:
    """An op as a listing shows it."""
    return {"name": op.name, "family": op.family, "summary": op.summary, "aliases": op.aliases}


@functools.cache
def describe(op: Op) -> Json:
    op_type, op_num = op.legacy or ("CUSTOM", custom_op_num(op.name))
    schema = _with_json_numbers(op.args_model.model_json_schema(schema_generator=_Schemas))
    schema.pop("description", None)
    return {
        "name": op.name,
        "aliases": list(op.aliases),
        "family": op.family,
        "summary": op.summary,
        "doc": op.doc,
        "op_type": op_type,
        "op_num": op_num,
        "op_hash": str(op_hash(op.name)),
        "inputs": [
            _tensor(spec.name, spec.role.dtypes, spec.optional, spec.variadic) for spec in op.inputs
        ],
        "outputs": [_output(op, output) for output in op.outputs],
        "args": [_argument(op, name, schema) for name in op.args_model.model_fields],
        "ignored_slots": [_slot(slot) for slot in op.args_model.ignored],
        "args_schema": schema,
        "in_place": op.in_place,
        "differentiable": op.differentiable,
        "onnx": list(op.onnx),
        "tensorflow": list(op.tensorflow),
        "examples": [_example(op, example) for example in op.examples],
    }


def _tensor(name: str, allowed: tuple[DType, ...], optional: bool, variadic: bool) -> Json:
    names = [NAMES[dtype] for dtype in allowed]
    return {"name": name, "dtypes": names, "optional": optional, "variadic": variadic}


def _output(op: Op, output: Output) -> Json:
    roles = [spec.role for spec in op.inputs if spec.role.promoted]
    if isinstance(output.dtype, np.dtype):
        allowed: tuple[DType, ...] = (output.dtype,)
    elif output.dtype is None and roles:
        allowed = dtypes.FLOATS if roles[0].makes_float else roles[0].dtypes
    else:
        allowed = dtypes.ALL
    is_optional = output.count is not None and not output.variadic
    return _tensor(output.name, allowed, is_optional, output.variadic)


def _argument(op: Op, name: str, schema: Json) -> Json:
    field, described = op.args_model.model_fields[name], schema["properties"][name]
    slots = [_slot(slot) for owner, slot in op.args_model.slots() if owner == name]
    return {
        "name": name,
        "type": _type_name(described),
        "required": field.is_required(),
        "default": described.get("default"),
        "slot": " or ".join(slots) or None,
        "doc": field.description or "",
    }


def _slot(slot: Slot) -> str:
    end = ":" if slot.rest else f":{slot.position + slot.count}" if slot.count else ""
    return f"{slot.list_name}[{slot.position}{end}]"


def _type_name(schema: Json) -> str:
    if "anyOf" in schema:
        options = [option for option in schema["anyOf"] if option.get("type") != "null"]
        lists = [option for option in options if option.get("type") == "array"]
        return " | ".join(map(_type_name, lists or options))
    if "enum" in schema:
        is_dtype = schema["enum"] == list(NAMES.values())
        return "dtype" if is_dtype else " | ".join(map(str, schema["enum"]))
    if schema["type"] == "array":
        items = schema.get("prefixItems")
        return (
            f"{_type_name(items[0] if items else schema['items'])}[{len(items) if items else ''}]"
        )
    return str(schema["type"])


def _example(op: Op, example: Example) -> Json:
    args = op.args_model.parse(op.name, example.args, {})
    items, layout = op.arrange(example.inputs, args)
    known = op.known([native_dtype(x) for x in typed_inputs(op, items, layout)], layout, args)
    listed = listed_outputs(op.outputs, known, len(example.outputs))
    inputs = [x if x is None or is_bare(x) else to_json(np.asarray(x)) for x in example.inputs]
    request = {"inputs": inputs, "args": example.args} if example.args else {"inputs": inputs}
    outputs = [
        {"name": name, **to_json(np.asarray(values, dtype))}
        for (name, dtype), values in zip(listed, example.outputs, strict=True)
    ]
    return {"request": _with_json_numbers(request), "response": {"outputs": outputs}}


def _with_json_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_json_numbers(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_json_numbers(item) for item in value]
    is_non_finite = isinstance(value, float) and not math.isfinite(value)
    return to_list(np.array(value))[0] if is_non_finite else value
