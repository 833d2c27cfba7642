"""Choosing the class of folder for a URL. Each is imported on first use, with its library."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from zooport_codecs.errors import UsageError, import_extra
from zooport_codecs.storage.folder import Folder
from zooport_codecs.storage.secrets import redact


def open_remote(url: str, options: Mapping[str, Any], revision: str = "") -> Folder:
    match url.partition("://")[0]:
        case "s3" | "s3a":
            _require(url, "s3fs", "s3")
            from zooport_codecs.storage.s3 import S3Folder

            return S3Folder(url, options)
        case "gs" | "gcs":
            _require(url, "gcsfs", "gcs")
            from zooport_codecs.storage.gcs import GcsFolder

            return GcsFolder(url, options)
        case "az" | "abfs" | "abfss":
            _require(url, "adlfs", "azure")
            from zooport_codecs.storage.azure import AzureFolder

            return AzureFolder(url, options)
        case "hf":
            os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
            _require(url, "huggingface_hub", "hf")
            from zooport_codecs.storage.hub import HubFolder

            return HubFolder(url, options, revision)
        case "http" | "https":
            import_extra("aiohttp", "s3", "a web address")
            from zooport_codecs.storage.web import WebFolder

            return WebFolder(url, options)
        case _:
            from zooport_codecs.storage.remote import RemoteFolder

            return RemoteFolder(url, options)


def _require(url: str, library: str, extra: str) -> None:
    """Check that a service's library is installed, and that its URL holds no credentials."""
    if redact(url) != url:  # they would be taken for a part of the path
        raise UsageError(
            f"{redact(url)}: credentials go in the storage options or the environment, "
            "not in the URL"
        )
    import_extra(library, extra, f"{url.partition('://')[0]}://")
