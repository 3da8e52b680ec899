"""One request: what is sent, when it may be sent again, and what its reply means."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from ndops.errors import BY_STATUS, StatusError, UnreachableError
from ndops.formats import BY_MEDIA_TYPE, MSGPACK, Buffer, media_type
from ndops.transport.reply import Reply
from ops_core.errors import InvalidCallError

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 30


@dataclass(slots=True)
class Request[T]:
    method: str
    path: str
    # From the decoded reply, and the body that its tensors lie in, to the caller's result.
    read: Callable[[Any, Buffer], T]
    document: Any = None
    stores: bool = False
    file: tuple[str, Buffer] | None = None  # A media type and bytes, in place of a document.

    def content(self) -> tuple[str, list[Buffer]]:
        if self.file:
            return self.file[0], [self.file[1]]
        try:
            parts = [] if self.document is None else MSGPACK.encode(self.document)
        except OverflowError:
            raise InvalidCallError("An integer is past 64 bits, or a tensor past 4 GiB.") from None
        return MSGPACK.media_type, parts

    def pause_before_repeat(self, reply: Reply, attempt: int, retries: int) -> float | None:
        """Seconds to wait before sending this again, or None if `reply` is the answer."""
        if reply.status != 503 or self.stores or attempt >= retries:
            return None
        asked = reply.headers.get(b"retry-after", b"")
        pause = max(_FIRST_PAUSE * 2.0**attempt, int(asked) if asked.isdigit() else 0)
        return min(pause * random.uniform(1, 1.5), _LONGEST_PAUSE)

    def check_repeatable(self, error: OSError, url: str, was_idle: bool) -> None:
        """A connection that had been idle may have just been closed; any other failure stands."""
        if self.stores:
            raise unreachable(error, url, "; the change may or may not have been stored") from None
        if not was_idle or isinstance(error, TimeoutError):
            raise unreachable(error, url) from None

    def result(self, reply: Reply) -> T:
        sent_as = media_type(reply.headers.get(b"content-type"))
        if reply.status == 204:
            return self.read(None, b"")
        if reply.status == 200 and sent_as in BY_MEDIA_TYPE:
            return self.read(BY_MEDIA_TYPE[sent_as].decode(reply.body), reply.body)
        if reply.status == 200 and self.path == "/metrics":
            return self.read(None, reply.body)
        kind = BY_STATUS.get(reply.status, StatusError)
        if sent_as != "application/problem+json":
            raise kind(reply.status, f"The reply was HTTP {reply.status}, and not from ndops.")
        problem = msgspec.json.decode(reply.body)
        errors = [(tuple(error["loc"]), error["msg"]) for error in problem.get("errors", ())]
        raise kind(reply.status, problem.get("detail", f"HTTP {reply.status}"), errors)


def unreachable(error: OSError, url: str, note: str = "") -> UnreachableError:
    cause = error.strerror or str(error) or "timed out"
    return UnreachableError(f"There is no answer from {url} ({cause}){note}.")
