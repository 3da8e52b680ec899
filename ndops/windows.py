"""Decoding large bodies a window at a time.

A decoder handed a whole body keeps the GIL until it is done, may build objects 70 times the
body's size, and copies binary data. These readers hand it only the members that fit in one
window, and step into a member that does not fit.
"""

import gc
import re
from collections.abc import Callable
from itertools import islice
from typing import Any

import msgpack
import msgspec
import numpy as np

from ndops.errors import DecodeError
from ops_core.control import MAX_RANK

# Told the number of values and of containers in each window; may raise to stop the decoding.
Meter = Callable[[int, int], None]

# A tensor of the highest rank, with room for the document around it.
MAX_DEPTH = MAX_RANK + 16
JSON_WINDOW = 65536
MSGPACK_WINDOW = 8192

_CONTAINERS = frozenset([dict, list, tuple])
_BINARY_LENGTH_BYTES = {0xC4: 1, 0xC5: 2, 0xC6: 4}
_ARRAY_TAGS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_MAP_TAGS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])

_CLOSERS = {b"[": b"]", b"{": b"}"}
_SPACE = re.compile(rb"[ \t\r\n]*")
_KEY = re.compile(rb'("(?:[^"\\]|\\.)*+")[ \t\r\n]*:')
_ESCAPE = re.compile(rb"\\.", re.DOTALL)
_DEPTH_STEP = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], np.int32)


def too_deep() -> DecodeError:
    return DecodeError(f"The body is nested more than {MAX_DEPTH} deep.")


def shallow[T](document: T) -> T:
    """A decoder nests as deep as the C stack allows, and what reads its result may not."""
    level: list[object] = [document]
    for _ in range(MAX_DEPTH):
        level = [member for member in gc.get_referents(*level) if type(member) in _CONTAINERS]
        if not level:
            return document
    raise too_deep()


def bad_msgpack(reason: object) -> DecodeError:
    return DecodeError(f"The body is not valid msgpack ({reason}).")


def bad_json(reason: object, offset: int = 0) -> DecodeError:
    text = str(reason).removeprefix("JSON is malformed: ")
    text = re.sub(r"\(byte (\d+)\)", lambda match: f"at byte {int(match[1]) + offset}", text)
    return DecodeError(
        f"The body is not valid JSON ({text}); JSON is UTF-8, has double quotes and no comments, "
        'and takes "NaN" and "Infinity" as strings.'
    )


