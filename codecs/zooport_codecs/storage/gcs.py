"""gcsfs, changed to give up in good time."""

from __future__ import annotations

import inspect

from gcsfs import GCSFileSystem
from gcsfs.retry import retry_request


class GcsFileSystem(GCSFileSystem):  # type: ignore[misc]
    # gcsfs would wait half a minute within each of our tries, and has no option for it.
    _request = retry_request(retries=2)(inspect.unwrap(GCSFileSystem._request))
