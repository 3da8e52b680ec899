"""What can go wrong on the wire, on either side of it."""

from collections.abc import Sequence

from ops_core.errors import InvalidCallError, LimitError, Location, NdopsError, UnknownNameError


class DecodeError(NdopsError, ValueError):
    """The bytes are not a document in the format they claim."""


class StatusError(NdopsError):
    """A refusal with its HTTP status. `detail` is the server's sentence."""

    def __init__(
        self, status: int, detail: str, errors: Sequence[tuple[Location, str]] = ()
    ) -> None:
        super().__init__(detail, errors=errors)
        self.status = status

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.status, self.detail, self.errors)


class UnauthorizedError(StatusError):
    """The token is missing or wrong."""


class OverloadedError(StatusError):
    """The server is full or shutting down."""


class DeadlineError(StatusError):
    """The work took longer than the timeout."""


class StoreFullError(StatusError):
    """The server has no room for the tensor or graph."""


class UnreachableError(NdopsError, ConnectionError):
    """No whole reply came from the server."""


# These are also what the same call raises in process, so one `except` serves both.
class RemoteInvalidCallError(StatusError, InvalidCallError):
    pass


class RemoteUnknownNameError(StatusError, UnknownNameError):
    pass


class RemoteLimitError(StatusError, LimitError):
    pass


BY_STATUS: dict[int, type[StatusError]] = {
    401: UnauthorizedError,
    404: RemoteUnknownNameError,
    413: RemoteLimitError,
    422: RemoteInvalidCallError,
    503: OverloadedError,
    504: DeadlineError,
    507: StoreFullError,
}
