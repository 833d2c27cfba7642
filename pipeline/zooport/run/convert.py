"""The `convert` command: plan what is new, do it, and remember it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from zooport.results import ModelResult
from zooport.run import effective
from zooport.run.convert_one import NEW, ConvertTask, reason_to_redo
from zooport.run.memory import recalled, remembered
from zooport.run.session import Session
from zooport.run.survey import Survey, only
from zooport.run.tasks import Outcome, describe
from zooport_codecs.errors import ModelError, StorageError
from zooport_codecs.storage import Location
from zooport_codecs.store import layout
from zooport_codecs.store.versions import check_name, folded


class Converter:
    def __init__(self, source: Location, session: Session) -> None:
        self.session, self.options, self.result = session, session.options, session.result
        self.result.source = repr(source)
        self.store_exists = layout.require_store_or_room(session.store.folder)
        self.survey = Survey(source, session.store, session.settings)
        self.memory, self.memos = self.survey.memory, self.survey.memos
        self.effects = effective.Effects(session.settings, session.warn)
        self._taken = {folded(name): name for name in self.survey.stored}

    def run(self) -> None:
        survey = self.survey
        try:
            tasks = self._plan({key: self.memos[key]["format"] for key in survey.selected})
            if tasks:
                self._check_options(tasks)
            self._execute(tasks)
            # Only now is it known which of the other files are the weights of some model.
            files, self.result.passed_over = survey.other_files()
            self._execute(self._plan(dict.fromkeys(files, "file")))
            self.result.left_source = survey.departed()
            self.session.report_lost_races()
        except BaseException:
            with suppress(StorageError):
                self._save()
            raise
        self._save()

    def _plan(self, formats: dict[str, str]) -> list[ConvertTask]:
        """The tasks. What needs none gets its result here."""
        tasks, doubtful = [], []
        for key, format in formats.items():
            name, memo, current = self.survey.name(key), self.memos[key], self.survey.current(key)
            settings, version = self.effects.of(name, format).digest, current and current.id
            if current is None and (problem := self._name_problem(name)):
                self.result.models.append(ModelResult(name, format, "failed", f"{name}: {problem}"))
            elif key not in self.survey.fresh or self.options.force:
                tasks.append(self._task(key, format))
            elif memo.get("settings") != settings or memo["result"]["version"] != version:
                doubtful.append(self._task(key, format))
            elif memo["result"]["error"] and self.options.retry_failed:
                tasks.append(self._task(key, format, "--retry-failed"))
            else:
                self.result.models.append(recalled(name, memo))
                if self.options.adopt:
                    self.memory.note(key, memo | {"adopted": memo.get("source_digest")})
        settled = self.session.store.folder.map_small_io(self._settle, doubtful)
        return [*tasks, *(task for task, done in zip(doubtful, settled, strict=True) if not done)]

    def _name_problem(self, name: str) -> str | None:
        try:
            check_name(name)
        except ModelError as error:
            return str(error)
        other = self._taken.setdefault(folded(name), name)
        if other != name:
            return f"its name differs from {other!r} only in case or in the spelling of accents"
        return None

    def _task(self, key: str, format: str, reason: str = "") -> ConvertTask:
        name, current = self.survey.name(key), self.survey.current(key)
        return ConvertTask(
            name=name,
            format=format,
            size=self.survey.size(key),
            reason=reason or ("" if current else NEW),
            parent=current,
            key=key,
            stored=self.survey.zoo.versions.get(key),
            effective=self.effects.of(name, format),
            adopt=self.options.adopt,
            adopted=self.memos[key].get("adopted"),
        )

    def _settle(self, task: ConvertTask) -> bool:
        """After a rollback or a migration, the header alone shows that nothing is to be done."""
        digest = self.memos[task.key].get("source_digest")
        header = self.survey.header(task.key) if digest else None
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

    def _check_options(self, tasks: Sequence[ConvertTask]) -> None:
        settings, names = self.session.settings, list(map(self.survey.name, self.survey.selected))
        effective.check_versions(map(settings.for_model, names))
        for glob in settings.unused_overrides(names):
            self.session.warn(f"the override {glob!r} matches no selected model")
        self.survey.check_dims({dim for task in tasks for dim in task.effective.options.dim})

    def _execute(self, tasks: Sequence[ConvertTask]) -> None:
        if self.options.dry_run:
            for task in tasks:
                if task.reason:
                    result = ModelResult(task.name, task.format, "converted", reason=task.reason)
                    result.bytes_before = task.size
                    self.result.models.append(result)
            tasks = [task for task in tasks if not task.reason]  # these must compare content
        zoo = self.survey.zoo
        witness = "" if zoo.versions or not tasks else tasks[0].key
        for task, outcome in self.session.execute(tasks, zoo.location, witness):
            self.store_exists = True
            self._remember(task, outcome)
            self._save(only_if_due=True)

    def _remember(self, task: ConvertTask, outcome: Outcome) -> None:
        old, result = self.memos[task.key], outcome.result
        memo = only(old, ["format", "claims", "size", "adopted"]) | outcome.memo
        if result.error:  # it may have failed before it got to its side files
            memo["parts"] = sorted({*old.get("parts", ()), *memo.get("parts", ())})
        if memo.pop("repeats", result.error is None):
            memo |= {"settings": task.effective.digest, "result": remembered(result)}
        if task.adopt:  # for when the content was the same, so that no version says it
            memo["adopted"] = memo.get("source_digest")
        self.memory.note(task.key, memo)

    def _save(self, only_if_due: bool = False) -> None:
        if self.store_exists and not self.options.dry_run:
            self.memory.save(only_if_due)
