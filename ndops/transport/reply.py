"""One reply, read from whatever fills the buffers that it offers."""

import httptools
import numpy as np

from ndops.formats import Buffer

SCRATCH_BYTES = 65536
_ALIGNMENT = 64
# What stands before a large tensor's bytes: the field's name, a tag and four bytes of length.
_DATA_FIELD = b"\xa4data\xc6"
_LENGTH_BYTES = 4


class Reply:
    def __init__(self, scratch: memoryview) -> None:
        self.status = 0
        self.headers: dict[bytes, bytes] = {}
        self.body: Buffer = b""
        self.complete = self.keep_alive = False
        self._scratch = scratch
        self._chunks: list[bytes] = []
        self._unfilled: memoryview | None = None
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)

    def buffer(self) -> memoryview:
        """Where the next bytes go."""
        return self._scratch if self._unfilled is None else self._unfilled

    def received(self, count: int) -> None:
        """Take note of `count` more bytes in the buffer; 0 means that the connection has ended."""
        if not count:
            self._ended()
        elif self._unfilled is not None:
            self._unfilled = self._unfilled[count:]
            self.complete = not self._unfilled
        else:
            self._parse(count)

    def _parse(self, count: int) -> None:
        assert self._parser
        try:
            self._parser.feed_data(self._scratch[:count])
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            raise ConnectionError(f"the reply is not HTTP: {error}") from None
        if not self.complete and self._chunks and b"content-length" in self.headers:
            self._read_rest_in_place()
        if self.complete or self._unfilled is not None:
            self._parser = None  # It refers to this reply, and would delay freeing the body.

    def _read_rest_in_place(self) -> None:
        """The body's buffer is placed so that the first large tensor in it is aligned."""
        beginning, length = b"".join(self._chunks), int(self.headers[b"content-length"])
        data_start = beginning.find(_DATA_FIELD) + len(_DATA_FIELD) + _LENGTH_BYTES
        memory = np.empty(length + _ALIGNMENT, np.uint8)
        padding = -(memory.ctypes.data + data_start) % _ALIGNMENT
        self.body = body = memory[padding : padding + length].data
        body[: len(beginning)] = beginning
        self._unfilled = body[len(beginning) :]

    def _ended(self) -> None:
        if not self.status or self.headers.keys() & {b"content-length", b"transfer-encoding"}:
            raise ConnectionError("the connection closed before the reply was complete")
        self.on_message_complete()
        self._parser = None

    def on_message_begin(self) -> None:
        if self.complete:
            raise ConnectionError("a second reply to one request")
        self.headers.clear()

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        assert self._parser
        status = self._parser.get_status_code()
        self.status = status if status >= 200 else 0
        self.keep_alive = self._parser.should_keep_alive()

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        self.body = b"".join(self._chunks)
        self.complete = bool(self.status)
