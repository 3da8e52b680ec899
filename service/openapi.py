"""The OpenAPI document, derived from the routes and the ops' descriptors."""

import json
from collections.abc import Sequence

from starlette.routing import compile_path

from ops_core import catalogue
from ops_core.declare.descriptor import describe
from service import problems
from service.routes import ROUTES
from service.routing import Route
from service.schemas import SHARED, STRING, Json, content, list_of, or_null, ref

_PROBLEM = {"default": {"$ref": "#/components/responses/Problem"}}
# Down to this depth each member has a line, so a changed op is a changed line or two.
_OPEN_DEPTHS = {"paths": 1, "components": 2}


def build(routes: Sequence[Route] = ROUTES) -> Json:
    descriptors = [describe(op) for op in catalogue.all_ops()]
    paths: dict[str, Json] = {}
    for route in (route for route in routes if route.in_openapi):
        _, path, parameters = compile_path(route.path)
        paths.setdefault(path, {})[route.method.lower()] = _route(route, list(parameters))
    paths |= {f"/ops/{op['name']}": {"post": _op_call(op)} for op in descriptors}
    schemas = SHARED | {"OpName": {"enum": [op["name"] for op in descriptors]}}
    schemas |= {f"op.{op['name']}": _op_request(op) for op in descriptors}
    problem = {problems.MEDIA_TYPE: {"schema": ref("Problem")}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "ndops", "version": "1", "summary": "Tensor ops and their gradients."},
        "security": [{}, {"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "responses": {
                "Outputs": {"description": "The outputs.", "content": content(ref("Outputs"))},
                "Problem": {"description": "A refusal; detail says why.", "content": problem},
            },
            "schemas": schemas,
        },
    }


def render() -> bytes:
    members = [
        f'"{key}":{_in_lines(value, _OPEN_DEPTHS.get(key, 0))}' for key, value in build().items()
    ]
    return ("{\n" + ",\n".join(members) + "\n}\n").encode()


def _in_lines(value: Json, depth: int) -> str:
    if depth == 0:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    members = [f"{json.dumps(key)}:{_in_lines(item, depth - 1)}" for key, item in value.items()]
    return "{\n" + ",\n".join(members) + "\n}"


def _route(route: Route, parameters: list[str]) -> Json:
    described: Json = {
        "summary": (route.handler.__doc__ or route.path).splitlines()[0],
        "responses": {"200": {"description": "Done."}},
    }
    if parameters:
        described["parameters"] = [
            {"name": name, "in": "path", "required": True, "schema": STRING} for name in parameters
        ]
    if route.public:
        described["security"] = []
    described |= route.openapi
    return described | {"responses": _PROBLEM | described["responses"]}


def _op_call(op: Json) -> Json:
    bodies = content(ref(f"op.{op['name']}"))
    bodies["application/json"]["example"] = op["examples"][0]["request"]
    return {
        "operationId": op["name"],
        "tags": [op["family"]],
        "summary": op["summary"],
        "requestBody": {"required": True, "content": bodies},
        "responses": {"200": {"$ref": "#/components/responses/Outputs"}, **_PROBLEM},
    }


def _op_request(op: Json) -> Json:
    """Nothing is `required`, since an argument may come by position instead."""
    inputs = op["inputs"]
    has_optional = any(spec["optional"] for spec in inputs)
    listed = list_of(or_null(ref("Tensor")) if has_optional else ref("Tensor"))
    listed["minItems"] = sum(not (spec["optional"] or spec["variadic"]) for spec in inputs)
    if not any(spec["variadic"] for spec in inputs):
        listed["maxItems"] = len(inputs)
    named = {spec["name"]: listed if spec["variadic"] else ref("Tensor") for spec in inputs}
    by_name = {"type": "object", "properties": named, "additionalProperties": False}
    args = {
        "type": ["object", "null"],
        "properties": {
            name: {key: value for key, value in schema.items() if key != "title"}
            for name, schema in op["args_schema"]["properties"].items()
        },
        "additionalProperties": False,
    }
    return {
        **ref("Positional"),
        "properties": {"inputs": {"anyOf": [listed, by_name]}, "args": args},
    }
