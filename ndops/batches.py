"""What `Client.map` and `AsyncClient.map` share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from ndops import values
from ops_core.foreign import as_array

_SECONDS_BEFORE_A_BAR = 1


def inputs_of_each(items: Iterable[Any]) -> Iterator[Any]:
    """Items are drawn ahead of being sent, so those of a source that may refill them are copied."""
    is_settled = isinstance(items, list | tuple | np.ndarray)
    return map(_inputs_of, items if is_settled else map(_copied, items))


def _copied(value: Any) -> Any:
    if values.is_tensor(value):
        return as_array(value).copy()
    if isinstance(value, Mapping):
        return {name: _copied(member) for name, member in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_copied(member) for member in value]
    return value


def _inputs_of(item: Any) -> Any:
    """An item is one call's inputs, or one tensor alone."""
    is_reference = isinstance(item, dict) and isinstance(item.get("ref"), str)
    return [item] if is_reference or values.is_tensor(item) else item


def progress_bar(name: str, items: Iterable[Any], shown: bool | None) -> Any:
    """By default it appears on a terminal, once the work has taken a second."""
    from tqdm import tqdm

    return tqdm(
        desc=name,
        total=len(items) if isinstance(items, Sized) else None,
        unit="call",
        disable=None if shown is None else not shown,
        delay=0 if shown else _SECONDS_BEFORE_A_BAR,
    )
