"""The `convert` command: find out what is new, do it, and remember it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from zooport.config.globs import matches
from zooport.results import ModelResult
from zooport.run import effective
from zooport.run.convert_one import NEW, ConvertTask, named_dims, reason_to_redo
from zooport.run.discover import discover
from zooport.run.memory import Memory, recalled, remembered
from zooport.run.scratch import scratch_folder
from zooport.run.session import Session
from zooport.run.tasks import Means, Outcome, describe
from zooport_codecs.document.header import Header
from zooport_codecs.errors import (
    DamageError,
    ModelError,
    NotFoundError,
    StorageError,
    UsageError,
    ZooportError,
)
from zooport_codecs.formats import all_formats
from zooport_codecs.storage import Place
from zooport_codecs.storage.folder import join
from zooport_codecs.store import Version, layout
from zooport_codecs.store.versions import check_name, folded

_KEPT_FROM_SNIFFING = ("format", "claims", "size", "dims", "adopted")


class Converter:
    def __init__(self, source: Place, session: Session) -> None:
        self.source, self.session, self.options = source, session, session.options
        self.store, self.result = session.store, session.result
        self.result.source = repr(source)
        self.store_exists = layout.require_store_or_room(self.store.folder)
        self.zoo = discover(source, self.store.place)
        self.current = self.store.current()
        self.memory = Memory(self.store.folder, self.zoo.folder.url, self.options.prefix)
        self.memos = self.memory.memos
        self.effects = effective.Effects(session.settings, session.warn)
        self._taken = {folded(name): name for name in self.current}

    def run(self) -> None:
        keys = [key for key in sorted(self.zoo.entries) if self.zoo.covers(key)]
        fresh = self._sniff(keys)
        claimed = {part for key in keys for part in self.memos[key].get("claims", ())}
        models = [key for key in keys if self._is_model(key) and key not in claimed]
        selected = [key for key in models if self.session.settings.selects(self._name(key))]
        wanted = [key for key in keys if self._is_wanted_file(key)]
        if not selected and not wanted:
            raise NotFoundError(self._nothing_found(len(keys), len(models)))
        try:
            tasks = self._plan({key: self.memos[key]["format"] for key in selected}, fresh)
            if tasks:
                self._check_options(selected, tasks)
            self._execute(tasks)
            # Only now is it known which of the other files are the weights of some model.
            used = {*models, *claimed, *(p for key in models for p in self._parts(key))}
            files = [key for key in wanted if key not in used]
            self._execute(self._plan(dict.fromkeys(files, "file"), fresh))
            self.result.passed_over = len(set(keys) - used - set(files))
            self._report_departed()
            self.session.report_lost_races()
        except BaseException:
            with suppress(StorageError):
                self._save()
            raise
        self._save()

    def _name(self, key: str) -> str:
        return join(self.options.prefix, key)

    def _is_model(self, key: str) -> bool:
        return "format" in self.memos[key]

    def _is_wanted_file(self, key: str) -> bool:
        name, options = self._name(key), self.options
        wanted = not self._is_model(key) and matches(options.files, name, options.prefix)
        return wanted and not matches(options.exclude, name, options.prefix)

    def _parts(self, key: str) -> list[str]:
        return list(self.memos[key].get("parts", ()))

    def _sniff(self, keys: Sequence[str]) -> set[str]:
        """Give every file a memo. Returns the files whose memos from earlier runs still hold."""
        fresh = {key for key in keys if self.zoo.is_unchanged(self.memos.get(key, {}))}
        stale = [key for key in keys if key not in fresh]
        for key, memo in zip(stale, self.zoo.folder.gather(self.zoo.sniff, stale), strict=True):
            old = self.memos.get(key, {})
            kept = ["adopted", "parts"]
            if old.get("result", {}).get("version") and self._name(key) in self.current:
                kept.append("format")  # a model that is now garbage must fail, not be passed over
            self.memory.note(key, {k: old[k] for k in kept if k in old} | memo)
        return fresh

    def _nothing_found(self, files: int, models: int) -> str:
        if models:
            return f"--include and --exclude leave none of the {models} models in {self.source!r}"
        formats = [f"{name} ({', '.join(f.suffixes)})" for name, f in all_formats().items()]
        return (
            f"there are no models in {self.source!r}: none of its {files} matching files is, by "
            f"suffix or content, {', '.join(formats)}"
        )

    def _plan(self, formats: dict[str, str], fresh: set[str]) -> list[ConvertTask]:
        """The tasks. What needs none gets its result here."""
        tasks, doubtful = [], []
        for key, format in formats.items():
            name, memo = self._name(key), self.memos[key]
            current = self.current.get(name)
            settings = self.effects.of(name, format).digest
            if problem := self._name_problem(name):
                self.result.models.append(ModelResult(name, format, "failed", f"{name}: {problem}"))
            elif key not in fresh or self.options.force:
                tasks.append(self._task(key, format, "" if current else NEW))
            elif memo.get("settings") != settings or memo["result"]["version"] != _id(current):
                doubtful.append(self._task(key, format, "" if current else NEW))
            elif memo["result"]["error"] and self.options.retry_failed:
                tasks.append(self._task(key, format, "--retry-failed"))
            else:
                self.result.models.append(recalled(name, memo))
                if self.options.adopt:
                    self.memory.note(key, memo | {"adopted": _id(current)})
        settled = self.store.folder.gather(self._settle, doubtful)
        return [*tasks, *(task for task, done in zip(doubtful, settled, strict=True) if not done)]

    def _name_problem(self, name: str) -> str | None:
        if name in self.current:
            return None
        try:
            check_name(name)
        except ModelError as error:
            return str(error)
        other = self._taken.setdefault(folded(name), name)
        if other != name:
            return f"its name differs from {other!r} only in case or in the spelling of accents"
        return None

    def _task(self, key: str, format: str, reason: str) -> ConvertTask:
        name, memo = self._name(key), self.memos[key]
        current = self.current.get(name)
        return ConvertTask(
            name=name,
            format=format,
            size=memo.get("size") or self.zoo.likely_size(key, self._parts(key)),
            reason=reason,
            parent=current,
            key=key,
            stored=self.zoo.versions.get(key),
            effective=self.effects.of(name, format),
            adopt=self.options.adopt or (current is not None and memo.get("adopted") == current.id),
        )

    def _settle(self, task: ConvertTask) -> bool:
        """After a rollback or a migration, the header alone shows that nothing is to be done."""
        digest = self.memos[task.key].get("source_digest")
        header = self._header(task.parent) if digest else None
        if not (task.parent and header and digest):
            return False
        if reason_to_redo(task.parent, header, digest, task.effective.digest):
            return False
        outcome = task.outcome()
        outcome.result.status = "unchanged"
        outcome.memo = self.memos[task.key]
        describe(outcome.result, header)
        self.result.models.append(outcome.result)
        self._remember(task, outcome)
        return True

    def _header(self, version: Version | None) -> Header | None:
        with suppress(DamageError, NotFoundError):
            return version and self.store.header(version)
        return None

    def _check_options(self, selected: Sequence[str], tasks: Sequence[ConvertTask]) -> None:
        settings, names = self.session.settings, list(map(self._name, selected))
        effective.check_names(map(settings.for_model, names))
        for glob in settings.unused_overrides(names):
            self.session.warn(f"the override {glob!r} matches no selected model")
        missing = {dim for task in tasks for dim in task.effective.options.dim}
        found: set[str] = set()
        for key in sorted(
            selected, key=lambda key: ("dims" not in self.memos[key], self.zoo.entries[key].size)
        ):
            if missing <= found:
                return
            found.update(self._dims(key))
        if missing := missing - found:
            raise UsageError(
                f"--dim: no selected model has a dimension named {', '.join(sorted(missing))}; "
                f"they have {', '.join(sorted(found)) or 'none with names'}"
            )

    def _dims(self, key: str) -> Iterable[str]:
        if "dims" not in self.memos[key]:
            task = self._task(key, self.memos[key]["format"], "")
            with scratch_folder() as scratch, suppress(ZooportError, OSError):
                origin = task.origin(self.session.context(self.zoo.place), Means(scratch, 0, 1))
                return named_dims(origin.net())
        return list(self.memos[key].get("dims", ()))

    def _execute(self, tasks: Sequence[ConvertTask]) -> None:
        if self.options.dry_run:
            # The others need their content compared, and a worker for that.
            for task in tasks:
                if task.reason:
                    result = ModelResult(task.name, task.format, "converted", reason=task.reason)
                    result.bytes_before = task.size
                    self.result.models.append(result)
            tasks = [task for task in tasks if not task.reason]
        witness = "" if self.zoo.versions or not tasks else tasks[0].key
        for task, outcome in self.session.execute(tasks, self.zoo.place, witness):
            self.store_exists = True
            self._remember(task, outcome)
            self._save(only_if_due=True)

    def _remember(self, task: ConvertTask, outcome: Outcome) -> None:
        old, result = self.memos[task.key], outcome.result
        memo: dict[str, Any] = {key: old[key] for key in _KEPT_FROM_SNIFFING if key in old}
        memo |= outcome.memo
        if memo.pop("repeats", result.error is None):
            memo |= {"settings": task.effective.digest, "result": remembered(result)}
        if task.adopt:  # for when the content was the same, so that no version says it
            memo["adopted"] = result.version
        self.memory.note(task.key, memo)

    def _report_departed(self) -> None:
        """Find the stored models that came from this source, and that it no longer has."""
        below = join(self.options.prefix, "x")[:-1]
        keys = [name.removeprefix(below) for name in self.current if name.startswith(below)]
        gone = [key for key in keys if key not in self.zoo.entries and self.zoo.covers(key)]

        def came_from_here(key: str) -> bool:
            current, memo = self.current[self._name(key)], self.memos.get(key, {})
            if "result" not in memo and memo.get("departed", [None])[0] != current.id:
                header = self._header(current)
                here = header is not None and header.source == self.zoo.url_of(key)
                self.memory.note(key, memo := {"departed": [current.id, here]})
            return "result" in memo or bool(memo["departed"][1])

        for key, ours in zip(gone, self.store.folder.gather(came_from_here, gone), strict=True):
            if ours and self.session.settings.selects(self._name(key)):
                self.result.left_source.append(self._name(key))
        for key in self.memos.keys() - self.zoo.entries.keys() - set(keys):
            if self.zoo.covers(key):
                self.memory.forget(key)

    def _save(self, only_if_due: bool = False) -> None:
        if self.store_exists and not self.options.dry_run:
            self.memory.save(only_if_due)


def _id(version: Version | None) -> str | None:
    return version.id if version else None
