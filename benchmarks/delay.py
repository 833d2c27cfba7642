"""An HTTP proxy on loopback that counts requests, and delays each as a distant server would.

The tests' proxy parses both ways and connects anew for each request, which would be measured too.
"""

from __future__ import annotations

import re
import socket
import socketserver
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PIECE_BYTES = 1 << 20
_LENGTH = re.compile(rb"^content-length:\s*(\d+)", re.IGNORECASE | re.MULTILINE)
_CHUNKED = re.compile(rb"^transfer-encoding:\s*chunked", re.IGNORECASE | re.MULTILINE)


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, port: int, seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream, self.seconds = ("127.0.0.1", port), seconds
        self.methods: list[str] = []  # of each request so far

    def take_counts(self) -> Counter[str]:
        methods, self.methods = self.methods, []
        return Counter(methods)


class _Connection(socketserver.StreamRequestHandler):
    """Passes bytes on unchanged, so that signatures stay valid."""

    server: Proxy
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with socket.create_connection(self.server.upstream) as upstream, suppress(OSError):
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=self._relay_answers, args=[upstream], daemon=True).start()
            try:
                while head := self._read_head():
                    self._relay_request(head, upstream)
            finally:
                upstream.shutdown(socket.SHUT_RDWR)

    def _read_head(self) -> bytes:
        head = b""
        while line := self.rfile.readline():
            head += line
            if line == b"\r\n":
                return head
        return b""

    def _relay_request(self, head: bytes, upstream: socket.socket) -> None:
        if _CHUNKED.search(head):
            raise ValueError("the proxy needs a Content-Length to tell requests apart")
        self.server.methods.append(head.partition(b" ")[0].decode())
        time.sleep(self.server.seconds)
        upstream.sendall(head)
        left = int(length[1]) if (length := _LENGTH.search(head)) else 0
        while left and (piece := self.rfile.read(min(left, _PIECE_BYTES))):
            upstream.sendall(piece)
            left -= len(piece)

    def _relay_answers(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while piece := upstream.recv(_PIECE_BYTES):
                self.connection.sendall(piece)
            self.connection.shutdown(socket.SHUT_RDWR)


@contextmanager
def delayed(port: int, seconds: float) -> Iterator[Proxy]:
    with Proxy(port, seconds) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()
