"""The shape of a graph as users write it, and of a request to run one."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WrapValidator,
    field_validator,
    model_validator,
)

from ops_core.control import MAX_RANK
from ops_core.declare.op import MAX_INPUTS
from ops_core.declare.values import Count, DTypeName
from ops_core.errors import InvalidCallError, brief
from ops_core.wording import as_clause

MAX_NODES = 100_000
MAX_NAME_LENGTH = 1024


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _extent(extent: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return None if extent == -1 else validate(extent)
    except ValidationError:
        raise ValueError("an extent is a whole number, or if free null, -1 or a name") from None


def _present(fields: dict[Any, Any]) -> dict[Any, Any]:
    return {name: value for name, value in fields.items() if value is not None}


Name = Annotated[str, Field(strict=True, min_length=1, max_length=MAX_NAME_LENGTH)]
Names = Annotated[list[Name], Field(max_length=MAX_NODES, fail_fast=True), BeforeValidator(_listed)]
# A free extent is null, or a name that ties it to others.
Extent = Annotated[Count | Name | None, WrapValidator(_extent)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            raise ValueError("it must be a map")
        return _present(fields)


class DeclaredInput(_Part):
    dtype: DTypeName
    shape: Annotated[list[Extent], Field(max_length=MAX_RANK)] | None = None


class Gradient(_Part):
    """Of the sum of `of` times `output_grad`, which is all ones by default."""

    of: Name
    wrt: Names
    output_grad: Any = None


class NodeDocument(_Part):
    op: Name | None = None
    grad: Gradient | None = None
    name: Name | None = None
    inputs: Annotated[Any, BeforeValidator(_listed)] = ()
    outputs: Annotated[list[Name | None], Field(fail_fast=True), BeforeValidator(_listed)]
    args: Any = None
    iArgs: Any = None
    tArgs: Any = None
    bArgs: Any = None
    dArgs: Any = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> NodeDocument:
        if (self.op is None) == (self.grad is None):
            raise ValueError("it must have either op or grad")
        if self.grad and not self.model_fields_set <= {"grad", "name", "outputs"}:
            raise ValueError("a node with grad takes only outputs and a name beside it")
        return self


class GraphDocument(_Part):
    inputs: Annotated[dict[Name, DeclaredInput], Field(max_length=MAX_INPUTS)] = {}
    constants: Annotated[dict[Name, Any], Field(max_length=MAX_NODES)] = {}
    # Each is parsed apart, so that a long graph can be cancelled and does not hold the GIL.
    nodes: Annotated[list[Any], Field(max_length=MAX_NODES)] = []
    outputs: Names

    @field_validator("inputs", "constants", mode="before")
    @classmethod
    def _without_nulls(cls, named: Any) -> Any:
        return _present(named) if isinstance(named, dict) else named


class Wishes(_Part):
    """What a call asks for."""

    outputs: Names | None = None
    grad: Gradient | None = None


def parsed[Part: _Part](model: type[Part], document: Any, what: str, *place: str | int) -> Part:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors(include_url=False, include_input=False)[0]
    path = tuple(step[:80] if isinstance(step, str) else step for step in first["loc"])
    reason = first["msg"].removeprefix("Value error, ").rstrip(".")
    if first["type"] == "extra_forbidden":
        reason = "there is no such field"
    at = f" at {brief(path)}" if path else ""
    raise InvalidCallError(f"{what} is faulty{at}: {as_clause(reason)}.", place + path)
