"""Tensors written as numbers and nested lists, as JSON carries them."""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import msgspec
import numpy as np

from ops_core.control import MAX_RANK, current
from ops_core.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    NAMES,
    Array,
    DType,
    Shape,
    is_float,
)
from ops_core.errors import InvalidCallError, brief

# Elements converted at a time, so that a long list never keeps the GIL for long.
CHUNK = 16384

_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_LISTS = frozenset({list, tuple})
_NUMBERS = frozenset({bool, int, float})
_PLAIN_FLOATS = list[float | bool]
_PLAIN_INTEGERS = list[int | bool]
_KINDS = {
    dict: "a map",
    np.ndarray: "another tensor",
    bytes: "binary data",
    memoryview: "binary data",
    type(None): "null",
}


def to_array(values: object, dtype: DType, *, round_integers: bool = False) -> Array:
    """A number or nested list as an array, refusing any value that `dtype` cannot hold.

    `round_integers` is for callers who named a float dtype themselves, and so expect rounding.
    """
    shape = shape_of(values)
    flat = np.empty(math.prod(shape), dtype)
    for place, items in enumerate(_chunks(values, len(shape))):
        current.get().check()
        flat[place * CHUNK : (place + 1) * CHUNK] = (
            _floats(items, dtype, round_integers) if is_float(dtype) else _integers(items, dtype)
        )
    return flat.reshape(shape)


def rounded(values: Any, dtype: DType | None) -> Array:
    """As `np.asarray`, but overflow is silent, and a float64 is rounded to bfloat16 only once."""
    with np.errstate(over="ignore", invalid="ignore"):
        if dtype != BFLOAT16:
            return np.asarray(values, dtype)
        # ml_dtypes before 0.7 goes through float32. An odd last bit there marks what was lost.
        wide = np.asarray(values, FLOAT64)
        single = wide.astype(FLOAT32)
        truncated = single.view(np.uint32) - (np.abs(single) > np.abs(wide))
        return np.asarray(truncated | (single != wide)).view(FLOAT32).astype(BFLOAT16)


def to_json(array: Array) -> dict[str, Any]:
    return {"dtype": NAMES[array.dtype], "shape": list(array.shape), "data": to_list(array)}


def to_list(array: Array) -> list[Any]:
    """The elements in C order, with those that JSON has no number for as strings."""
    flat = array.reshape(-1)
    if not is_float(flat.dtype):
        return list(flat.tolist())
    with np.errstate(invalid="ignore"):  # Widening a signalling NaN raises the flag.
        flat = flat.astype(FLOAT64, copy=False)
    data: list[Any] = flat.tolist()
    finite = np.isfinite(flat)
    if not finite.all():
        for index in np.flatnonzero(~finite).tolist():
            value = data[index]
            data[index] = "Infinity" if value > 0 else "-Infinity" if value < 0 else "NaN"
    return data


def shape_of(values: Any) -> Shape:
    """The shape of a nested list, which must not be ragged."""
    shape: list[int] = []
    first = values
    while type(first) in _LISTS:
        if len(shape) == MAX_RANK:
            raise InvalidCallError(f"A list is nested more than {MAX_RANK} deep, the highest rank.")
        if shape:
            _check_rows(values, len(shape), len(first))
        shape.append(len(first))
        first = first[0] if first else None
    return tuple(shape)


def _check_rows(values: object, depth: int, length: int) -> None:
    for rows in _chunks(values, depth):
        if not _LISTS.issuperset(map(type, rows)) or set(map(len, rows)) != {length}:
            raise InvalidCallError(
                f"A nested list is ragged: every item at depth {depth} must be a list of length "
                f"{length}, as the first is."
            )


def _chunks(values: Any, depth: int) -> Iterator[Sequence[Any]]:
    """The items at that depth, `CHUNK` at a time."""
    if depth == 1:
        yield from (values[start : start + CHUNK] for start in range(0, len(values), CHUNK))
        return
    items: Iterator[Any] = iter([values])
    for _ in range(depth):
        items = chain.from_iterable(items)
    while chunk := list(islice(items, CHUNK)):
        yield chunk


def _number(item: Any) -> Any:
    if isinstance(item, np.generic):
        item = item.item()
    if type(item) in _NUMBERS:
        return item
    if type(item) in _LISTS:
        raise InvalidCallError("A nested list is ragged: it has numbers and lists at one depth.")
    if isinstance(item, str) and item in _NON_FINITE:
        return _NON_FINITE[item]
    kind = "a string" if isinstance(item, str) else _KINDS.get(type(item), type(item).__name__)
    raise InvalidCallError(
        f'A tensor holds {kind}, but only numbers, booleans, "NaN", "Infinity" and "-Infinity" '
        "are allowed."
    )


def _packed(numbers: Sequence[Any], dtype: DType) -> Array:
    """In half the time of `np.array`."""
    return np.frombuffer(struct.Struct(f"{len(numbers)}{dtype.char}").pack(*numbers), dtype)


def _floats(items: Sequence[Any], dtype: DType, round_integers: bool) -> Array:
    try:
        numbers = msgspec.convert(items, _PLAIN_FLOATS)
    except msgspec.ValidationError:
        numbers = list(map(_number, items))
    try:
        wide = _packed(numbers, FLOAT64)
    except struct.error:
        integers = [number for number in numbers if type(number) is int]
        raise _cannot_hold(max(integers, key=abs), dtype, "it is too large") from None
    narrow = rounded(wide, dtype)
    if narrow is not wide and (overflowed := np.isinf(narrow) & np.isfinite(wide)).any():
        raise _cannot_hold(_number(items[int(overflowed.argmax())]), dtype, "it is too large")
    if not round_integers:
        stored = narrow.astype(FLOAT64, copy=False)
        # From 2^53 up, even the float64 value may already be rounded.
        suspects = ((stored != wide) | (np.abs(wide) >= 2.0**53)) & (wide == np.trunc(wide))
        for index in np.flatnonzero(suspects).tolist():
            number = _number(items[index])
            if type(number) is int and number != float(stored[index]):
                raise _cannot_hold(number, dtype, "name a dtype that does not round it")
    return narrow


def _integers(items: Sequence[Any], dtype: DType) -> Array:
    low, high = (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    allowed = f"it takes whole numbers from {low} to {high}"
    try:
        wide = _packed(msgspec.convert(items, _PLAIN_INTEGERS), INT64)
        if low <= wide.min() and wide.max() <= high:
            return wide
    except msgspec.ValidationError, struct.error:
        pass
    numbers = list(map(_number, items))
    for number in numbers:
        if not (low <= number <= high and number == int(number)):
            raise _cannot_hold(number, dtype, allowed)
    return np.array(list(map(int, numbers)), dtype)


def _cannot_hold(number: float, dtype: DType, reason: str) -> InvalidCallError:
    huge = isinstance(number, int) and number.bit_length() > 128
    shown = "an integer of over 128 bits" if huge else brief(number)
    return InvalidCallError(f"The dtype {NAMES[dtype]} cannot hold {shown}: {reason}.")
