"""Writing a file so that a failure leaves the old one as it was."""

import errno
import os
import shutil
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: Path) -> Generator[BinaryIO]:
    """Any `OSError` from within names `path`."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device is written, never replaced.
            with path.open("wb") as file:
                yield file
        else:
            yield from _through_a_draft(Path(os.path.realpath(path)))
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None


def _through_a_draft(target: Path) -> Iterator[BinaryIO]:
    if target.exists() and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    with tempfile.TemporaryDirectory(prefix=".ndops-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        with draft.open("wb") as file:
            yield file
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
