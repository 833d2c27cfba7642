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
    from zooport.api import convert, export, migrate
    from zooport.catalog import Model, ModelInfo, ModelStore, Weight, open_store
    from zooport.results import ModelResult, RunResult

__all__ = [
    "DamageError",
    "Model",
    "ModelInfo",
    "ModelResult",
    "ModelStore",
    "NotFoundError",
    "RunResult",
    "StorageError",
    "UsageError",
    "Weight",
    "ZooportError",
    "__version__",
    "convert",
    "export",
    "migrate",
    "open_store",
]

_HOMES = {
    **dict.fromkeys(("convert", "export", "migrate"), "api"),
    **dict.fromkeys(("Model", "ModelInfo", "ModelStore", "Weight", "open_store"), "catalog"),
    **dict.fromkeys(("ModelResult", "RunResult"), "results"),
}

if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'zooport' has no attribute {name!r}")
        return getattr(importlib.import_module(f"zooport.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
