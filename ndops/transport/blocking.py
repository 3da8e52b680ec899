"""A connection on a blocking socket."""

import socket
import ssl

from ndops.formats import Buffer
from ndops.transport.endpoint import CONNECT_SECONDS, Endpoint
from ndops.transport.reply import SCRATCH_BYTES, Reply


class BlockingConnection:
    def __init__(self, endpoint: Endpoint) -> None:
        self._socket = socket.create_connection((endpoint.host, endpoint.port), CONNECT_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if endpoint.tls:
            self._socket = endpoint.tls.wrap_socket(self._socket, server_hostname=endpoint.host)
        self._socket.settimeout(endpoint.patience)
        self._scratch = memoryview(bytearray(SCRATCH_BYTES))

    def exchange(self, message: list[Buffer]) -> Reply:
        reply, was_sent = Reply(self._scratch), True
        try:
            for piece in message:
                self._socket.sendall(piece)
        except ConnectionError, ssl.SSLEOFError:
            was_sent = False  # A server that refuses a body says why before it stops reading.
        while not reply.complete:
            reply.received(self._socket.recv_into(reply.buffer()))
        reply.keep_alive &= was_sent
        return reply

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()
