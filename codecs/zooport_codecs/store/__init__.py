"""The store: model versions in YAML over content-addressed Zarr arrays."""

from zooport_codecs.store.store import Store
from zooport_codecs.store.versions import Version

__all__ = ["Store", "Version"]
