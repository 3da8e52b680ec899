"""Joining the sentences of messages."""

from ops_core.errors import NdopsError


def as_clause(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def placed(place: str, error: NdopsError) -> str:
    """The error's message, saying where it arose."""
    return f"In {place}, {as_clause(error.detail)}"
