"""Exporting one stored version to the files of its own format."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, replace
from pathlib import Path

from zooport.run.tasks import Context, Means, Outcome, Task, describe
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs.errors import StorageError, ZooportError
from zooport_codecs.formats import EncodeOptions, Files, get_format
from zooport_codecs.formats.output import write_file
from zooport_codecs.formats.source import contained
from zooport_codecs.storage import Folder
from zooport_codecs.store import Store, Version

STAGING = ".zooport-staging"


def encode(store: Store, version: Version, options: EncodeOptions) -> Files:
    """The version's files by their paths below DEST, the main one last."""
    header, net, _ = store.load(version)
    folder, name = posixpath.split(version.model)
    files = get_format(net.format).encode(
        net, name, replace(options, label=header.graph_digest[:12])
    )
    ordered = sorted(files, key=name.__eq__)
    return {contained(posixpath.join(folder, contained(path))): files[path] for path in ordered}


@dataclass(frozen=True, kw_only=True)
class ExportTask(Task):
    options: EncodeOptions
    staging: str  # a folder in a local DEST, from which files can be renamed into place

    def run(self, context: Context, means: Means, outcome: Outcome) -> None:
        assert self.parent is not None and context.other is not None
        store, dest, result = Store(context.store), context.other.open(), outcome.result
        stopwatch = Stopwatch()
        result.seconds = stopwatch.seconds
        describe(result, store.header(self.parent))
        with stopwatch("encode"):
            files = encode(store, self.parent, self.options)
        staging = dest.path_of(f"{self.staging}/{means.scratch.name}") or means.scratch
        staged = {key: staging / str(index) for index, key in enumerate(files)}
        threads = max(means.threads, store.folder.concurrency // 2)
        with stopwatch("write"):
            try:
                staging.mkdir(parents=True, exist_ok=True)
                size = sum(write_file(staged[key], files[key], threads) for key in files)
            except OSError as error:
                raise StorageError(f"cannot write in {staging}: {error.strerror}") from None
            self._put_in_place(dest, staged)
        entries = {key: dest.stat(key) for key in files}
        outcome.memo["files"] = {key: entry and entry.fingerprint for key, entry in entries.items()}
        result.bytes_before, result.bytes_after = result.bytes_after, size
        result.bytes_written, result.status = size, "exported"

    def _put_in_place(self, dest: Folder, staged: dict[str, Path]) -> None:
        *side_files, main = staged
        for path in filter(None, map(dest.path_of, staged)):
            if path.is_dir() or any(parent.is_file() for parent in path.parents):
                raise ZooportError(f"a file or folder of another kind is in the way of {path}")
        # Files cannot change together, so for a moment there is no model rather than a mixed one.
        if any(dest.stat(key) for key in side_files):
            dest.delete(main)
        for key, path in staged.items():
            dest.move_in(key, path)
