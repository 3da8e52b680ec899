"""Writing results, to a file or as printed JSON."""

import sys
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ndops import wire
from ndops.formats import JSON
from ops_core.dtypes import BFLOAT16
from ops_core.errors import InvalidCallError, brief
from service.cli.files import STANDARD_STREAM, suffix_of
from service.cli.replacing import replacing


def write_tensors(tensors: Mapping[str, Any], path: Path) -> None:
    """References, which have no data, are printed whatever the path."""
    suffix = suffix_of(path)
    arrays = {name: x for name, x in tensors.items() if isinstance(x, np.ndarray)}
    printed = {
        name: x for name, x in tensors.items() if path == STANDARD_STREAM or name not in arrays
    }
    if path != STANDARD_STREAM and (arrays or not printed):
        _check_fit(arrays, suffix)
        with replacing(path) as file:
            _WRITERS[suffix](arrays, file)
    if printed:
        _write_json(printed, sys.stdout.buffer)


def _check_fit(arrays: Mapping[str, Any], suffix: str) -> None:
    if suffix == ".npy" and len(arrays) != 1:
        raise InvalidCallError(
            f"A .npy file holds one tensor, but the results are {brief(list(arrays))}; use .npz."
        )
    if suffix in (".npy", ".npz") and any(x.dtype == BFLOAT16 for x in arrays.values()):
        raise InvalidCallError(f"A {suffix} file cannot hold bfloat16; use .safetensors.")


def _write_json(tensors: Mapping[str, Any], file: BinaryIO) -> None:
    outputs = [
        wire.write_tensor(x, name) if isinstance(x, np.ndarray) else x
        for name, x in tensors.items()
    ]
    file.writelines([*JSON.encode({"outputs": outputs}), b"\n"])


def _write_npy(arrays: Mapping[str, Any], file: BinaryIO) -> None:
    (array,) = arrays.values()
    np.save(file, array, allow_pickle=False)


def _write_npz(arrays: Mapping[str, Any], file: BinaryIO) -> None:
    # Not `np.savez`, which takes names as keywords and so cannot write one called "file".
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def _write_safetensors(arrays: Mapping[str, Any], file: BinaryIO) -> None:
    from service.store import tensor_files

    file.writelines(tensor_files.encoded(tensor_files.Contents(arrays, {})))


_WRITERS = {
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".safetensors": _write_safetensors,
    ".json": _write_json,
}
