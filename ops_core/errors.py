"""The one exception tree. Every message is a sentence that is safe to show to the caller."""

import difflib
import reprlib
from collections.abc import Iterable, Sequence

Location = tuple[str | int, ...]

_BRIEF = reprlib.Repr()
_BRIEF.maxlist = _BRIEF.maxtuple = 12
_BRIEF.maxlevel = 2
_BRIEF.maxstring = 80


def brief(value: object) -> str:
    """A caller's value, escaped and cut to a bounded length. Shapes read as JSON lists."""
    return _BRIEF.repr(list(value[:13]) if isinstance(value, tuple) else value)


class NdopsError(Exception):
    """`detail` names the cause; `errors` pairs each faulty field with its message."""

    def __init__(
        self, detail: str, loc: Location = (), errors: Sequence[tuple[Location, str]] = ()
    ) -> None:
        super().__init__(detail)
        self.detail = detail
        self.errors = list(errors) or [(loc, detail)]


class InvalidCallError(NdopsError, ValueError):
    """Bad arguments, shapes, dtypes or values."""


class UnknownNameError(NdopsError, LookupError):
    """No op, graph or tensor has that name."""

    @classmethod
    def among(cls, kind: str, name: str, known: Iterable[str]) -> UnknownNameError:
        return cls(f"There is no {kind} named {brief(name)}{nearest(name, known)}.")


class LimitError(NdopsError):
    """The call would pass a stated limit; the message names the setting."""


class CancelledError(NdopsError):
    """The work was stopped through its `Control`."""


def nearest(name: str, known: Iterable[str]) -> str:
    """A clause that offers the known names most like `name`, or nothing."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name[:64].lower(), by_lower, n=3)
    return f"; the nearest are {', '.join(brief(by_lower[c]) for c in close)}" if close else ""
