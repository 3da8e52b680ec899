"""The client of an ndops server, and the wire format that both speak."""

from typing import TYPE_CHECKING

from ndops.errors import StatusError

if TYPE_CHECKING:
    from ndops.client import Client

__all__ = ["Client", "StatusError"]


def __getattr__(name: str) -> object:
    # The server imports the wire format from here, and should not pay for loading httpx.
    if name in __all__:
        from ndops import client

        return getattr(client, name)
    raise AttributeError(f"module 'ndops' has no attribute {name!r}")
