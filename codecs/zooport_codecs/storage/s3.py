"""Folders on S3 and the services that speak its protocol."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

from zooport_codecs.storage.failures import found_no_credentials
from zooport_codecs.storage.remote import BucketFolder

POOL_CONNECTIONS = 64  # botocore's default is 10, and a source and a store may share one pool
PART_BYTES = 16 << 20
PARTS_AT_ONCE = 4
_MAX_PARTS = 10_000  # S3's limit for one upload


class S3Folder(BucketFolder):
    def _connect(self, url: str, options: dict[str, Any]) -> tuple[Any, str]:
        self._parts_at_once = options.get("max_concurrency", PARTS_AT_ONCE)
        # Or s3fs sends a HEAD before each GET, to plan parallel ranges that we plan ourselves.
        options.setdefault("max_concurrency", 1)
        config: dict[str, Any] = {"max_pool_connections": POOL_CONNECTIONS}
        if not {"AWS_MAX_ATTEMPTS", "AWS_RETRY_MODE"} & os.environ.keys():
            # These tries multiply ours, but spare a multipart upload from starting again.
            config["retries"] = {"mode": "standard", "total_max_attempts": 2}
        options["config_kwargs"] = config | (options.get("config_kwargs") or {})
        return super()._connect(url, options)

    def _prepare_retry(self, error: Exception) -> None:
        if found_no_credentials(error):  # a client looks for keys only once, when it is made
            self._fs.clear_instance_cache()
            self._open()

    def _put_file(self, path: Path, target: str) -> None:
        part_bytes = max(PART_BYTES, math.ceil(path.stat().st_size / _MAX_PARTS))
        self._fs.put_file(
            str(path), target, chunksize=part_bytes, max_concurrency=self._parts_at_once
        )
