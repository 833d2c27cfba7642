"""The table of `docs/nightly.md`, row by row."""

from dataclasses import replace

import pytest

from tests.support.shared import ROOT
from zooport import ModelResult, __version__
from zooport.run.incremental.cache import CacheEntry
from zooport.run.incremental.decide import (
    Compare,
    Current,
    Listed,
    Redo,
    Refuse,
    Request,
    Skip,
    decide,
    needs_new_version,
)
from zooport.verify.reasons import Reason
from zooport_codecs.document.header import Header
from zooport_codecs.store import Version

HEADER = Header(
    format="onnx",
    source="/zoo/a",
    source_digest="content",
    settings_digest="settings",
    converter=__version__,
)
CONVERTED = Version.after("a", None, "convert", "0" * 12)
RESULT = ModelResult("a", "onnx", "unchanged", version=CONVERTED.id)
CACHED = CacheEntry(result=RESULT, settings="settings", limits="small")
FAILED = replace(CACHED, result=replace(RESULT, error="a: bad"))
SKIPPED = {
    "cached": replace(CACHED, result=replace(RESULT, verification_reason=Reason.OUT_OF_MEMORY)),
    "verification": {"outcome": "skipped", "reason": Reason.OUT_OF_MEMORY},
}
NO_CACHE = CacheEntry()
ELSEWHERE = {"cached": NO_CACHE, "url": "/other/a"}


def decision(cached=CACHED, unchanged=True, digest="content", url="/zoo/a", kind="convert", **more):
    asked = {name: more.pop(name) for name in list(more) if name in Request._fields}
    request = Request(**{"settings": "settings", "limits": "small", **asked})
    current = kind and Current(Version.after("a", None, kind, "0" * 12), replace(HEADER, **more))
    return decide(cached, Listed(url, unchanged, digest), current, request)


ROWS = {
    "Nothing": [({}, Skip(is_cached=True)), ({"cached": NO_CACHE}, Skip())],
    "A model is new": [
        ({"cached": NO_CACHE, "kind": None}, Redo("new")),
        ({"kind": None}, Redo("new")),
    ],
    "A file of a model changed": [
        ({"unchanged": False, "digest": None}, Compare()),
        ({"unchanged": False, "digest": "other"}, Redo("its content has changed")),
    ],
    "A file was touched": [({"unchanged": False}, Skip())],
    "A setting that bears on a model changed": [
        ({"settings": "other"}, Redo("its settings have changed")),
        ({"limits": "large"}, Skip(is_cached=True)),
    ],
    "zooport was upgraded": [
        ({"cached": NO_CACHE, "converter": "0.0"}, Redo("zooport has changed")),
        ({"cached": NO_CACHE, "converter": "0.0", "kind": "rollback"}, Skip()),
        ({"cached": NO_CACHE, "converter": "0.0", "kind": "migrate"}, Skip()),
    ],
    "A model failed": [
        ({"cached": FAILED}, Skip(is_cached=True)),
        ({"cached": FAILED, "retry_failed": True}, Redo("--retry-failed")),
        ({"cached": FAILED, "unchanged": False, "digest": None}, Compare()),
        ({"cached": FAILED, "settings": "other"}, Redo("its settings have changed")),
    ],
    "Verification was skipped": [
        (SKIPPED, Skip(is_cached=True)),
        (SKIPPED | {"limits": "large"}, Redo("its verification was skipped, and may succeed now")),
        (SKIPPED | {"limits": "large", "kind": "rollback"}, Skip()),
    ],
    "A different model of the same name": [
        (ELSEWHERE, Skip()),
        (ELSEWHERE | {"digest": "other"}, Refuse("/zoo/a")),
        (ELSEWHERE | {"digest": "other", "adopt": True}, Redo("its content has changed")),
        (
            ELSEWHERE | {"digest": "other", "cached": CacheEntry(adopted="content")},
            Redo("its content has changed"),
        ),
    ],
    "`--force`": [({"force": True}, Redo("--force was given"))],
}


@pytest.mark.parametrize("row", ROWS)
def test_the_decision_is_as_the_manual_says(row):
    assert f"\n| {row}" in (ROOT / "docs" / "nightly.md").read_text()
    for facts, expected in ROWS[row]:
        assert decision(**facts) == expected, facts


def test_the_header_is_asked_for_only_when_the_cache_does_not_tell():
    listed, request = Listed("/zoo/a", True, "content"), Request("settings", "small")
    assert decide(CACHED, listed, Current(CONVERTED), request) == Skip(is_cached=True)
    assert decide(NO_CACHE, listed, Current(CONVERTED), request) == Compare()
    damaged = Current(CONVERTED, is_damaged=True)
    assert decide(NO_CACHE, listed, damaged, request) == Redo("its stored graph is damaged")


@pytest.mark.parametrize(
    ("kind", "change", "expected"),
    [
        ("convert", {}, False),
        ("convert", {"converter": "9.0"}, False),
        ("convert", {"converted_digest": "other"}, True),
        ("convert", {"source_digest": "other"}, True),
        ("convert", {"settings_digest": "other"}, True),
        ("convert", {"verification": {"outcome": "passed"}}, True),
        ("rollback", {"settings_digest": "other"}, False),
        ("rollback", {"converted_digest": "other"}, True),
    ],
)
def test_only_a_difference_makes_a_version(kind, change, expected):
    old = replace(HEADER, rules={"a_rule": 1}, verification={"outcome": "skipped"})
    current = Current(Version.after("a", None, kind, "0" * 12), old)
    assert needs_new_version(current, replace(old, **change)) == expected
