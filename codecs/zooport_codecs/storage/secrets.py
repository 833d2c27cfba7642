"""Keeping credentials out of everything that is shown or stored."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

_SECRET_NAME = re.compile(r"key|secret|token|passw|credential|connection_string|auth|cookie", re.I)
_CLOUD_VARIABLE = re.compile(r"AWS_|AZURE_|GOOGLE_|GCS|HF_|HUGGING|FSSPEC_")
# A user with no password is kept outside HTTP, where it is an account or a container, not a token.
_LOGIN = re.compile(r"(?<=http://)[^/\s]+@|(?<=https://)[^/\s]+@|(?<=://)[^/\s:@]*:[^/\s]*@")
_QUERY = re.compile(r"(://[^\s?]*)\?([^\s/=]+=[^\s'\"]*)")
_SHORTEST = 6  # blanking out shorter words would garble messages and hide nothing of worth


def is_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def redact(text: str) -> str:
    """Return `text` without the logins and query strings of the URLs in it."""
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))


def split_query(url: str) -> tuple[str, str]:
    """Split a web address from its `?query`, maybe a signature. Elsewhere, `?` is in a name."""
    if not url.startswith(("http://", "https://")):
        return url, ""
    address, mark, query = url.partition("?")
    return address, mark + query


def scrub(text: str, url: str, options: Mapping[str, Any]) -> str:
    """Return `text` without any credential from the URL, the options or the clouds' variables."""
    variables = {name: value for name, value in os.environ.items() if _CLOUD_VARIABLE.match(name)}
    secrets = {*_secrets(options), *_secrets(variables)}
    secrets.update(login[:-1].rpartition(":")[2] for login in _LOGIN.findall(url))
    for _, query in _QUERY.findall(url):
        secrets.update(pair.partition("=")[2] for pair in query.split("&"))
    text = redact(text)
    for secret in sorted(secrets | set(map(unquote, secrets)), key=len, reverse=True):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, "***")
    return text


def _secrets(options: Mapping[str, Any], all_secret: bool = False) -> Iterator[str]:
    for name, value in options.items():
        secret = all_secret or is_secret(str(name))
        if isinstance(value, Mapping):
            yield from _secrets(value, secret)
        elif secret and isinstance(value, str):
            yield value
            # A connection string or a header is quoted in parts as well as whole.
            yield from re.findall(r"(?:Key=|Signature=|sig=|Bearer )([^;&\s]+)", value)
