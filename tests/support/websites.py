"""A web server with a choice of bad habits, and a mock of the Hugging Face Hub, on loopback."""

import hashlib
import json
import re
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from tests.support.servers import HOST


def _sha(data):
    return hashlib.sha1(data).hexdigest()


class Website(ThreadingHTTPServer):
    """Serves `files`. It also answers as a proxy, for any host."""

    request_queue_size = 128

    def __init__(self, files=(), ranges=True, lengths=True, tags=True):
        super().__init__((HOST, 0), _Handler)
        self.url = f"http://{HOST}:{self.server_port}"
        self.files = dict(files)
        self.ranges, self.lengths, self.tags = ranges, lengths, tags
        self.requests = []  # pairs of a path and its Range header, or None
        self.bytes_sent = Counter()  # by path
        self.fault = lambda path: None  # may return a status, or "cut" to send half of the body

    def find(self, path, query):
        """Return a file's content, or the code of an error."""
        return self.files.get(unquote(path).lstrip("/"), "EntryNotFound")

    def handle_error(self, request, address):
        """Clients may hang up."""


class Hub(Website):
    """Holds the one repository `owner/repo`."""

    def __init__(self):
        super().__init__()
        self.options = {"endpoint": self.url, "token": False}
        self.commits, self.branches = {}, {}

    def push(self, files, branch="main"):
        """Add a commit that changes `files`, and return its hash."""
        commit = _sha(str(len(self.commits)).encode())
        self.commits[commit] = self.commits.get(self.branches.get(branch), {}) | files
        self.branches[branch] = commit
        return commit

    def find(self, path, query):
        match = re.fullmatch(r"(?:/api/models)?/owner/repo(?:/(\w+)/([^/]+)(?:/(.*))?)?", path)
        if match is None:
            return "RepoNotFound"
        action, revision, name = match[1], unquote(match[2] or "main"), unquote(match[3] or "")
        commit = self.branches.get(revision, revision)
        if commit not in self.commits:
            return "RevisionNotFound"
        files = self.commits[commit]
        if action == "resolve":
            return files.get(name, "EntryNotFound")
        if action == "tree":
            items = _tree(files, name, query.get("recursive", [""])[0].lower() == "true")
            return json.dumps(items).encode() if items else "EntryNotFound"
        return json.dumps({"id": "owner/repo", "sha": commit}).encode()


def _tree(files, folder, recursive):
    items = {}
    below = f"{folder}/" if folder else ""
    for name, data in files.items():
        if not name.startswith(below):
            continue
        parts = name.removeprefix(below).split("/")
        for depth in range(1, len(parts) + 1 if recursive else 2):
            path = below + "/".join(parts[:depth])
            kind = "file" if path == name else "directory"
            items[path] = {"type": kind, "path": path, "size": len(data), "oid": _sha(data)}
    return list(items.values())


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        site.requests.append((self.path, self.headers["Range"]))
        fault = site.fault(url.path)
        data = site.find(url.path, parse_qs(url.query))
        if isinstance(fault, int):
            return self.answer(fault, {}, b"")
        if isinstance(data, str):
            return self.answer(404, {"X-Error-Code": data}, b"")
        status, headers = 200, {"Content-Type": "application/octet-stream"}
        if site.tags:
            headers["ETag"] = f'"{_sha(data)}"'
        if site.ranges and self.headers["Range"]:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            start, stop = int(first), min(int(last or len(data)) + 1, len(data))
            if start >= len(data):
                return self.answer(416, {}, b"")
            headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(data)}"
            status, data = 206, data[start:stop]
        site.bytes_sent[url.path] += len(data)
        return self.answer(status, headers, data, cut=fault == "cut")

    def answer(self, status, headers, data, cut=False):
        self.send_response(status)
        if self.server.lengths:
            self.send_header("Content-Length", str(len(data)))
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if cut else data)

    def log_message(self, *args):
        pass
