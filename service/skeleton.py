"""Decoding a msgpack body that is small but for its tensors' data, in one call."""

import os
import re
from typing import Any

import msgspec

from ndops.formats import SMALL_BYTES
from ndops.windows import shallow

# The field's name, then the tag and the length of binary data of 256 bytes or more.
_LONG_DATA = re.compile(rb"\xa4data(\xc5..|\xc6....)", re.DOTALL)
# An extension value that stands in for the data. It is never sent, so nobody can forge it.
_SECRET = os.urandom(16)
_STAND_IN = b"\xd8\x01" + _SECRET


def decoded(body: memoryview) -> Any:
    """The document, with views of `body` as its long data; None if it needs a full reader."""
    pieces: list[bytes | memoryview] = []
    views: list[memoryview] = []
    position, room = 0, SMALL_BYTES
    while match := _LONG_DATA.search(body, position, position + room):
        tag, start = match.span(1)
        end = start + int.from_bytes(match[1][1:], "big")
        pieces += body[position:tag], _STAND_IN
        views.append(body[start:end])
        position, room = end, room - (start - position)
    if not 0 <= len(body) - position <= room:
        return None
    views.reverse()

    def view_for(code: int, data: memoryview) -> memoryview:
        if data != _SECRET:
            raise ValueError
        return views.pop()

    try:
        document = msgspec.msgpack.decode(b"".join([*pieces, body[position:]]), ext_hook=view_for)
    except msgspec.DecodeError, RecursionError, TypeError, ValueError, OverflowError:
        return None
    # A match within a string or other data is no value, so its stand-in was never met.
    return None if views else shallow(document)
