"""Durable, atomic changes to the data directory, within a quota.

A file is written whole in a staging folder, synced, and renamed into place; it is never changed
afterwards. So a reader has the old value or the new one, whatever happens to the writer.
"""

import contextlib
import errno
import fcntl
import os
import secrets
import weakref
from collections.abc import Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any

from ndops.errors import StatusError
from ndops.formats import SMALL_BYTES
from ops_core import control

Parts = Sequence[bytes | memoryview]
SHELVES = ("graphs", "tensors")

_WRITE_BYTES = 16 * 2**20
_FILES_AT_ONCE = 32
_SYNC_THREADS = 16
_LOCAL_FILE_SYSTEMS = {"btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs"}


class OpenFile:
    """Open until nothing refers to it. Python's own files take four more system calls."""

    def __init__(self, path: Path | str, flags: int = os.O_RDONLY) -> None:
        self.descriptor = os.open(path, flags, 0o666)
        weakref.finalize(self, os.close, self.descriptor)

    def sync(self) -> None:
        os.fsync(self.descriptor)


class Directory:
    def __init__(self, root: Path, quota: int) -> None:
        self.root, self._quota = root, quota
        self.is_local = _file_system(root) in _LOCAL_FILE_SYSTEMS
        self._ledger, self._staging_folder = f"{root}/ledger", f"{root}/staging"
        self._is_prepared = False
        # The file system can commit syncs together only if they wait together.
        self._syncers = ThreadPoolExecutor(_SYNC_THREADS, "ndops-sync")

    def write(self, files: Mapping[str, Parts]) -> dict[str, OpenFile]:
        """When this returns, the files survive a crash. If it refuses, none has changed.

        Gives the first few of them, still open.
        """
        sizes = {path: sum(map(len, parts)) for path, parts in files.items()}
        with _as_refusal(), contextlib.ExitStack() as cleanup:
            with self._locked() as ledger:
                if self._usage(ledger) + sum(sizes.values()) > self._quota:
                    self._usage_after(ledger, sizes)
                staging = cleanup.enter_context(self._staging())
            staged = {f"{staging}.{number}": parts for number, parts in enumerate(files.values())}
            waiting = iter(staged.items())
            written = self._write_synced(islice(waiting, _FILES_AT_ONCE))
            while self._write_synced(islice(waiting, _FILES_AT_ONCE)):
                pass
            with self._locked() as ledger:
                usage = self._usage_after(ledger, sizes)
                control.current.get().check()
                with _changing(ledger, usage):
                    for source, target in zip(staged, files, strict=True):
                        os.replace(source, target)
            for folder in set(map(os.path.dirname, files)):
                _sync(folder)
        return dict(zip(files, written, strict=False))

    def delete(self, path: str) -> bool:
        """Whether it was there."""
        if not os.path.exists(path):
            return False
        with _as_refusal():
            with self._locked() as ledger:
                if not os.path.exists(path):
                    return False
                with _changing(ledger, self._usage(ledger) - _size(path)):
                    os.unlink(path)
            _sync(os.path.dirname(path))
        return True

    def let_go(self, holders: dict[str, Any]) -> None:
        """Closing a replaced file frees its blocks, which no reply need wait for."""
        with contextlib.suppress(RuntimeError):  # no thread could be started
            self._syncers.submit(holders.clear)

    @contextlib.contextmanager
    def _locked(self) -> Generator[int]:
        """The ledger is the lock between writers, and holds the bytes in use."""
        if not (self._is_prepared and os.path.exists(self._staging_folder)):
            self._prepare()
        with _lock(self._ledger) as ledger:
            if not self._is_prepared:
                os.ftruncate(ledger, 0)  # it is never synced, so a power cut may have left it stale
                self._is_prepared = True
            yield ledger

    def _prepare(self) -> None:
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        for folder in (*SHELVES, "staging"):
            (self.root / folder).mkdir(exist_ok=True)
        _sync(self.root)
        _sync(self.root.parent)

    @contextlib.contextmanager
    def _staging(self) -> Generator[str]:
        """Gives a locked file, whose path starts those of this writer's others.

        Entered under the ledger's lock, so a file whose own lock is free was left by a dead writer.
        """
        for name in os.listdir(self._staging_folder):
            if "." not in name:
                with (
                    contextlib.suppress(OSError),
                    _lock(f"{self._staging_folder}/{name}", fcntl.LOCK_NB),
                ):
                    self._clear_staging(name)
        name = secrets.token_hex(8)
        with _lock(f"{self._staging_folder}/{name}"):
            try:
                yield f"{self._staging_folder}/{name}"
            finally:
                with contextlib.suppress(OSError):
                    self._clear_staging(name)

    def _clear_staging(self, writer: str) -> None:
        """The lock goes last, so that a kill here leaves nothing that is never found."""
        for name in sorted(os.listdir(self._staging_folder), reverse=True):
            if name.startswith(writer):
                os.unlink(f"{self._staging_folder}/{name}")

    def _write_synced(self, files: Iterable[tuple[str, Parts]]) -> list[OpenFile]:
        written = [_written(path, parts) for path, parts in files]
        others = [self._syncers.submit(file.sync) for file in written[1:]]
        if written:
            written[0].sync()
        for other in others:
            other.result()
        return written

    def _usage(self, ledger: int) -> int:
        noted = os.pread(ledger, 32, 0)
        return int(noted) if noted.isdigit() else self._measured_usage()

    def _measured_usage(self) -> int:
        return sum(_size(path) for shelf in SHELVES for path in (self.root / shelf).iterdir())

    def _usage_after(self, ledger: int, sizes: Mapping[str, int]) -> int:
        growth = sum(size - _size(path) for path, size in sizes.items())
        usage = self._usage(ledger)
        if growth > 0 and usage + growth > self._quota:
            usage = self._measured_usage()  # files may have been removed by hand
            if usage + growth > self._quota:
                raise StatusError(
                    507,
                    f"The store holds {usage} bytes, and {growth} more would pass its limit of "
                    f"{self._quota} (NDOPS_MAX_STORE_BYTES); delete something first.",
                )
        return usage + growth


