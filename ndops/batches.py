"""What `Client.map` and `AsyncClient.map` share."""

from collections.abc import Iterable, Sized
from typing import Any

from ndops import values

_SECONDS_BEFORE_A_BAR = 1


def inputs_of(item: Any) -> Any:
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
