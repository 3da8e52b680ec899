"""An op's arguments: a pydantic model whose fields know their places in ND4J's four lists."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from ops_core.errors import InvalidCallError, Location, brief, nearest
from ops_core.wording import as_clause

MAX_LIST_LENGTH = 4096
_MOST_ERRORS = 8


@dataclass(frozen=True)
class Slot:
    """One place, or `count` places as a list, or with `rest` all from there on."""

    position: int
    count: int | None = None
    rest: bool = False
    list_name: ClassVar[str]

    def places(self, length: int) -> range:
        stop = length if self.rest else self.position + (self.count or 1)
        return range(self.position, min(stop, length))


class IArg(Slot):
    list_name = "iArgs"


class TArg(Slot):
    list_name = "tArgs"


class BArg(Slot):
    list_name = "bArgs"


class DArg(Slot):
    list_name = "dArgs"


Positional = Mapping[str, Sequence[Any]]


class Args(BaseModel):
    """A field that has several slots takes the first that is filled."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, protected_namespaces=()
    )
    # Slots that ND4J's callers fill and its op never reads.
    ignored: ClassVar[tuple[Slot, ...]] = ()

    @classmethod
    def parse(cls, op: str, named: Mapping[str, Any] | None, positional: Positional) -> Self:
        if named is not None and not isinstance(named, Mapping):
            raise InvalidCallError("args must be a map from names to values.", ("args",))
        values = {name: _plain(value) for name, value in (named or {}).items()}
        cls._refuse_unknown(op, values)
        values = {name: value for name, value in values.items() if value is not None}
        lists = {name: _list(name, given) for name, given in positional.items()}
        by_position = cls.from_positional(op, lists)
        for name in by_position.keys() & values.keys():
            raise InvalidCallError(
                f"The argument {name} is given both by name and by position; give it once.",
                ("args", name),
            )
        try:
            return cls.model_validate(values | by_position)
        except ValidationError as error:
            found = error.errors(include_url=False)[:_MOST_ERRORS]
            errors = [cls._explain(op, details) for details in found]
            raise InvalidCallError(errors[0][1], errors=errors) from None

    @classmethod
    def from_positional(cls, op: str, lists: Positional) -> dict[str, Any]:
        """Values by field name. Override this where ND4J's order is not a fixed table."""
        unread = {(name, place) for name, given in lists.items() for place in range(len(given))}
        values: dict[str, Any] = {}
        for name, slot in [*cls.slots(), *((None, slot) for slot in cls.ignored)]:
            given = lists.get(slot.list_name, ())
            places = slot.places(len(given))
            unread -= {(slot.list_name, place) for place in places}
            taken = [given[place] for place in places]
            if name and any(value is not None for value in taken):
                if slot.count and len(taken) < slot.count:
                    raise InvalidCallError(
                        f"{slot.list_name} ends inside {name}, which takes {slot.count} values "
                        f"from position {slot.position}.",
                        (slot.list_name,),
                    )
                values.setdefault(name, taken if slot.count or slot.rest else taken[0])
        if unread:
            list_name, place = min(unread)
            raise InvalidCallError(
                f"{op} has no argument at {list_name}[{place}], but {len(lists[list_name])} "
                f"{list_name} were given; its descriptor lists the slots.",
                (list_name, place),
            )
        return values

    @classmethod
    @functools.cache
    def slots(cls) -> list[tuple[str, Slot]]:
        return [
            (name, mark)
            for name, field in cls.model_fields.items()
            for mark in field.metadata
            if isinstance(mark, Slot)
        ]

    @classmethod
    def _refuse_unknown(cls, op: str, values: Mapping[Any, Any]) -> None:
        known = cls.model_fields
        for name in values:
            if name not in known:
                takes = f"; it takes {', '.join(known)}" if known else "; it takes none"
                raise InvalidCallError(
                    f"{op} has no argument {brief(name)}{nearest(str(name), known) or takes}.",
                    ("args", str(name)[:80]),
                )

    @classmethod
    def _explain(cls, op: str, details: ErrorDetails) -> tuple[Location, str]:
        location = details["loc"][:1]
        reason = details["msg"].removeprefix("Value error, ").rstrip(".")
        if not location:
            return ("args",), f"{reason}."
        name = location[0]
        if details["type"] == "missing" and len(details["loc"]) == 1:
            slots = [f" or as {s.list_name}[{s.position}]" for n, s in cls.slots() if n == name]
            return ("args", name), f"{op} needs the argument {name}, in args{''.join(slots)}."
        message = f"The argument {name} of {op} is {brief(details['input'])}: {as_clause(reason)}."
        return ("args", name), message


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _list(name: str, given: Any) -> list[Any]:
    given = () if given is None else _plain(given)
    if not isinstance(given, list | tuple) or len(given) > MAX_LIST_LENGTH:
        raise InvalidCallError(
            f"{name} must be a list of at most {MAX_LIST_LENGTH} values.", (name,)
        )
    return [_plain(value) for value in given]
