"""Our table of changes, against layouts derived mechanically from each version's schema."""

from functools import cache

import pytest
import yaml

from tests.support.shared import ZOO
from zooport_codecs.errors import UsageError
from zooport_codecs.formats.tosa import versions
from zooport_codecs.formats.tosa.changes import CHANGES
from zooport_codecs.formats.tosa.layout import Layout

LAYOUTS = ZOO.parent / "formats" / "tosa-layouts.yaml"
PUBLISHED = list(versions.PUBLISHED)
RENAMED = {
    "FLOAT": "FP32",
    "DIV": "INTDIV",
    "_experimental": "draft",
    "outpad": "out_pad",
    "begin": "start",
    "perm": "perms",
    "identifier": "operator_name",
    "config": "domain_name",
    **{(table, "padding"): "pad" for table in ("Pool", "Conv")},
    ("Reshape", "shape"): "new_shape",
}

needs_layouts = pytest.mark.skipif(not LAYOUTS.exists(), reason="../shared/formats is missing")


@cache
def published():
    return yaml.load(LAYOUTS.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["versions"]


def assert_same_table(ours, table, theirs, their_table):
    """Follows the fields down, so that tables are paired by place rather than by name."""
    fields = ours.tables[table]
    for slot, (field, their) in enumerate(
        zip(fields, theirs["tables"][their_table] or [], strict=True)
    ):
        name, kind = their["name"], their["type"]
        assert their["slot"] == slot
        assert field.name == RENAMED.get((table, name), RENAMED.get(name, name.lstrip("_")))
        assert not their.get("default") or table in ("Version", "Software")
        if kind == "uint8":
            assert (field.type, field.is_vector) == ("tag" if "tag_of" in their else "bytes", False)
            continue
        assert field.is_vector == their.get("vector", False)
        if kind in theirs["enums"]:
            members = theirs["enums"][kind]["values"]
            assert theirs["enums"][kind]["type"] == "uint32"
            assert ours.numbers[field.type] == {RENAMED.get(m, m): n for m, n in members.items()}
        elif kind in theirs["unions"]:
            assert list(ours.members[field.type]) == list(theirs["unions"][kind].values())
            for member, tag in list(theirs["unions"][kind].items())[1:]:
                our_member = ours.members[field.type][tag]
                assert member.upper().startswith(our_member.replace("_", "").upper())
                assert_same_table(ours, our_member, theirs, member)
        elif kind in theirs["tables"]:
            assert_same_table(ours, field.type, theirs, kind)
        else:
            assert field.type == kind


@needs_layouts
def test_every_published_layout_is_known():
    assert list(published()) == PUBLISHED


@needs_layouts
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_table_expands_to_the_published_layout(name):
    assert_same_table(Layout(name), "Graph", published()[name], "TosaGraph")


def test_each_version_has_its_changes():
    assert tuple(CHANGES) == versions.ORDER


@pytest.mark.parametrize(
    ("text", "newest"),
    [("0.30", "0.30"), ("0.30.0", "0.30"), ("1.0.0", "1.0"), ("0.80", "0.80.1"), ("1.1", "1.1")],
)
def test_spellings_of_a_version(text, newest):
    assert versions.named(text)[-1] == newest


@pytest.mark.parametrize(("text", "meant"), [("0.3", "0.30"), ("1", "1.0"), ("0.8", "0.80")])
def test_a_shortened_version_is_not_guessed_at(text, meant):
    with pytest.raises(
        UsageError, match=f'if you mean {meant}, write it in full, and as "{meant}"'
    ):
        versions.named(text)


@pytest.mark.parametrize("text", ["", "latest", "0.26", "2.0", "1.0.7"])
def test_an_unknown_version_lists_the_known_ones(text):
    with pytest.raises(UsageError, match=r"choose from 0\.21, "):
        versions.named(text)


def test_candidates_in_short():
    assert versions.describe(["0.23", "0.24", "0.25"]) == "0.23..0.25"
    assert versions.describe(["0.23", "0.30"]) == "0.23|0.30"
    assert versions.describe(["1.0"]) == "1.0"
