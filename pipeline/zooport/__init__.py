"""Convert, optimise and migrate a zoo of neural nets.

The names in `__all__` are the public API; `docs/python.md` describes them. They are imported on
first use, so that the command line starts quickly and reading a store never imports Dask.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from zooport_codecs import __version__
from zooport_codecs.errors import DamageError, NotFoundError, StorageError, UsageError, ZooportError

if TYPE_CHECKING:
    from zooport.api import check, convert, export, migrate
    from zooport.catalog import Model, ModelInfo, ModelStore, Weight, open_store
    from zooport.catalog.api import copy, diff, gc, rollback, tag
    from zooport.catalog.results import CopyResult, DiffResult, GcResult, RollbackResult, TagResult
    from zooport.results import ModelResult, RunResult
    from zooport_codecs.store.check import CheckResult

__all__ = [
    "CheckResult",
    "CopyResult",
    "DamageError",
    "DiffResult",
    "GcResult",
    "Model",
    "ModelInfo",
    "ModelResult",
    "ModelStore",
    "NotFoundError",
    "RollbackResult",
    "RunResult",
    "StorageError",
    "TagResult",
    "UsageError",
    "Weight",
    "ZooportError",
    "__version__",
    "check",
    "convert",
    "copy",
    "diff",
    "export",
    "gc",
    "migrate",
    "open_store",
    "rollback",
    "tag",
]

_NAMES = {
    "zooport.api": "check convert export migrate",
    "zooport.catalog": "Model ModelInfo ModelStore Weight open_store",
    "zooport.catalog.api": "copy diff gc rollback tag",
    "zooport.catalog.results": "CopyResult DiffResult GcResult RollbackResult TagResult",
    "zooport.results": "ModelResult RunResult",
    "zooport_codecs.store.check": "CheckResult",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'zooport' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
