"""Folders on local disks and fsspec filesystems, with atomic writes, retries and safe messages."""

from zooport_codecs.storage.folder import Entry, Folder
from zooport_codecs.storage.place import Place

__all__ = ["Entry", "Folder", "Place"]
