"""Where a server is, and what every request to it says."""

import ssl
from urllib.parse import quote, urlsplit

from ndops.formats import MSGPACK, SMALL_BYTES, Buffer
from ops_core.errors import brief

CONNECT_SECONDS = 10
# The server enforces a deadline; this is how much longer its refusal may take to arrive.
_GRACE_SECONDS = 5
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Endpoint:
    def __init__(
        self, url: str, token: str | None, timeout: float | None, tls: ssl.SSLContext | None
    ) -> None:
        url = url.strip()
        parts = urlsplit(url if "://" in url else f"http://{url}")
        if "@" in parts.netloc:
            raise ValueError("The URL holds a user name, but ndops takes only a token.")
        if parts.scheme not in _DEFAULT_PORTS or not parts.hostname or parts.query:
            raise ValueError(f"The URL {brief(url)} must be like http://localhost:8000.")
        if tls and parts.scheme != "https":
            raise ValueError(f"TLS settings were given, but the URL {brief(url)} is not https.")
        self.url = parts.geturl()
        self.host, self.port = parts.hostname, parts.port or _DEFAULT_PORTS[parts.scheme]
        self.tls = (tls or ssl.create_default_context()) if parts.scheme == "https" else None
        self.patience = None if timeout is None else timeout + _GRACE_SECONDS
        self._prefix = quote(parts.path.rstrip("/"), safe="/%")

        headers = {"host": parts.netloc.encode("idna").decode(), "accept": MSGPACK.media_type}
        if token:
            headers["authorization"] = f"Bearer {token.strip()}"
        if timeout is not None:
            headers["x-request-timeout"] = str(timeout)
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):
                raise ValueError(f"The {name} header may hold only printable ASCII characters.")
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())

    def message(self, method: str, path: str, media_type: str, body: list[Buffer]) -> list[Buffer]:
        """A request as the pieces to send. Small parts are joined, to save system calls."""
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\n{self._headers}"
        if body:
            head += f"content-type: {media_type}\r\ncontent-length: {sum(map(len, body))}\r\n"
        pieces: list[Buffer] = []
        small: list[Buffer] = [head.encode(), b"\r\n"]
        for part in body:
            if len(part) > SMALL_BYTES:
                pieces += [b"".join(small), part]
                small = []
            else:
                small.append(part)
        return [piece for piece in (*pieces, b"".join(small)) if piece]
