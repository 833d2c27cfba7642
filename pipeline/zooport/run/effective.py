"""The options that bear on one model, given its format. Only a change to these redoes it."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

from zooport.config import Settings
from zooport.options import ModelOptions
from zooport.stages.order import OPTIMISE, STAGES, route
from zooport.stages.rules import all_rules, rules_of
from zooport_codecs.document.header import sha256
from zooport_codecs.errors import StorageError, UsageError, did_you_mean
from zooport_codecs.plugins import plugins
from zooport_codecs.storage import Location
from zooport_codecs.storage.secrets import redact

DEFAULT_BUDGETS = {"fp16": 0.005, "bf16": 0.02, "int8": 0.1}


class Effective(NamedTuple):
    options: ModelOptions
    record: dict[str, Any]  # for the header
    digest: str


class Effects:
    """Works out each combination of overrides and format once."""

    def __init__(self, settings: Settings, warn: Callable[[str], None]) -> None:
        self._settings = settings
        self._warn = warn
        self._known: dict[tuple[int, str], Effective] = {}

    def of(self, name: str, format: str) -> Effective:
        given = self._settings.for_model(name)
        key = (id(given), format)
        if key not in self._known:
            self._known[key] = _describe(self._narrow(given, format))
        return self._known[key]

    def _narrow(self, options: ModelOptions, format: str) -> ModelOptions:
        if format == "file":
            return ModelOptions(passes="none", verify="off")
        formats = route(format, options.to)
        if len(formats) == 1:
            options = replace(options, to=None, signature=None)
        for stage in STAGES:
            if stage.flag and stage.is_wanted(options) and not any(map(stage.supports, formats)):
                self._warn(f"{stage.flag} does not apply to {format} models; they go without it")
                options = replace(options, **stage.unset)
        if options.weights is None:
            options = replace(options, weights_budget=None, weights_exclude=())
        elif options.weights_budget is None:
            if options.weights not in DEFAULT_BUDGETS:
                raise UsageError(
                    f"--weights {options.weights} needs --weights-budget, the relative L2 error of "
                    "the outputs that you accept; plain rounding often costs 0.3 or more"
                )
            options = replace(options, weights_budget=DEFAULT_BUDGETS[options.weights])
        if options.verify == "off":
            options = replace(options, verify_dims={}, verify_inputs={}, verify_data=None)
        return replace(
            options,
            passes=options.passes if any(map(OPTIMISE.supports, formats)) else "none",
            skip_rule=_own_rules(options, format),
            target={key: value for key, value in options.target.items() if key in formats},
            source_version={k: value for k, value in options.source_version.items() if k == format},
        )


def _describe(options: ModelOptions) -> Effective:
    # Options that are unset are left out, so that adding one in a release redoes nothing.
    given = {key: value for key, value in asdict(options).items() if value}
    record = json.loads(json.dumps(given, sort_keys=True))
    if options.verify_data:
        record["verify_data"] = redact(options.verify_data)
    hashed = record | (
        {"verify_data": _content(options.verify_data)} if options.verify_data else {}
    )
    return Effective(options, record, sha256(json.dumps(hashed).encode()))


def _content(url: str) -> str:
    location, name = Location.of(url).split()
    try:
        return sha256(location.open().read(name))
    except (FileNotFoundError, StorageError):
        raise UsageError(f"verify_data: cannot read {redact(url)}") from None


def _own_rules(options: ModelOptions, format: str) -> tuple[str, ...]:
    """The skipped rules that could have applied. Names that no format has are refused."""
    if not options.skip_rule:
        return ()
    enabled = [stage for stage in STAGES if stage.is_wanted(options)]
    own = {rule.name for on in route(format, options.to) for rule in rules_of(on, enabled)}
    for name in sorted(set(options.skip_rule) - own):
        if not any(rule.name == name for rule in all_rules()):
            known = {rule.name for rule in all_rules()}
            raise UsageError(f"there is no rule {name!r}{did_you_mean(name, known, cutoff=0)}")
    return tuple(name for name in options.skip_rule if name in own)


def check_versions(all_options: Iterable[ModelOptions]) -> None:
    """Refuse unknown targets. This imports the migrations, so it waits until there is work."""
    for options in {id(options): options for options in all_options}.values():
        targets = [
            (format, target) for format in options.target for target in options.target[format]
        ]
        for format, version in (*targets, *options.source_version.items()):
            plugins("migrations")[format].load().check_target(version)
