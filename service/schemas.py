"""The JSON Schemas that routes share in the OpenAPI document. They describe; they check nothing."""

from typing import Any

from ops_core.control import MAX_RANK
from ops_core.dtypes import NAMES

Json = dict[str, Any]

STRING: Json = {"type": "string"}
DELETED: Json = {"responses": {"204": {"description": "Deleted."}}}


def ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def list_of(items: Json, **limits: int) -> Json:
    return {"type": "array", "items": items, **limits}


def or_null(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


def record(required: Json, optional: Json | None = None, closed: bool = False) -> Json:
    schema: Json = {"type": "object", "properties": required | (optional or {})}
    if required:
        schema["required"] = list(required)
    if closed:
        schema["additionalProperties"] = False
    return schema


def content(schema: Json) -> Json:
    return {"application/json": {"schema": schema}, "application/msgpack": {"schema": schema}}


def operation(reply: Json, request: Json | None = None) -> Json:
    """For a route that takes and gives documents in either format."""
    described: Json = {"responses": {"200": {"description": "Done.", "content": content(reply)}}}
    if request is not None:
        described["requestBody"] = {"required": True, "content": content(request)}
    return described


_NUMBER = {"anyOf": [{"type": ["number", "boolean"]}, {"enum": ["NaN", "Infinity", "-Infinity"]}]}
_BINARY = {"type": "string", "format": "binary", "description": "msgpack only: little-endian."}
_LAYOUT = {"shape": ref("Shape"), "order": {"enum": ["c", "f"]}, "name": STRING}

SHARED: dict[str, Json] = {
    "DType": {"enum": list(NAMES.values())},
    "Shape": list_of({"type": "integer", "minimum": 0}, maxItems=MAX_RANK),
    "Number": _NUMBER,
    "Numbers": {"anyOf": [ref("Number"), list_of(ref("Numbers"))]},
    "Data": {"anyOf": [ref("Numbers"), _BINARY]},
    "Tensor": {
        "anyOf": [
            record({"dtype": ref("DType"), "data": ref("Data")}, _LAYOUT, closed=True),
            record({"ref": STRING}, {"dtype": ref("DType"), **_LAYOUT}, closed=True),
            ref("Numbers"),
        ]
    },
    "TensorSpec": record({"dtype": ref("DType")}, _LAYOUT, closed=True),
    "Output": record(
        {"name": STRING, "dtype": ref("DType"), "shape": ref("Shape")},
        {"data": ref("Data"), "ref": STRING},
    ),
    "Store": {"type": ["object", "null"], "additionalProperties": STRING},
    "Outputs": record({"outputs": list_of(ref("Output"))}),
    "Positional": record(
        {},
        {
            "iArgs": or_null(list_of({"type": "integer"})),
            "tArgs": or_null(list_of(ref("Number"))),
            "bArgs": or_null(list_of({"type": "boolean"})),
            "dArgs": or_null(list_of({"anyOf": [ref("DType"), {"type": "integer"}]})),
        },
    ),
    "Problem": record(
        {
            "title": STRING,
            "status": {"type": "integer"},
            "detail": STRING,
            "errors": list_of(
                record({"loc": list_of({"type": ["string", "integer"]}), "msg": STRING})
            ),
        }
    ),
}
