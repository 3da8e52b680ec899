"""Documents as bytes, in msgpack or JSON.

A document is maps, lists and scalars. An array in one stands for a tensor's `data`.
"""

import codecs
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
import numpy as np
import orjson

from ndops import windows
from ndops.windows import Meter
from ops_core import literals
from ops_core.dtypes import Array, is_float, native_dtype

Buffer = bytes | memoryview

# A body or an array up to this size is handled in one piece.
SMALL_BYTES = 32768

# Holds a large array's place in the encoded text. It is never sent, so nobody can forge it.
_PLACEHOLDER = os.urandom(24).hex().encode()


def _unmetered(values: int, containers: int) -> None:
    pass


class Format(ABC):
    media_type: str

    def __init__(self, encode: Callable[..., bytes]) -> None:
        self._encode = encode

    @abstractmethod
    def decode(self, body: Buffer, meter: Meter = _unmetered) -> Any:
        """`meter` hears of a large body's values as they are built."""

    def encode(self, document: object, meter: Meter = _unmetered) -> list[Buffer]:
        """The encoding in parts, of which some may be the arrays' own memory."""
        arrays: list[Array] = []

        def inline_or_set_aside(array: Array) -> object:
            if array.nbytes <= SMALL_BYTES and not arrays:
                return self._small_array(array)
            arrays.append(array)
            return msgspec.Raw(_PLACEHOLDER)

        encoded = self._encode(document, enc_hook=inline_or_set_aside)
        if not arrays:
            return [encoded]
        first, *rest = encoded.split(_PLACEHOLDER)
        parts: list[Buffer] = [first]
        for array, text in zip(arrays, rest, strict=True):
            parts += self._array_parts(array, meter)
            parts.append(text)
        return parts

    @abstractmethod
    def _small_array(self, array: Array) -> object: ...

    @abstractmethod
    def _array_parts(self, array: Array, meter: Meter) -> Iterator[Buffer]: ...


class _Msgpack(Format):
    media_type = "application/msgpack"

    def decode(self, body: Buffer, meter: Meter = _unmetered) -> Any:
        if len(body) > SMALL_BYTES:
            return windows.MsgpackReader(memoryview(body), meter).read()
        try:
            document = msgspec.msgpack.decode(body)
        except RecursionError:
            raise windows.too_deep() from None
        except (msgspec.DecodeError, TypeError, ValueError, OverflowError) as error:
            raise windows.bad_msgpack(error) from None
        return windows.shallow(document)

    def _small_array(self, array: Array) -> object:
        return array.tobytes()

    def _array_parts(self, array: Array, meter: Meter) -> Iterator[Buffer]:
        yield b"\xc6" + array.nbytes.to_bytes(4, "big")
        yield bytes_of(array)


class _Json(Format):
    media_type = "application/json"

    def decode(self, body: Buffer, meter: Meter = _unmetered) -> Any:
        if body[:3] == codecs.BOM_UTF8:
            body = body[3:]
        try:
            if len(body) > SMALL_BYTES:
                return windows.JsonReader(memoryview(body), meter).read()
            return windows.shallow(msgspec.json.decode(body))
        except RecursionError:
            raise windows.too_deep() from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise windows.bad_json(error) from None

    def _small_array(self, array: Array) -> object:
        return msgspec.Raw(_json_list(array))

    def _array_parts(self, array: Array, meter: Meter) -> Iterator[Buffer]:
        flat = array.reshape(-1)
        yield b"["
        for start in range(0, flat.size, literals.CHUNK):
            chunk = flat[start : start + literals.CHUNK]
            meter(chunk.size, 0)
            if start:
                yield b","
            yield memoryview(_json_list(chunk))[1:-1]
        yield b"]"


def _json_list(array: Array) -> bytes:
    """Floats are written as float64, so that they are exact in whatever a caller reads them as."""
    dtype = native_dtype(array)
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        flat = np.require(array.ravel(), np.float64 if is_float(dtype) else dtype, ["A"])
    numbers = flat if np.isfinite(flat).all() else literals.to_list(flat)
    return orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)


def media_type(header: bytes | None) -> str:
    """A header's value without its parameters."""
    return (header or b"").decode("latin-1").partition(";")[0].strip().lower()


def bytes_of(array: Array) -> memoryview:
    """An array's bytes in C order, without a copy if they already lie so."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


MSGPACK: Format = _Msgpack(msgspec.msgpack.encode)
JSON: Format = _Json(msgspec.json.encode)

BY_MEDIA_TYPE = {
    "application/msgpack": MSGPACK,
    "application/x-msgpack": MSGPACK,
    "application/vnd.msgpack": MSGPACK,
    "application/json": JSON,
}
