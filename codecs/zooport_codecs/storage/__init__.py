"""Folders on local disks and fsspec filesystems, with atomic writes, retries and safe messages."""

from zooport_codecs.storage.folder import Folder
from zooport_codecs.storage.listing import Entry, Listing
from zooport_codecs.storage.location import Location

__all__ = ["Entry", "Folder", "Listing", "Location"]
