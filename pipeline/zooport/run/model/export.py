"""This module exports one stored version to the files of its own format."""

from __future__ import annotations

import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from zooport.run.incremental.manifest import Exported
from zooport.run.model.places import Place
from zooport.run.task import Outcome, RunContext, Task
from zooport.stages.stage import Resources
from zooport.stages.stopwatch import Stopwatch
from zooport_codecs.document.header import Header
from zooport_codecs.errors import ErrorKind, StorageError, ZooportError
from zooport_codecs.formats import EncodeOptions, Files, Source, get_format
from zooport_codecs.formats.bundle import BUNDLE, complete_folder, contents_of
from zooport_codecs.formats.output import reading_threads, write_files
from zooport_codecs.formats.source import contained
from zooport_codecs.graph import Net
from zooport_codecs.storage import Folder, Location
from zooport_codecs.storage.swap import in_the_way, swap_in
from zooport_codecs.store import Store, Version

STAGING = ".zooport-staging-"
OVERWRITES_SOURCE = "this would overwrite its source; choose another DEST, or give --force"


@dataclass(frozen=True, kw_only=True)
class ExportTask(Task):
    """Stages a model's files, and then moves them into place. Its value is an `Exported`."""

    stage = "export"

    dest: Location
    place: Place
    options: EncodeOptions
    # How the names of staged files start, in a local DEST. They have no folder of their own,
    # since Triton would take it for a model without versions, and refuse to start.
    staging: str
    previous: Exported  # what the last export has left at the same place

    def run(self, run: RunContext, resources: Resources, needed: Sequence[Outcome]) -> Outcome:
        assert self.parent is not None
        store, dest, stopwatch = Store(run.store), self.dest.open(), Stopwatch()
        with stopwatch("encode"):
            header, net, files = encode(store, self.parent, self.place, self.options)
        stem = dest.path_of(f"{self.staging}-{resources.scratch.name}") or resources.scratch / "new"
        staged_by_path = {path: Path(f"{stem}-{index}") for index, path in enumerate(files)}
        staged = {self.place.key_of(path): file for path, file in staged_by_path.items()}
        threads = max(resources.threads, reading_threads(store.folder))
        with stopwatch("write"):
            try:
                size = write_files({staged_by_path[path]: files[path] for path in files}, threads)
            except OSError as error:
                raise StorageError(f"cannot write in {stem.parent}: {error.strerror}") from None
            if not run.force:
                self._refuse_to_overwrite_source(store, dest, staged, resources.scratch)
            if not self.place.is_whole_folder:
                _put_files_in_place(dest, staged)
            elif self.dest.is_local:
                with _staged_folder(net, staged_by_path, stem) as folder:
                    self._swap_folder(dest, folder)
            else:
                self._upload_folder(dest, staged)

        result = self.result("exported")
        result.describe(header)
        result.bytes_before, result.bytes_after = header.stored_bytes, size
        result.bytes_written, result.seconds = size, stopwatch.seconds
        exported = Exported(recipe(header, self.options), {}, self.name)
        for key, entry in zip(staged, dest.map_small_io(dest.stat, staged), strict=True):
            exported.record(key, entry, self.dest.is_local)
        if net.format == BUNDLE and self.dest.is_local:
            exported.empty_folders = list(map(self.place.key_of, contents_of(net).empty_folders))
        return Outcome(result, value=exported)

    def _refuse_to_overwrite_source(
        self, store: Store, dest: Folder, staged: Mapping[str, Path], scratch: Path
    ) -> None:
        """Raise if a file in the way is one that some version of the model was converted from.

        The store does not hold the original of a model that passes have changed. Links and moves
        give one file many paths, so this goes by content.
        """
        originals: Collection[str] | None = None
        for index, (key, path) in enumerate(staged.items()):
            entry = dest.stat(key)
            if entry is None or self.previous.owns(key, entry):
                continue
            if originals is None:
                originals = self._source_digests(store)
            digest = Source(dest, key, scratch / f"dest-{index}").main.digest()
            if digest in originals and digest != Source.at(path).main.digest():
                raise ZooportError(OVERWRITES_SOURCE, kind=ErrorKind.WOULD_OVERWRITE)

    def _source_digests(self, store: Store) -> set[str]:
        """Return the digests of the source files that must not be overwritten."""
        headers = store.headers(store.versions(self.name))
        readable = [header for header in headers if isinstance(header, Header)]
        nets = [net for header in readable for net in header.by_member().values()]
        if self.previous.files:
            # An unchanged file is exported as it came, so it may be that of an export that was
            # killed before it could record it. The store holds all of such a file.
            nets = [net for net in nets if net.rules or net.steps or net.source_format]
        return {digest for net in nets for digest in net.source_files.values()}

    def _swap_folder(self, dest: Folder, staged: Path) -> None:
        """Replace a folder on a local disk in one step. Files that are not ours are kept."""
        folder = PurePosixPath(self.place.folder)
        for parent in folder.parents[:-1]:
            path = Path(dest.url_of(str(parent)))
            if path.is_symlink() or path.is_file():
                raise in_the_way(path)
        ours = [*self.previous.owned_files(dest), *self.previous.empty_folders]
        obsolete = {key.removeprefix(f"{folder}/") for key in ours}
        swap_in(staged, Path(dest.url_of(str(folder))), obsolete)

    def _upload_folder(self, dest: Folder, staged: Mapping[str, Path]) -> None:
        """Replace a folder in a bucket, where it can be incomplete for a while but never mixed."""
        present = dest.list(self.place.folder)
        old = [key for key in present if key in staged or self.previous.owns(key, present[key])]
        dest.map_small_io(dest.delete, old)
        keys = list(staged)
        if not self.place.main:  # a loader starts from a bundle's small files, so they come last
            keys.sort(key=lambda key: -staged[key].stat().st_size)
        try:
            for key in keys:
                dest.move_in(key, staged[key])
        except StorageError:
            with suppress(StorageError):  # the first error is the one to show
                dest.map_small_io(dest.delete, keys)
            raise


