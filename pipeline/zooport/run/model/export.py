"""Exporting one stored version to the files of its own format."""

from __future__ import annotations

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from zooport.run.task import Outcome, RunContext, Task
from zooport.stages.stage import Resources
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ErrorKind, StorageError, ZooportError
from zooport_codecs.formats import EncodeOptions, Files, Source, get_format
from zooport_codecs.formats.output import write_file
from zooport_codecs.formats.source import contained
from zooport_codecs.storage import Folder, Location
from zooport_codecs.store import Store, Version

STAGING = ".zooport-staging"
OVERWRITES_SOURCE = "this would overwrite its source; choose another DEST, or give --force"


@dataclass(frozen=True, kw_only=True)
class ExportTask(Task):
    """Its outcome's value is the fingerprint of each file written, by key."""

    stage = "export"

    dest: Location
    options: EncodeOptions
    staging: str  # a folder in a local DEST, from which files can be renamed into place
    exported: Mapping[str, str | None]  # the fingerprints of the files of its last export

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        assert self.parent is not None
        store, dest, stopwatch = Store(run.store), self.dest.open(), Stopwatch()
        with stopwatch("encode"):
            header, files = encode(store, self.parent, self.options)
        staging = dest.path_of(f"{self.staging}/{resources.scratch.name}") or resources.scratch
        staged = {key: staging / str(index) for index, key in enumerate(files)}
        threads = max(resources.threads, store.folder.concurrency // 2)
        with stopwatch("write"):
            try:
                staging.mkdir(parents=True, exist_ok=True)
                size = sum(write_file(staged[key], files[key], threads) for key in files)
            except OSError as error:
                raise StorageError(f"cannot write in {staging}: {error.strerror}") from None
            if not run.force:
                self._spare_originals(store, dest, staged, resources.scratch)
            _put_in_place(dest, staged)

        result = self.result("exported")
        result.describe(header)
        result.bytes_before, result.bytes_after = header.stored_bytes, size
        result.bytes_written, result.seconds = size, stopwatch.seconds
        entries = {key: dest.stat(key) for key in files}
        fingerprints = {key: entry and entry.fingerprint for key, entry in entries.items()}
        return Outcome(result, value=fingerprints)

    def _spare_originals(
        self, store: Store, dest: Folder, staged: Mapping[str, Path], scratch: Path
    ) -> None:
        """Raise if a file in the way is one that some version of the model was converted from.

        The store does not hold the original of a model that passes have changed. Links and moves
        give one file many paths, so this goes by content.
        """
        originals: Collection[str] | None = None
        for key, path in staged.items():
            entry = dest.stat(key)
            if entry is None or (entry.fingerprint and entry.fingerprint == self.exported.get(key)):
                continue
            if originals is None:
                originals = _source_digests(store, self.name)
            digest = Source(dest, key, scratch / "dest").main.digest()
            if digest in originals and digest != Source.at(path).main.digest():
                raise ZooportError(OVERWRITES_SOURCE, kind=ErrorKind.WOULD_OVERWRITE)


def encode(store: Store, version: Version, options: EncodeOptions) -> tuple[Header, Files]:
    """Return the version's header, and its files by their paths below DEST, the main one last."""
    header, net, _ = store.load(version)
    folder, name = posixpath.split(version.model)
    options = replace(options, label=header.graph_digest[:12])
    files = get_format(net.format).encode(net, name, options)
    paths = sorted(files, key=lambda path: path == name)
    keys = {path: contained(posixpath.join(folder, contained(path))) for path in paths}
    return header, {key: files[path] for path, key in keys.items()}


def _source_digests(store: Store, name: str) -> set[str]:
    headers = store.headers(store.versions(name))
    readable = [header for header in headers if isinstance(header, Header)]
    return {digest for header in readable for digest in header.source_files.values()}


def _put_in_place(dest: Folder, staged: Mapping[str, Path]) -> None:
    *side_files, main = staged
    for path in filter(None, map(dest.path_of, staged)):
        if path.is_dir() or any(parent.is_file() for parent in path.parents):
            message = f"a file or folder of another kind is in the way of {path}"
            raise ZooportError(message, kind=ErrorKind.WOULD_OVERWRITE)
    # Files cannot change together, so for a moment there is no model rather than a mixed one.
    if any(dest.stat(key) for key in side_files):
        dest.delete(main)
    for key, path in staged.items():
        dest.move_in(key, path)
