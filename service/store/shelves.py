"""Items of one kind by name. Each is one safetensors file, named by the hash of its name."""

import contextlib
import functools
import gc
import hashlib
import itertools
import mmap
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from ndops.errors import StatusError
from ops_core.errors import InvalidCallError, UnknownNameError, brief
from service.store import tensor_files
from service.store.directory import Directory, OpenFile
from service.store.tensor_files import Contents

FORMAT_VERSION = 1
MAX_NAME_LENGTH = 512
_SECONDS_BETWEEN_SWEEPS = 2
_MOST_OFFERED = 200


class NotAtHandError(Exception):
    """The answer would take a read of the disk, which the caller may not wait for."""


class _Open[Item](NamedTuple):
    identity: tuple[int, ...]
    item: Item
    holder: object  # Keeps the inode alive, so that no other file can have its identity.


class Shelf[Item]:
    """Every read looks at the directory, so it sees what any other process has acknowledged."""

    def __init__(
        self,
        directory: Directory,
        kind: str,
        read: Callable[[Contents], Item],
        most_open: int,
        mapped_bytes: int,
    ) -> None:
        self._directory, self._kind, self._read = directory, kind, read
        self._folder = directory.root / f"{kind}s"
        self._most_open, self._mapped_bytes = most_open, mapped_bytes
        self._open: dict[str, _Open[Item]] = {}
        self._holders: set[weakref.ref[object]] = set()
        self._sweeping = threading.Lock()
        self._path = functools.lru_cache(maxsize=1024)(self._path_of)

    def get(self, name: str, may_wait: bool = True) -> Item:
        item = self.find(name, may_wait)
        if item is None:
            raise self._unknown(name) if may_wait else NotAtHandError
        return item

    def find(self, name: str, may_wait: bool = True) -> Item | None:
        """Without `may_wait` it reads no file, and raises `NotAtHandError` if it would have to."""
        path = self._path(name)
        try:
            # Only opening a file makes a network file system look again.
            if self._directory.is_local:
                identity, known = _identity(os.stat(path)), self._open.get(path)
                if known is not None and known.identity == identity:
                    return known.item
            if not may_wait:
                raise NotAtHandError
            return self._load(path, name, OpenFile(path))
        except FileNotFoundError, NotADirectoryError:
            return None
        except OSError as error:
            raise StatusError(
                503, f"The data directory (NDOPS_DATA_DIR) cannot be read ({error.strerror})."
            ) from None

    def put(self, items: Mapping[str, Contents]) -> None:
        files = {}
        for name, (arrays, metadata) in items.items():
            stamp = {"format": "ndops", "format_version": str(FORMAT_VERSION), "name": name}
            files[self._path(name)] = tensor_files.encoded(Contents(arrays, {**metadata, **stamp}))
        written = self._directory.write(files)
        replaced = {path: old for path in files if (old := self._open.pop(path, None))}
        for name, (path, file) in zip(items, written.items(), strict=False):
            # What was read and is now replaced, such as a weight in training, will be read again.
            if path in replaced:
                with contextlib.suppress(OSError):
                    self._load(path, name, file)
        if replaced:
            self._directory.let_go(replaced)

    def delete(self, name: str) -> None:
        self._open.pop(self._path(name), None)
        if not self._directory.delete(self._path(name)):
            raise self._unknown(name)

    def listing(self) -> Iterator[Contents]:
        """In no order. A damaged file is left out; reading it by name tells what is wrong."""
        for path in self._folder.glob("*.safetensors"):
            with contextlib.suppress(OSError, ValueError), path.open("rb") as file:
                contents = tensor_files.decoded(tensor_files.mapped(file.fileno()))
                if self._path_of(contents.metadata.get("name", "")) == str(path):
                    yield contents

    def _path_of(self, name: str) -> str:
        check_name(name)
        return f"{self._folder}/{hashlib.sha256(name.encode()).hexdigest()}.safetensors"

    def _load(self, path: str, name: str, file: OpenFile) -> Item:
        status = os.fstat(file.descriptor)
        known = self._open.get(path)
        if known is None or known.identity != _identity(status):
            if status.st_size < self._mapped_bytes:
                item = self._decoded(os.pread(file.descriptor, status.st_size, 0), name)
                known = _Open(_identity(status), item, file)
            else:
                mapping = tensor_files.mapped(file.descriptor)
                known = _Open(_identity(status), self._decoded(mapping, name), mapping)
            self._keep(path, known)
        return known.item

    def _decoded(self, data: bytes | mmap.mmap, name: str) -> Item:
        try:
            contents = tensor_files.decoded(data)
            _check_version(contents, name)
            return self._read(contents)
        except ValueError, KeyError:
            raise damaged(self._kind, name) from None

    def _keep(self, path: str, known: _Open[Item]) -> None:
        self._open[path] = known
        self._holders.add(weakref.ref(known.holder, self._holders.discard))
        if len(self._open) > self._most_open:
            self._open.pop(next(iter(self._open.copy())), None)
        if self._sweeping.acquire(blocking=False):
            threading.Thread(target=self._sweep, name="ndops-store", daemon=True).start()

    def _sweep(self) -> None:
        """An open file holds its disk space, though another process has replaced or deleted it."""
        dropped: set[weakref.ref[object]] = set()
        while self._holders:
            time.sleep(_SECONDS_BETWEEN_SWEEPS)
            for path, identity in [(p, known.identity) for p, known in self._open.copy().items()]:
                with contextlib.suppress(OSError):
                    if _identity(os.stat(path)) == identity:
                        continue
                self._open.pop(path, None)
            # Tracing leaves cycles that hold constants, and an idle worker never collects.
            if any(holder() is not None for holder in dropped):
                gc.collect()
            self._holders -= dropped
            dropped = self._holders.copy()
            dropped -= {weakref.ref(known.holder) for known in self._open.copy().values()}
        self._sweeping.release()

    def _unknown(self, name: str) -> UnknownNameError:
        some = (contents.metadata["name"] for contents in self.listing())
        return UnknownNameError.among(self._kind, name, itertools.islice(some, _MOST_OFFERED))


def _identity(status: os.stat_result) -> tuple[int, ...]:
    """We never change a file, but a backup may be copied over one."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def check_name(name: object) -> None:
    is_text = isinstance(name, str) and 0 < len(name) <= MAX_NAME_LENGTH
    if not (is_text and str(name).isprintable() and not str(name).endswith("/")):
        raise InvalidCallError(
            f"The name {brief(name) if isinstance(name, str) else 'given'} must be 1 to "
            f"{MAX_NAME_LENGTH} printable characters, and not end in a slash."
        )
    # Decoding a path puts this in place of any bad byte, so that different names would be one.
    if "\N{REPLACEMENT CHARACTER}" in str(name):
        raise InvalidCallError(f"The name {brief(name)} is not valid UTF-8.")


def damaged(kind: str, name: str) -> StatusError:
    return StatusError(409, f"The file of the {kind} {brief(name)} is damaged; store it again.")


def _check_version(contents: Contents, name: str) -> None:
    version = int(contents.metadata["format_version"])
    if version > FORMAT_VERSION:
        raise StatusError(
            409,
            f"{brief(name)} was stored in format {version} by a newer ndops, but this one reads up "
            f"to format {FORMAT_VERSION}.",
        )