def recipe(header: Header, options: EncodeOptions) -> list[object]:
    """Return all that decides the content of a version's files."""
    formats = {header.format, *(member["format"] for member in header.members.values())}
    encoding = {"external_data": options.external_data, "functions": options.functions, "label": ""}
    return [header.graph_digest, encoding if "onnx" in formats else None]


def encode(
    store: Store, version: Version, place: Place, options: EncodeOptions
) -> tuple[Header, Net, Files]:
    """Return the version, and its files by their paths in `place.folder`, the main one last."""
    header, net, _ = store.load(version)
    contained(place.key)
    options = replace(options, label=header.graph_digest[:12])
    files = get_format(net.format).encode(net, place.main, options)
    paths = sorted(files, key=lambda path: path == place.main)
    return header, net, {contained(path): files[path] for path in paths}


@contextmanager
def _staged_folder(net: Net, files: Mapping[str, Path], folder: Path) -> Iterator[Path]:
    """Move the staged files to their paths in a new folder, and remove what is there afterwards."""
    try:
        folder.mkdir()
        for path, file in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            file.rename(folder / path)
        if net.format == BUNDLE:
            complete_folder(net, folder)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _put_files_in_place(dest: Folder, staged: Mapping[str, Path]) -> None:
    """Move the staged files of a model that shares its folder with others, the main one last."""
    *side_files, main = staged
    for path in filter(None, map(dest.path_of, staged)):
        if path.is_dir() or any(parent.is_file() for parent in path.parents):
            raise in_the_way(path)
    # Files cannot change together, so for a moment there is no model rather than a mixed one.
    if any(dest.stat(key) for key in side_files):
        dest.delete(main)
    for key, path in staged.items():
        dest.move_in(key, path)
