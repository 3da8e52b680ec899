"""How a command ends when something is wrong."""

import sys
from collections.abc import Generator
from contextlib import contextmanager
from typing import NoReturn

import click

from ndops.errors import DecodeError, OverloadedError, UnauthorizedError, UnreachableError
from ops_core.errors import InvalidCallError, NdopsError, UnknownNameError

USAGE_ERROR = 2

_CODES = {
    InvalidCallError: USAGE_ERROR,
    DecodeError: USAGE_ERROR,
    UnknownNameError: 3,
    UnreachableError: 4,
    OverloadedError: 4,
    UnauthorizedError: 5,
}


def fail(message: str, code: int = 1) -> NoReturn:
    click.echo(f"ndops: {message}", err=True)
    sys.exit(code)


@contextmanager
def reported() -> Generator[None]:
    """Ends with one line and an exit code in place of a traceback. Also a decorator."""
    try:
        yield
    except NdopsError as error:
        fail(error.detail, next((c for kind, c in _CODES.items() if isinstance(error, kind)), 1))
    except BrokenPipeError:
        raise  # Click ends quietly, as `| head` expects.
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        fail("There is not enough memory.")
