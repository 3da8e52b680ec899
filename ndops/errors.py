"""What can go wrong on the wire, on either side of it."""

from collections.abc import Sequence

from ops_core.errors import Location, NdopsError


class DecodeError(NdopsError, ValueError):
    """The bytes are not a document in the format they claim."""


class StatusError(NdopsError):
    """A refusal with its HTTP status. `detail` is the server's sentence."""

    def __init__(
        self, status: int, detail: str, errors: Sequence[tuple[Location, str]] = ()
    ) -> None:
        super().__init__(detail, errors=errors)
        self.status = status
