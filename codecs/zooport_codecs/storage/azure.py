"""Folders in Azure Blob Storage."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from adlfs import AzureBlobFileSystem

from zooport_codecs.storage.remote import BucketFolder


class AzureFileSystem(AzureBlobFileSystem):  # type: ignore[misc]
    """adlfs, with the changes that it needs to keep any name and to give up in good time."""

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        """adlfs parses every path as a URL, so that `a#1` and `a#2` would be one blob."""
        protocol, is_url, rest = path.partition("://")
        if not is_url:
            return path.lstrip("/")
        authority, slash, key = rest.partition("/")
        container: str = super()._strip_protocol(f"{protocol}://{authority}/").rstrip("/")
        return f"{container}{slash}{key}".lstrip("/")

    def do_connect(self) -> None:
        super().do_connect()
        # Azure's client would wait a minute within each of our tries. adlfs has no option for it.
        # The name is private. Should it go, the client only takes longer to give up.
        with suppress(AttributeError):
            policy: Any = self.service_client._config.retry_policy
            policy.initial_backoff, policy.increment_base, policy.random_jitter_range = 0, 0.5, 0


class AzureFolder(BucketFolder):
    def _connect(self, url: str, options: dict[str, Any]) -> tuple[Any, str]:
        # fsspec documents these two methods as the hooks of a filesystem.
        filesystem = AzureFileSystem(**AzureFileSystem._get_kwargs_from_urls(url) | options)
        return filesystem, filesystem._strip_protocol(url)
