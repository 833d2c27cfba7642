"""Folders in Google Cloud Storage."""

from __future__ import annotations

import inspect
from typing import Any

import gcsfs.retry

from zooport_codecs.storage.remote import BucketFolder
from zooport_codecs.storage.web import session_options


class GcsFileSystem(gcsfs.GCSFileSystem):  # type: ignore[misc]
    """gcsfs would wait half a minute within each of our tries, and has no option for it."""

    # These names are private. Should they go, the stock class only takes longer to give up.
    if hasattr(gcsfs.GCSFileSystem, "_request") and hasattr(gcsfs.retry, "retry_request"):
        _request = gcsfs.retry.retry_request(retries=2)(
            inspect.unwrap(gcsfs.GCSFileSystem._request)
        )


class GcsFolder(BucketFolder):
    def _connect(self, url: str, options: dict[str, Any]) -> tuple[Any, str]:
        options["session_kwargs"] = session_options(options.get("session_kwargs"))
        return GcsFileSystem(**options), GcsFileSystem._strip_protocol(url)