def _file_system(folder: Path) -> str | None:
    """Its type, on Linux."""
    try:
        lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    except OSError:
        return None
    types = {Path(words[1].replace(r"\040", " ")): words[2] for words in map(str.split, lines)}
    folder = Path(os.path.realpath(folder))
    return next((types[place] for place in (folder, *folder.parents) if place in types), None)


@contextlib.contextmanager
def _lock(path: str, flags: int = 0) -> Generator[int]:
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | flags)
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _changing(ledger: int, usage_after: int) -> Generator[None]:
    """A ledger without a number makes the next writer measure, so a kill cannot mislead it."""
    with contextlib.suppress(OSError):  # on a full disk it is empty already, and deleting must work
        os.pwrite(ledger, b"?", 0)
    yield
    with contextlib.suppress(OSError):
        os.pwrite(ledger, b"%020d" % usage_after, 0)


@contextlib.contextmanager
def _as_refusal() -> Generator[None]:
    try:
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = "is full" if is_full else f"cannot be written ({error.strerror})"
        raise StatusError(507, f"The data directory (NDOPS_DATA_DIR) {cause}.") from None


def _written(path: str, parts: Parts) -> OpenFile:
    file = OpenFile(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
    for part in parts if sum(map(len, parts)) > SMALL_BYTES else [b"".join(parts)]:
        rest = memoryview(part)
        while rest:
            control.current.get().check()
            rest = rest[os.write(file.descriptor, rest[:_WRITE_BYTES]) :]
    return file


def _sync(path: Path | str) -> None:
    OpenFile(path).sync()


def _size(path: Path | str) -> int:
    try:
        return os.stat(path).st_size
    except FileNotFoundError:
        return 0
