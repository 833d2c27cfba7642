"""This module finds the models that an export must not write, given what is at their paths."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath

from zooport.run.incremental.manifest import Exported
from zooport.run.model.export import encode
from zooport.run.model.places import tree_place
from zooport_codecs.document.header import Header, sha256
from zooport_codecs.errors import ZooportError
from zooport_codecs.formats import EncodeOptions, output
from zooport_codecs.formats.bundle import BUNDLE
from zooport_codecs.storage import Folder
from zooport_codecs.store import Store, Version
from zooport_codecs.store.versions import folded


def paths_of(version: Version, header: Header) -> list[str]:
    """Return the keys in DEST that the version is known to write in the tree layout."""
    folder = posixpath.dirname(version.model)
    return [version.model, *(posixpath.join(folder, name) for name in header.side_files)]


def superseded(headers: Mapping[Version, Header]) -> Iterator[tuple[Version, Version]]:
    """Yield each entry whose source file has since become part of a model, with that model.

    A run can see a shard before its index, or weights before their graph, and store them alone.
    Likewise, a folder's files may have been stored one by one before it became a bundle.
    """
    for inner, bundle in inside_bundles(headers):
        if headers[inner].time <= headers[bundle].time:
            yield inner, bundle
    by_name = {version.model: version for version in headers}
    for whole, header in headers.items():
        if header.format == BUNDLE:
            continue
        for key in paths_of(whole, header)[1:]:
            part = by_name.get(key)
            if part is None or headers[part].source not in header.source_files:
                continue
            # If it was converted alone more recently, it is the model that is out of date.
            if headers[part].time <= header.time:
                yield part, whole


def inside_bundles(headers: Mapping[Version, Header]) -> Iterator[tuple[Version, Version]]:
    """Yield each entry whose name lies in the folder of a bundle, with that bundle."""
    bundles = {version.model: version for version in headers if headers[version].format == BUNDLE}
    for version in headers:
        for folder in map(str, PurePosixPath(version.model).parents):
            if folder in bundles:
                yield version, bundles[folder]


def rival_serving_names(folders: Mapping[str, str]) -> dict[str, str]:
    """Return an error for each model that would be served from the same folder as another."""
    rivals = defaultdict(set)
    for name, folder in folders.items():
        rivals[folded(folder)].add(name)
    errors = {}
    for name, folder in folders.items():
        if others := ", ".join(sorted(rivals[folded(folder)] - {name})):
            errors[name] = f"{others} would be served as {folder} too; select only one of them"
    return errors


def overwriting_sources(dest: Folder, headers: Mapping[Version, Header]) -> Iterator[str]:
    """Yield the models that would be written over a file that some model was converted from.

    This goes by where the files are, and so also protects a source that has changed since. Each
    task compares content too, which protects a source that has been moved.
    """
    sources = {_resolved(url) for header in headers.values() for url in header.source_files}
    for version, header in headers.items():
        for key in paths_of(version, header):
            if _resolved(dest.url_of(key)) in sources and dest.stat(key):
                yield version.model
                break


def _resolved(url: str) -> str:
    """Return a local path without its links, and any other URL as it is."""
    return url if "://" in url else os.path.realpath(url)


def clashes(
    store: Store,
    dest: Folder,
    staying: Mapping[str, Exported],
    headers: Mapping[Version, Header],
    pending: Collection[str],
    options: EncodeOptions,
) -> dict[str, str]:
    """Return an error for each model that shares a path with another, but not the content.

    `staying` has the models in DEST that this export neither selects nor deletes.
    """

    def digest(key: str, version: Version | None) -> str | None:
        """Return the digest of the version's file at `key`, or for None that of DEST's file."""
        if version is None:
            data = dest.read_if_present(key)
            return None if data is None else sha256(data)
        place = tree_place(version.model, headers[version].format)
        with suppress(ZooportError):  # its task will say what is wrong
            for path, pieces in encode(store, version, place, options)[2].items():
                if place.key_of(path) == key:
                    return output.sha256(pieces)
        return None

    # For each path, the models that have it. None stands for one that stays in DEST as it is.
    owners: dict[str, dict[str, Version | None]] = defaultdict(dict)
    for name, model in staying.items():
        for key in model.files:
            owners[key][name] = None
    for version, header in headers.items():
        for key in paths_of(version, header):
            owners[key][version.model] = version

    errors = {}
    for key, models in owners.items():
        if len(models) == 1 or models.keys().isdisjoint(pending):
            continue
        if len({digest(key, version) for version in models.values()} - {None}) > 1:
            advice = "export them apart"
            if None in models.values():
                advice += ", or give --delete"
            for name in models:
                others = ", ".join(sorted(models.keys() - {name}))
                errors[name] = f"{others} has a different file at {key}; {advice}"
    return errors
