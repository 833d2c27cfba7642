"""Classifying the errors of filesystems: which are worth another try, and of what kind each is.

Each cloud library has its own exception classes and may not be installed, so they go by name.
"""

from __future__ import annotations

import errno
from http import HTTPStatus

from zooport_codecs.errors import ErrorKind

_FULL_ERRNOS = {errno.ENOSPC, errno.EDQUOT}
_PERMISSION_ERRNOS = {errno.EACCES, errno.EPERM, errno.EROFS}
_PERMISSION_NAMES = ("Credentials", "Authentication", "Permission")
_OTHER_PERMANENT_ERRNOS = {
    errno.EEXIST,
    errno.EFBIG,
    errno.EISDIR,
    errno.ELOOP,
    errno.ENAMETOOLONG,
    errno.ENOTDIR,
}
_OTHER_PERMANENT_NAMES = ("Validation", "NotFound")


def kind_of(error: Exception) -> ErrorKind:
    code, status = getattr(error, "errno", None), _status_of(error)
    if code in _FULL_ERRNOS or status == HTTPStatus.INSUFFICIENT_STORAGE:
        return ErrorKind.DISK_FULL
    if (
        code in _PERMISSION_ERRNOS
        or status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        or _is_named(error, _PERMISSION_NAMES)
    ):
        return ErrorKind.PERMISSION
    return ErrorKind.STORAGE


def is_permanent(error: Exception) -> bool:
    """Return whether trying again is pointless."""
    if found_no_credentials(error):
        return False
    return (
        kind_of(error) is not ErrorKind.STORAGE
        or isinstance(error, TypeError | ValueError | NotImplementedError)
        or getattr(error, "errno", None) in _OTHER_PERMANENT_ERRNOS
        or _status_of(error) in (HTTPStatus.BAD_REQUEST, HTTPStatus.NOT_FOUND)
        or _is_named(error, _OTHER_PERMANENT_NAMES)
    )


def found_no_credentials(error: Exception) -> bool:
    """Return whether botocore has no keys. It says the same when their service answers 429."""
    return type(error).__name__ == "NoCredentialsError"


def _is_named(error: Exception, words: tuple[str, ...]) -> bool:
    return any(word in type(error).__name__ for word in words)


def _status_of(error: Exception) -> int | None:
    """Return the HTTP status, from wherever the library keeps it."""
    for holder in (error, getattr(error, "response", None)):
        for name in ("status_code", "status", "code"):
            status = getattr(holder, name, None)
            if isinstance(status, int):
                return status
    return None
