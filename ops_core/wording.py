"""Joining the sentences of messages."""

from ops_core.errors import InvalidCallError, Location, NdopsError, brief


def as_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def placed(place: str, error: NdopsError) -> str:
    """The error's message, saying where it arose."""
    return f"In {place}, {as_clause(error.detail)}"


def located(location: Location, error: InvalidCallError) -> InvalidCallError:
    """The error again, naming its place in the call, as in `inputs[0]`."""
    if not location:
        return error
    field, *steps = location
    place = str(field) + "".join(f"[{brief(step)}]" for step in steps)
    return InvalidCallError(placed(place, error), location)
