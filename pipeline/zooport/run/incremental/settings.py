"""This module finds the options that bear on a model. Only a change to these redoes it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from zooport.config import Settings
from zooport.options import DEFAULT_BUDGETS, ModelOptions
from zooport.stages.order import OPTIMISE, STAGES, route
from zooport.stages.rules import all_rules, rules_of
from zooport_codecs.document.header import sha256
from zooport_codecs.errors import StorageError, UsageError, did_you_mean
from zooport_codecs.plugins import plugins
from zooport_codecs.storage import Location
from zooport_codecs.storage.secrets import redact

_FILE_OPTIONS = ("verify_data", "samples")  # their content counts, and not their path
_STEM = "{stem}"


class ResolvedSettings(NamedTuple):
    options: ModelOptions
    record: dict[str, Any]  # for the header
    digest: str
    format: str  # that the model is stored in


class SettingsResolver:
    """Works out each combination of overrides and format once."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self._settings = settings
        self._warn = warn
        self._known: dict[tuple[int, str, str], ResolvedSettings] = {}

    def resolve(self, name: str, format: str) -> ResolvedSettings:
        """Return the settings for the source `name`, which is in `format`."""
        given = self._settings.for_model(name)
        stem = PurePosixPath(name).stem if given.samples and _STEM in given.samples else ""
        key = (id(given), format, stem)
        if key not in self._known:
            options = self._narrow(given, format)
            self._known[key] = _resolved(options, route(format, options.to)[-1], stem)
        return self._known[key]

    def _narrow(self, options: ModelOptions, format: str) -> ModelOptions:
        """Return `options` without those that cannot apply to a source in `format`."""
        if format in ("file", "bundle"):
            return ModelOptions(passes="none", verify="off", label=options.label)
        formats = route(format, options.to)
        if options.to not in (None, formats[-1]):
            self._warn(f"{format} models cannot be translated; they are converted as they are")
        if len(formats) == 1:
            options = replace(options, to=None, signature=None)
        for stage in STAGES:
            if stage.flag and stage.is_wanted(options) and not any(map(stage.supports, formats)):
                self._warn(f"{stage.flag} does not apply to {format} models; they go without it")
                options = replace(options, **stage.unset)
        if options.verify == "off":
            options = replace(options, verify_data=None)
            if options.samples or not options.quantize:  # or else inputs are still made up
                options = replace(options, verify_dims={}, verify_inputs={})
        return replace(
            _with_budgets(options),
            passes=options.passes if any(map(OPTIMISE.supports, formats)) else "none",
            skip_rule=_rules_in_play(options, formats),
            target={key: value for key, value in options.target.items() if key in formats},
            source_version={k: value for k, value in options.source_version.items() if k == format},
        )


def _with_budgets(options: ModelOptions) -> ModelOptions:
    """Return `options` with the budget of the lossy stage that they ask for, and with no other.

    Either name for the budget serves both stages, and a stage's own comes first.
    """
    if options.quantize and options.weights:
        raise UsageError("--quantize chooses how each weight is stored, so leave out --weights")
    if options.quantize == "int4" and options.to == "tflite":
        raise UsageError("--to tflite takes --quantize int8, not int4")
    if options.quantize:
        budget = options.error_budget or options.weights_budget
        budget = budget or _default_budget("--quantize", options.quantize, "--error-budget")
        return replace(options, error_budget=budget, weights_budget=None)
    if options.weights:
        budget = options.weights_budget or options.error_budget
        budget = budget or _default_budget("--weights", options.weights, "--weights-budget")
        return replace(options, weights_budget=budget, error_budget=None, samples=None)
    return replace(
        options, weights_budget=None, weights_exclude=(), error_budget=None, samples=None
    )


def _default_budget(flag: str, dtype: str, budget_flag: str) -> float:
    if dtype not in DEFAULT_BUDGETS:
        raise UsageError(
            f"{flag} {dtype} needs {budget_flag}, the relative L2 error of the outputs "
            "that you accept; four bits often cost 0.15 or more"
        )
    return DEFAULT_BUDGETS[dtype]


def _resolved(options: ModelOptions, stored_format: str, stem: str) -> ResolvedSettings:
    if options.samples and stem:
        options = replace(options, samples=options.samples.replace(_STEM, stem))
    # Options that are unset are left out, so that adding one in a release redoes nothing.
    given = {key: value for key, value in asdict(options).items() if value}
    record = json.loads(json.dumps(given, sort_keys=True))
    hashed = dict(record)
    for option in record.keys() & _FILE_OPTIONS:
        url = record[option]
        record[option] = redact(url)
        try:
            hashed[option] = _content_digest(url)
        except (FileNotFoundError, StorageError):
            if not (option == "samples" and stem):
                raise UsageError(f"{option}: cannot read {redact(url)}") from None
            hashed[option] = None  # it concerns one model, whose task will say so
    return ResolvedSettings(options, record, sha256(json.dumps(hashed).encode()), stored_format)


def _content_digest(url: str) -> str:
    digest = hashlib.sha256()
    for block in Location.of(url).blocks():
        digest.update(block)
    return digest.hexdigest()


def _rules_in_play(options: ModelOptions, formats: Iterable[str]) -> tuple[str, ...]:
    """Return the skipped rules that could have applied. A name that no format has is refused."""
    if not options.skip_rule:
        return ()
    wanted = [stage for stage in STAGES if stage.is_wanted(options)]
    own = {rule.name for format in formats for rule in rules_of(format, wanted)}
    for name in sorted(set(options.skip_rule) - own):
        if not any(rule.name == name for rule in all_rules()):
            known = {rule.name for rule in all_rules()}
            raise UsageError(f"there is no rule {name!r}{did_you_mean(name, known, cutoff=0)}")
    return tuple(name for name in options.skip_rule if name in own)


def check_versions(all_options: Iterable[ModelOptions]) -> None:
    """Refuse unknown targets. This imports the migrations, so call it only if there is work."""
    for options in {id(options): options for options in all_options}.values():
        targets = [(format, target) for format, some in options.target.items() for target in some]
        for format, version in (*targets, *options.source_version.items()):
            plugins("migrations")[format].load().check_target(version)