class MsgpackReader:
    """Long binary data comes back as views of the body."""

    def __init__(self, body: memoryview, meter: Meter) -> None:
        self._body = body
        self._meter = meter
        self._position = 0

    def read(self) -> Any:
        try:
            document = self._value(0)
        except IndexError, msgpack.OutOfData:
            raise bad_msgpack("it ends early, or a string in it is too long") from None
        except DecodeError:
            raise
        except TypeError, ValueError, OverflowError:
            raise bad_msgpack(f"a bad value near byte {self._position}") from None
        if self._position != len(self._body):
            raise bad_msgpack(f"trailing bytes from byte {self._position}")
        return document

    def _value(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        tag = self._body[self._position]
        if tag in _BINARY_LENGTH_BYTES:
            return self._binary(_BINARY_LENGTH_BYTES[tag])
        unpacker = self._window()
        if tag in _ARRAY_TAGS:
            return self._members(unpacker, unpacker.read_array_header(), depth)
        if tag in _MAP_TAGS:
            members = self._members(unpacker, 2 * unpacker.read_map_header(), depth)
            return dict(zip(members[::2], members[1::2], strict=True))
        value = unpacker.unpack()
        self._position += unpacker.tell()
        return value

    def _binary(self, length_bytes: int) -> memoryview:
        start = self._position + 1 + length_bytes
        self._position = start + int.from_bytes(self._body[start - length_bytes : start], "big")
        if self._position > len(self._body):
            raise IndexError
        return self._body[start : self._position]

    def _members(self, unpacker: msgpack.Unpacker, count: int, depth: int) -> list[Any]:
        members: list[Any] = []
        while True:
            before, used = len(members), unpacker.tell()
            try:
                for member in islice(unpacker, count - before):
                    members.append(member)
                    used = unpacker.tell()
            except DecodeError:
                raise
            except ValueError:
                pass  # The member is too long for a window, or bad; `_value` tells which.
            self._position += used
            # Short strings and binary data are copied, so count them by their length too.
            self._meter(max(len(members) - before, used // 32), 0)
            if len(members) < count:
                members.append(self._value(depth + 1))
            if len(members) == count:
                return members
            unpacker = self._window()

    def _window(self) -> msgpack.Unpacker:
        unpacker = msgpack.Unpacker(
            max_buffer_size=MSGPACK_WINDOW, list_hook=self._metered, object_hook=self._metered
        )
        unpacker.feed(self._body[self._position : self._position + MSGPACK_WINDOW])
        return unpacker

    def _metered(self, container: Any) -> Any:
        self._meter(len(container), 1)
        return container


class JsonReader:
    def __init__(self, body: memoryview, meter: Meter) -> None:
        self._body = body
        self._meter = meter
        self._position = 0

    def read(self) -> Any:
        document = self._container(0)
        if self._next_byte():
            raise self._unexpected()
        return document

    def _container(self, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        opener = self._next_byte()
        if opener not in _CLOSERS:
            raise self._unexpected()
        members: Any = [] if opener == b"[" else {}
        add = members.extend if opener == b"[" else members.update
        separator = b","
        while separator == b",":
            self._position += 1
            self._next_byte()
            window = bytes(self._body[self._position : self._position + JSON_WINDOW])
            end = _end_of_whole_members(window)
            if end < 0:
                add(self._long_member(opener, window, depth))
            elif end > 0:
                add(self._decode(window[:end], opener))
            elif members or window.startswith(b","):
                raise self._unexpected()
            separator = self._next_byte()
        if separator != _CLOSERS[opener]:
            raise self._unexpected()
        self._position += 1
        return members

    def _long_member(self, opener: bytes, window: bytes, depth: int) -> Any:
        if opener == b"[":
            return [self._container(depth + 1)]
        match = _KEY.match(window)
        if match is None:
            raise self._unexpected()
        (key,) = self._decode(match[1], b"[")
        self._position += match.end() - match.end(1)
        return {key: self._container(depth + 1)}

    def _decode(self, members: bytes, opener: bytes) -> Any:
        codes = np.frombuffer(members, np.uint8)  # `bytes.count` is not vectorised.
        commas, lists, maps = (int(np.count_nonzero(codes == mark)) for mark in b",[{")
        self._meter(commas + 1, lists + maps)
        try:
            decoded = msgspec.json.decode(opener + members + _CLOSERS[opener])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise bad_json(error, self._position - 1) from None
        self._position += len(members)
        return decoded

    def _next_byte(self) -> bytes:
        """Skip white space, and look at what follows without passing it."""
        while True:
            space = _SPACE.match(self._body, self._position, self._position + JSON_WINDOW)
            if space is None or space.end() == self._position:
                return bytes(self._body[self._position : self._position + 1])
            self._position = space.end()

    def _unexpected(self) -> DecodeError:
        return bad_json(f"an unexpected, unfinished or overlong value at byte {self._position}")


def _end_of_whole_members(window: bytes) -> int:
    """Where the enclosing container closes, else its last comma in `window`, else -1."""
    if not any(mark in window for mark in b'[]{}"'):
        return window.rfind(b",")
    codes = np.frombuffer(_ESCAPE.sub(b"__", window) if b"\\" in window else window, np.uint8)
    # Brackets and braces lie above the digits. The letters among them change no depth.
    places = np.flatnonzero((codes >= ord("[")) | (codes == ord(",")) | (codes == ord('"')))
    marks = codes[places]
    if b'"' in window:
        outside_strings = np.cumsum(marks == ord('"')) % 2 == 0
        places, marks = places[outside_strings], marks[outside_strings]
    depths = np.cumsum(_DEPTH_STEP.take(marks))
    if depths.max(initial=0) > MAX_DEPTH:
        raise too_deep()
    closers = places[depths < 0]
    if closers.size:
        return int(closers[0])
    commas = places[(depths == 0) & (marks == ord(","))]
    return int(commas[-1]) if commas.size else -1
