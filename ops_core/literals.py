"""Tensors written as numbers and nested lists, as JSON carries them."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from ops_core.control import MAX_RANK, current
from ops_core.dtypes import BOOL, FLOAT64, NAMES, Array, DType, Shape, is_float
from ops_core.errors import InvalidCallError, brief

# Elements converted at a time, so that a long list never keeps the GIL for long.
CHUNK = 16384

_NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_LISTS = frozenset({list, tuple})
_NUMBERS = frozenset({bool, int, float})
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
    leaves = _level(values, len(shape))
    for start in range(0, flat.size, CHUNK):
        current.get().check()
        numbers, kinds = _numbers(list(islice(leaves, CHUNK)))
        if is_float(dtype):
            chunk = _floats(numbers, dtype, check_integers=int in kinds and not round_integers)
        else:
            chunk = _integers(numbers, dtype, has_floats=float in kinds)
        flat[start : start + CHUNK] = chunk
    return flat.reshape(shape)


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


def _level(values: Any, depth: int) -> Iterator[Any]:
    items: Iterator[Any] = iter([values])
    for _ in range(depth):
        items = chain.from_iterable(items)
    return items


def _check_rows(values: object, depth: int, length: int) -> None:
    items = _level(values, depth)
    while rows := list(islice(items, CHUNK)):
        if not _LISTS.issuperset(map(type, rows)) or set(map(len, rows)) != {length}:
            raise InvalidCallError(
                f"A nested list is ragged: every item at depth {depth} must be a list of length "
                f"{length}, as the first is."
            )


def _numbers(items: list[Any]) -> tuple[list[Any], set[type]]:
    kinds = set(map(type, items))
    if kinds <= _NUMBERS:
        return items, kinds
    numbers = [_number(item) for item in items]
    return numbers, set(map(type, numbers))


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


def _floats(numbers: Sequence[Any], dtype: DType, check_integers: bool) -> Array:
    try:
        wide = np.array(numbers, FLOAT64)
    except OverflowError:
        raise _cannot_hold(max(numbers, key=abs), dtype, "it is too large") from None
    with np.errstate(all="ignore"):
        narrow = wide.astype(dtype, copy=False)
        stored = narrow.astype(FLOAT64, copy=False)
    if narrow is not wide:
        overflowed = np.isinf(stored) & np.isfinite(wide)
        if overflowed.any():
            raise _cannot_hold(numbers[int(overflowed.argmax())], dtype, "it is too large")
    if check_integers:
        # From 2^53 up, even the float64 value may already be rounded.
        suspects = np.flatnonzero((stored != wide) | (np.abs(wide) >= 2.0**53))
        for index in suspects.tolist():
            if type(numbers[index]) is int and numbers[index] != float(stored[index]):
                raise _cannot_hold(numbers[index], dtype, "name a dtype that does not round it")
    return narrow


def _integers(numbers: Sequence[Any], dtype: DType, has_floats: bool) -> Array:
    low, high = (0, 1) if dtype == BOOL else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))
    allowed = f"it takes whole numbers from {low} to {high}"
    if has_floats:
        for number in numbers:
            if type(number) is float and not number.is_integer():
                raise _cannot_hold(number, dtype, allowed)
        numbers = [int(number) for number in numbers]
    for extreme in (min(numbers), max(numbers)):
        if not low <= extreme <= high:
            raise _cannot_hold(extreme, dtype, allowed)
    return np.array(numbers, dtype)


def _cannot_hold(number: float, dtype: DType, reason: str) -> InvalidCallError:
    huge = isinstance(number, int) and number.bit_length() > 128
    shown = "an integer of over 128 bits" if huge else brief(number)
    return InvalidCallError(f"The dtype {NAMES[dtype]} cannot hold {shown}: {reason}.")
