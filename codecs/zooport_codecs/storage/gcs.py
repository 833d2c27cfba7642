"""Folders in Google Cloud Storage."""

from __future__ import annotations

import inspect
from http import HTTPStatus
from typing import Any

import aiohttp
import gcsfs.retry

from zooport_codecs.storage.remote import BucketFolder
from zooport_codecs.storage.web import session_options


class GcsFileSystem(gcsfs.GCSFileSystem):  # type: ignore[misc]
    """gcsfs with fewer retries. It would wait half a minute within each of our tries."""

    # It has no option for that. These names are private; should they go,
    # the stock class only takes longer to give up.
    if hasattr(gcsfs.GCSFileSystem, "_request") and hasattr(gcsfs.retry, "retry_request"):
        _request = gcsfs.retry.retry_request(retries=2)(
            inspect.unwrap(gcsfs.GCSFileSystem._request)
        )


class GcsFolder(BucketFolder):
    def _connect(self, url: str, options: dict[str, Any]) -> tuple[Any, str]:
        session = session_options(options.get("session_kwargs"))
        options["session_kwargs"] = {"raise_for_status": _raise_if_forbidden, **session}
        return GcsFileSystem(**options), GcsFileSystem._strip_protocol(url)


async def _raise_if_forbidden(response: aiohttp.ClientResponse) -> None:
    """Raise gcsfs's error for a 403 as a PermissionError. Its own is an OSError with no status."""
    if response.status == HTTPStatus.FORBIDDEN:
        try:
            gcsfs.retry.validate_response(response.status, await response.read(), response.url.path)
        except OSError as error:
            raise PermissionError(str(error)) from None
