"""This module finds what one variant takes from one source."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping

from zooport.config import Settings
from zooport.options import ModelOptions
from zooport.results import ModelResult
from zooport.run.incremental.cache import PlanCache
from zooport.run.incremental.current import read_current
from zooport.run.incremental.settings import SettingsResolver
from zooport.run.plan.bundle_plan import bundle_candidate
from zooport.run.plan.bundles import BundleFolder, find_bundles
from zooport.run.plan.candidate import Candidate
from zooport.run.plan.index import Inspect, SourceIndex
from zooport.run.plan.listing import SourceListing
from zooport.run.plan.names import Names, translated_name
from zooport.stages.order import OPTIMISE, STAGES
from zooport_codecs.document.header import Header
from zooport_codecs.formats import all_formats
from zooport_codecs.formats.bundle import BUNDLE
from zooport_codecs.storage import Location
from zooport_codecs.storage.folder import is_hidden
from zooport_codecs.store import Store, Version, layout


class Inventory:
    """Holds the models, plain files and bundles that one variant selects from one source."""

    def __init__(
        self,
        listing: SourceListing,
        settings: Settings,
        cache: PlanCache,
        store: Store,
        stored: Mapping[str, Version],
        inspect: Inspect,
        warn: Callable[[str], None],
    ) -> None:
        self.listing, self.settings, self.cache = listing, settings, cache
        self.store, self.stored = store, stored
        self.index = SourceIndex(listing, cache, settings, inspect)
        self.bundles = find_bundles(listing, settings)  # also those that are not selected
        self.candidates: list[Candidate] = []
        self.selected_models: list[str] = []  # by key
        self._bundle_of = {key: bundle for bundle in self.bundles for key in bundle.files}
        self._headers: dict[str, Header | None] = {}
        self._resolver = SettingsResolver(settings, warn)
        self._warn = warn

    def select(self, names: Names) -> None:
        """Find the candidates, and tell `names` which names they want."""
        bundles = [bundle for bundle in self.bundles if self.settings.selects(bundle.name)]
        self.index.update(self._is_selected, self._stored_format)
        self.selected_models = [key for key in self.index.models if self._is_selected(key)]
        formats = {key: str(self.cache[key].format) for key in self.selected_models}
        formats |= dict.fromkeys(self._plain_files(bundles), "file")
        alone = [key for key in formats if key not in self._bundle_of]
        self.candidates = [self._candidate(key, formats[key]) for key in alone]
        for bundle in bundles:
            self._add_bundle(bundle)
        for candidate in self.candidates:
            names.want(candidate.name, self.url(candidate), candidate.is_translation)

    def url(self, candidate: Candidate) -> str:
        return self.listing.url_of(candidate.bundle.folder if candidate.bundle else candidate.key)

    def probe(self, candidate: Candidate) -> tuple[Location, str]:
        """Return the source, with a path that a worker must be able to see there."""
        location = self.listing.location
        if self.listing.versions:
            return location, layout.MARKER
        if candidate.bundle is not None:
            return location, candidate.bundle.folder
        if candidate.key in self.listing.scan.broken_links:  # no worker can see that
            return location, ""
        return location, candidate.key

    def stored_keys(self) -> set[str]:
        """Return the keys of the files that are selected, alone or in a bundle."""
        keys = set()
        for candidate in self.candidates:
            keys.add(candidate.key)
            if candidate.bundle is not None:
                keys.update(candidate.bundle.files)
        return keys

    def superseded(self, names: Names) -> Iterator[str]:
        """Yield a warning for each stored entry whose file has since become part of a model."""
        for whole in self.candidates:
            parts = whole.bundle.files if whole.bundle else self.cache[whole.key].side_files
            for name in map(self.index.name, parts or ()):
                if name in self.stored and not names.is_wanted(name):
                    yield f"{name} is now part of {whole.name}; `zooport rm` removes its own entry"

    def passed_over(self) -> dict[str, str]:
        """Return the reason for each file that is not stored. Side files are known only by now."""
        stored = self.stored_keys()
        others = (key for key in self.index.other_files() if key not in stored)
        return {key: self.cache[key].why_passed_over or "it is not a model" for key in others}

    def header(self, name: str) -> Header | None:
        """Return the header of the store's current version, if there is one that can be read."""
        if name in self.stored and name not in self._headers:
            current = read_current(self.store, self.stored[name])
            self._headers[name] = current.header if current else None
        return self._headers.get(name)

    def unreadable_folders(self) -> Iterator[ModelResult]:
        """Yield a failure for each folder that cannot be listed, unless its bundle will fail."""
        bundles = [candidate.bundle for candidate in self.candidates if candidate.bundle]
        for key, error in self.listing.scan.unreadable.items():
            name = self.index.name(key)
            is_reported = any(error in bundle.unreadable for bundle in bundles)
            is_left_out = is_hidden(key) or self.settings.excludes(name)
            if self.listing.covers(key) and not (is_reported or is_left_out):
                result = ModelResult(name, "source", "failed")
                result.fail(str(error), error.kind)
                yield result

    def _plain_files(self, bundles: list[BundleFolder]) -> list[str]:
        """Return the files that `--files` or `bundles` take, and that are no part of a model."""
        index, settings = self.index, self.settings
        wanted = {key for bundle in bundles for key in bundle.files}
        if settings.has_files:
            wanted.update(key for key in index.keys if settings.selects_file(index.name(key)))
        if not wanted:
            return []
        index.find_side_files(key for key in wanted if self.cache[key].format is None)
        return [key for key in index.other_files() if key in wanted]

    def _add_bundle(self, bundle: BundleFolder) -> None:
        candidate = bundle_candidate(bundle, self.index, self._resolver)
        self.candidates.append(candidate)
        # A net may also depend on files that `--exclude` keeps out of the bundle's fingerprint.
        nets = {member.key for member in candidate.members if member.source_format != "file"}
        has_same_files = bundle.fingerprint and self.cache[bundle.key].files == bundle.state
        if has_same_files and nets <= self.index.unchanged:
            self.index.unchanged.add(bundle.key)

    def _is_selected(self, key: str) -> bool:
        if key in self._bundle_of:
            return self.settings.selects(self._bundle_of[key].name)
        name, entry = self.index.name(key), self.cache[key]
        if self.settings.selects(name):
            return True
        # `--files` took the files of optional formats before zooport could read them.
        return self.settings.selects_file(name) and _is_optional(entry.format)

    def _stored_format(self, key: str) -> str | None:
        """Return the format in which the store has this very file as a model, if it does."""
        if bundle := self._bundle_of.get(key):
            whole, path = self.header(bundle.name), bundle.path(key)
            header = whole.member(path) if whole and path in whole.members else None
        else:
            header = self.header(self.index.name(key))
        if header and header.format != "file" and header.source == self.listing.url_of(key):
            return header.format
        return None

    def _candidate(self, key: str, format: str) -> Candidate:
        name = self.index.name(key)
        settings = self._resolver.resolve(name, format)
        if format == BUNDLE and _asks_for_changes(self.settings.for_model(name)):
            self._warn("bundles from another store are copied as they are, with no stages")
        if settings.format != format:
            name = translated_name(name, settings.format)
        return Candidate(key, name, format, settings)


def _is_optional(format: str | None) -> bool:
    return format in all_formats() and all_formats()[format].is_optional


def _asks_for_changes(options: ModelOptions) -> bool:
    """Return whether `options` ask for a translation, or for a stage that is off by default."""
    wanted = [stage for stage in STAGES if stage.is_wanted(options)]
    return bool(options.to) or any(stage is not OPTIMISE for stage in wanted)
