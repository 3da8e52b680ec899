"""The formats of a request and of its reply, from its headers."""

from functools import lru_cache

from ndops.errors import StatusError
from ndops.formats import BY_MEDIA_TYPE, JSON, MSGPACK, Format, media_type
from ops_core.errors import brief


@lru_cache(maxsize=32)
def request_format(content_type: bytes | None, content_encoding: bytes | None) -> Format:
    if media_type(content_encoding) not in ("", "identity"):
        encoding = brief(media_type(content_encoding))
        raise StatusError(415, f"The Content-Encoding is {encoding}; send the body uncompressed.")
    name = media_type(content_type)
    if name not in BY_MEDIA_TYPE:
        raise StatusError(
            415,
            f"The Content-Type is {brief(name) if name else 'missing'}, but must be one of "
            f"{', '.join(BY_MEDIA_TYPE)}.",
        )
    return BY_MEDIA_TYPE[name]


@lru_cache(maxsize=32)
def reply_format(accept: bytes | None, content_type: bytes | None) -> Format:
    """The request's format, unless `Accept` prefers the other."""
    own = BY_MEDIA_TYPE.get(media_type(content_type), JSON)
    weights: dict[Format | None, float] = {}
    for entry in (accept or b"").split(b","):
        try:
            weight = float(entry.partition(b"q=")[2] or 1)
        except ValueError:
            continue
        weights[BY_MEDIA_TYPE.get(media_type(entry))] = weight
    other = MSGPACK if own is JSON else JSON
    return other if weights.get(other, 0) > weights.get(own, 0) else own
