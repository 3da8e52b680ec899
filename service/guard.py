"""Who may call: the Host and Origin checks, and the bearer token."""

import hmac
from functools import lru_cache
from urllib.parse import urlsplit

from ndops.errors import StatusError
from ops_core.errors import brief
from service.settings import Settings, is_loopback


class Guard:
    def __init__(self, settings: Settings) -> None:
        if settings.lacks_token:
            raise ValueError(f"Serving on {settings.host} needs NDOPS_TOKEN or NDOPS_NO_AUTH.")
        self._token = settings.token.get_secret_value().strip().encode() if settings.token else None
        self._hosts = set(settings.allowed_hosts)
        self._checks_host = (settings.on_loopback or bool(self._hosts)) and "*" not in self._hosts
        self._on_loopback = settings.on_loopback
        self._origins = settings.cors_origins
        self._allows_host = lru_cache(maxsize=16)(self._is_our_host)

    def check(self, headers: dict[bytes, bytes], public: bool) -> None:
        """Web pages can reach a local server by DNS rebinding, or with a plain form."""
        host = headers.get(b"host", b"localhost")
        # A cluster's probes name the pod's own address.
        is_probe = public and not self._on_loopback
        if self._checks_host and not (self._allows_host(host) or is_probe):
            raise StatusError(
                403,
                f"The Host header {brief(host.decode('latin-1'))} is not this server's; use "
                "localhost, or add the name to NDOPS_ALLOWED_HOSTS.",
            )
        if self._token is not None:
            if not public:
                _check_token(headers.get(b"authorization", b""), self._token)
        elif b"origin" in headers:
            self._check_origin(headers[b"origin"].decode("latin-1"), host.decode("latin-1"))

    def _check_origin(self, origin: str, host: str) -> None:
        is_our_page = origin.partition("://")[2] == host
        if not (is_our_page or origin in self._origins or "*" in self._origins):
            detail = f"Pages from {brief(origin)} may not call this server (NDOPS_CORS_ORIGINS)."
            raise StatusError(403, detail)

    def _is_our_host(self, header: bytes) -> bool:
        try:
            host = urlsplit("//" + header.decode("ascii")).hostname or ""
        except ValueError:
            return False
        return host in self._hosts or is_loopback(host)


def _check_token(authorization: bytes, expected: bytes) -> None:
    scheme, _, token = authorization.partition(b" ")
    if scheme.lower() != b"bearer":
        raise StatusError(401, "This server needs the header 'Authorization: Bearer TOKEN'.")
    if not hmac.compare_digest(token.strip(), expected):
        raise StatusError(401, "The bearer token is not this server's (NDOPS_TOKEN).")
