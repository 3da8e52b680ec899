"""Tensors as a command's arguments name them: files, numbers, lists and references."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ops_core.errors import InvalidCallError, brief, nearest
from service.cli import arguments, files

_MEMBER = re.compile(r"(.+?\.(?:npz|safetensors|json)):(.+)", re.IGNORECASE)
_NAMED = re.compile(r"([^=\[{]+)=(.+)", re.DOTALL)


class Inputs:
    """A command's tensors. A file of several gives each by its name."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._positional: list[tuple[str, Any]] = []  # each with its name in its file, if any
        self._named: dict[str, Any] = {}
        for text in texts:
            match = None if _is_file(text) else _NAMED.fullmatch(text)
            tensors = {match[1]: read_one(match[2])} if match else _read(text)
            if not match and len(tensors) == 1:
                self._positional += tensors.items()
            elif repeated := self._named.keys() & tensors.keys():
                raise InvalidCallError(f"The input {brief(min(repeated))} is given twice.")
            else:
                self._named |= tensors

    def for_names(self, names: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
        """Those by position and those by name, for an op or graph with these inputs."""
        free = [name for name in names if name not in self._named]
        own = [name for name, _ in self._positional]
        telling = [name for name in own if name in free and own.count(name) == 1]
        if telling == own:
            return [], self._named | dict(self._positional)
        for name, place in zip(own, free, strict=False):
            if name in telling and name != place:
                raise InvalidCallError(
                    f"A file's tensor is named {brief(name)}, but stands in the place of the input "
                    f"{brief(place)}; write {name}=FILE or {place}=FILE."
                )
        return [tensor for _, tensor in self._positional], self._named


def read_one(text: str) -> Any:
    tensors = _read(text)
    if len(tensors) != 1:
        raise InvalidCallError(
            f"{brief(text)} holds the tensors {brief(list(tensors))}; choose one as FILE:NAME."
        )
    return next(iter(tensors.values()))


def _read(text: str) -> dict[str, Any]:
    if text == "-" or _is_file(text):
        return files.read_tensors(Path(text).expanduser())
    if text.startswith("ref:"):
        return {"": {"ref": text.removeprefix("ref:")}}
    if text.lstrip().startswith(("[", "{")):
        document = files.parse_json(text, f"The input {brief(text)}")
        return {"": files.tensor_from_json(document, brief(text))}
    if match := _MEMBER.fullmatch(text):
        tensors, name = _read(match[1]), match[2]
        if name not in tensors:
            offer = nearest(name, tensors) or f"; it has {brief(list(tensors))}"
            raise InvalidCallError(f"{brief(match[1])} has no tensor {brief(name)}{offer}.")
        return {"": tensors[name]}
    number = arguments.value(text)
    if isinstance(number, str | list):
        raise InvalidCallError(
            f"The input {brief(text)} is not a file that exists, a number, a JSON list such as "
            "[1, 2], or ref:NAME."
        )
    return {"": number}


def _is_file(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))  # `Path.exists` raises on a long list.
