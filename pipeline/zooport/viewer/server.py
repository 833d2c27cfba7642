"""This module serves Netron's own files, two scripts of ours, the drawing, and its tensors.

Netron's server cannot do this: its page reports usage, and it wants the whole model as a file.
"""

from __future__ import annotations

import html
import json
import mimetypes
import re
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any

from zooport.viewer.drawing import Drawing, elements
from zooport_codecs.errors import ZooportError

_HOST = "127.0.0.1"
# Whatever a later Netron may try, the browser lets it reach no other host.
_POLICY = (
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_REPLACED = {"index.js": "start.js", "message.js": "reader.js"}  # Netron's file: ours
_NETRON_FILE = re.compile(r"[\w-]+\.(js|json|css|png|ico)")


class Server(ThreadingHTTPServer):
    request_queue_size = 64  # the page asks for many scripts at once

    def __init__(self, port: int, netron: Path, drawing: Drawing) -> None:
        super().__init__((_HOST, port), _Handler)
        self.url = f"http://{_HOST}:{self.server_port}/"
        self._netron, self._drawing = netron, drawing

    def content(self, name: str) -> bytes | None:
        """Return the file at the path `name`, or None if there is none."""
        tensors = self._drawing.tensors
        if name == "index.html":
            return self._page().encode()
        if name == "net.netron":
            return json.dumps(self._drawing.data).encode()
        if name in _REPLACED:
            return (files("zooport.viewer") / "assets" / _REPLACED[name]).read_bytes()
        if (match := re.fullmatch(r"tensors/([0-9]{1,9})", name)) and int(match[1]) < len(tensors):
            return json.dumps(elements(tensors[int(match[1])])).encode()
        if _NETRON_FILE.fullmatch(name):
            with suppress(OSError):
                return (self._netron / name).read_bytes()
        return None

    def _page(self) -> str:
        tags = (
            '<meta name="file" content="net.netron">'
            f'<meta name="name" content="{html.escape(self._drawing.title)}">'
        )
        page = (self._netron / "index.html").read_text("utf-8")
        return page.replace("</head>", f"{tags}</head>", 1)


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # the tab was closed
            super().handle()

    def do_GET(self) -> None:
        # A web page elsewhere could point a name of its own at this address, and read the model.
        if self.headers.get("Host", "").partition(":")[0] not in (_HOST, "localhost"):
            return self._answer(HTTPStatus.FORBIDDEN, b"Use the address that zooport printed.")
        name = self.path.partition("?")[0].lstrip("/") or "index.html"
        try:
            body = self.server.content(name)
        except ZooportError as error:
            message = str(error).encode(errors="backslashreplace")
            return self._answer(HTTPStatus.UNPROCESSABLE_ENTITY, message)
        if body is None:
            return self._answer(HTTPStatus.NOT_FOUND, b"There is no such file.")
        # Windows takes the type of scripts from its registry, where it is often wrong.
        kind = "text/javascript" if name.endswith(".js") else mimetypes.guess_type(name)[0]
        return self._answer(HTTPStatus.OK, body, kind or "application/json")

    def _answer(self, status: HTTPStatus, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")  # the port may serve another net tomorrow
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass
