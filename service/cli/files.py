"""Reading tensors and graphs from files. Nothing is ever unpickled."""

import json
import sys
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, Literal

import numpy as np

from ndops import wire
from ops_core.errors import InvalidCallError, brief
from ops_core.foreign import as_array
from ops_core.wording import placed

SUFFIXES = (".npy", ".npz", ".safetensors", ".json")
MODEL_KINDS: dict[str, Literal["onnx", "tensorflow"]] = {".onnx": "onnx", ".pb": "tensorflow"}
STANDARD_STREAM = Path("-")


def suffix_of(path: Path) -> str:
    suffix = ".json" if path == STANDARD_STREAM else path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InvalidCallError(f"The file {brief(str(path))} must end in {', '.join(SUFFIXES)}.")
    return suffix


def parse_json(text: str | bytes, source: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InvalidCallError(f"{source} is not valid JSON ({error}).") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for name, member in pairs:
        if name in members:
            raise ValueError(f"the key {brief(name)} stands twice")
        members[name] = member
    return members


def read_json(path: Path) -> Any:
    if path == STANDARD_STREAM:
        return parse_json(sys.stdin.buffer.read(), "The standard input")
    return parse_json(path.read_bytes(), f"The file {brief(str(path))}")


def tensor_from_json(value: Any, source: str) -> Any:
    try:
        return value if isinstance(value, dict) and "ref" in value else wire.read_tensor(value)
    except InvalidCallError as error:
        raise InvalidCallError(placed(source, error)) from None


def read_tensors(path: Path) -> dict[str, Any]:
    """By name. A tensor that is alone and has none is under the empty name."""
    suffix = suffix_of(path)
    if suffix == ".json":
        return {
            name: tensor_from_json(x, brief(f"{path}:{name}" if name else str(path)))
            for name, x in _by_name(read_json(path)).items()
        }
    with path.open("rb") as file:
        try:
            arrays = _read_safetensors(file) if suffix == ".safetensors" else _read_numpy(file)
            return {name: as_array(array) for name, array in arrays.items()}
        except InvalidCallError as error:
            raise InvalidCallError(placed(brief(str(path)), error)) from None
        except ValueError, EOFError, TokenError, zipfile.BadZipFile, zlib.error:
            raise InvalidCallError(
                f"The file {brief(str(path))} is not a whole {suffix} file of plain numbers; "
                "pickled data is never loaded."
            ) from None


def _read_numpy(file: BinaryIO) -> Mapping[str, Any]:
    loaded = np.load(file, allow_pickle=False)
    arrays = {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    if any(getattr(array, "dtype", None) == "V2" for array in arrays.values()):
        raise InvalidCallError(
            "The values have two bytes and no dtype, as NumPy saves bfloat16; use .safetensors."
        )
    return arrays


def _read_safetensors(file: BinaryIO) -> Mapping[str, Any]:
    from service.store import tensor_files

    return tensor_files.decoded(file.read()).arrays


def _by_name(document: Any) -> dict[str, Any]:
    """One tensor, a map of them by name, or a reply."""
    if not isinstance(document, dict) or document.keys() & {"dtype", "ref"}:
        return {"": document}
    listed = [*document.values()]
    if document.keys() <= {"outputs", "grads"} and all(map(_is_list_of_named, listed)):
        outputs, grads = (
            {x["name"]: x for x in document.get(k, ()) if x} for k in ("outputs", "grads")
        )
        return side_by_side(outputs, grads)
    return document


def _is_list_of_named(items: Any) -> bool:
    return isinstance(items, list) and all(
        item is None or (isinstance(item, dict) and isinstance(item.get("name"), str))
        for item in items
    )


def side_by_side(outputs: Mapping[str, Any], grads: Mapping[str, Any]) -> dict[str, Any]:
    return {**outputs, **{f"grad.{name}": grad for name, grad in grads.items()}}


def read_graph(path: Path) -> dict[str, Any]:
    document = read_json(path)
    if not isinstance(document, dict):
        raise InvalidCallError(f"A graph must be a map, but it is {wire.kind_of(document)}.")
    if isinstance(constants := document.get("constants"), dict):
        document["constants"] = {
            name: tensor_from_json(x, f"the constant {brief(name)}")
            for name, x in constants.items()
        }
    return document
