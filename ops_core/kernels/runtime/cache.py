"""Object code on disk, named by everything it was made from and checked before it is used."""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

import platformdirs

from ops_core.kernels.target import CPU

_PACKAGES = Path(__file__).parents[3]
# Holds the kernels that an image or a package was built with. It is only ever read.
BUNDLED = _PACKAGES / "ops_core" / "kernels" / "compiled"
# These only call kernels, so nothing of theirs ends up in one.
_CALLERS = {f"ops_core.kernels.{name}" for name in ("kernel", "memory", "pool")}
_IMPORT = re.compile(r"^from (ops_core[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def directory() -> Path:
    return Path(os.environ.get("NDOPS_CACHE_DIR") or platformdirs.user_cache_path("ndops"))


def key_of(module: str, description: str) -> str:
    """Changes with the kernel's module, all that it imports, the compiler and the target."""
    parts = (_toolchain(), _sources_digest(module), description)
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:40]


def read(key: str) -> bytes | None:
    """The object code stored under `key`, unless it is missing or damaged."""
    for folder in (directory(), BUNDLED):
        with contextlib.suppress(OSError):
            content = (folder / key).read_bytes()
            checksum, image = content[:32], content[32:]
            if checksum == _checksum(key, image):
                return image
    return None


def write(key: str, image: bytes) -> None:
    # A read-only or full disk costs only a compile at the next start.
    with contextlib.suppress(OSError):
        write_to(directory(), key, image)


def write_to(folder: Path, key: str, image: bytes) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as staging:
        staged = Path(staging, key)
        staged.write_bytes(_checksum(key, image) + image)
        staged.replace(folder / key)


def _checksum(key: str, image: bytes) -> bytes:
    return hashlib.sha256(key.encode() + image).digest()


@functools.cache
def _toolchain() -> str:
    return repr(
        (
            _sources_digest("ops_core.kernels.compiler.build"),
            importlib.metadata.version("numba"),
            importlib.metadata.version("llvmlite"),
            os.environ.get("NUMBA_BOUNDSCHECK"),
            sys.implementation.cache_tag,
            sys.abiflags,  # a free-threaded Python lays its objects out differently
            sys.platform,
            platform.machine(),
            CPU,
        )
    )


@functools.cache
def _sources_digest(module: str) -> str:
    sources: dict[str, str] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imports = _source(name)
            pending.extend(imports)
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


@functools.cache
def _source(module: str) -> tuple[str, list[str]]:
    """A digest of the module's text, and the modules of ours that it imports."""
    text = _path_of(module).read_text("utf-8")
    named = [
        candidate
        for package, names in _IMPORT.findall(text)
        for candidate in (package, *(f"{package}.{name}" for name in re.findall(r"\w+", names)))
    ]
    digest = hashlib.sha256(text.encode()).hexdigest()
    return digest, [name for name in named if name not in _CALLERS and _path_of(name).is_file()]


def _path_of(module: str) -> Path:
    return _PACKAGES.joinpath(*module.split(".")).with_suffix(".py")
