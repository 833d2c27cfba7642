"""This module turns the result of `diff` into text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from zooport.cli.layout import list_section, section, shortened, type_text, value_text
from zooport.cli.moves import change_lines
from zooport.terminal.text import counted, safe

if TYPE_CHECKING:
    from zooport import DiffResult

MAX_ROWS = 20
MAX_LINES = 200  # of the difference between two text files


def diff_lines(result: DiffResult) -> Iterator[str]:
    return _tags(result) if result.of_tags else _versions(result.to_json())


def _tags(result: DiffResult) -> Iterator[str]:
    yield f"{result.old} -> {result.new}"
    yield from (f"  {line}" for line in change_lines(result.changes))
    for details in result.details.values():
        yield ""
        yield from _versions(details)
    yield ""
    if result.changes:
        yield f"They differ in {counted(len(result.changes), 'model')}"
    else:
        yield "They have the same versions"


def _versions(data: dict[str, Any]) -> Iterator[str]:
    yield f"{safe(data['old'])} -> {safe(data['new'])}"
    if "members" in data:
        yield from _bundles(data)
    else:
        yield from _nets_or_files(data)
    yield ""
    yield _conclusion(data)


def _conclusion(data: dict[str, Any]) -> str:
    if "file" in data:
        return "The files differ" if data["weights"]["changed"] else "The files are identical"
    if data["identical"]:
        return "The graphs and the weights are identical"
    if "members" in data:
        return f"They differ. Members: {_counts(data['members'])}"
    return f"They differ. Weights: {_counts(data['weights'])}"


def _counts(items: dict[str, Any]) -> str:
    counts = [f"{len(items[key]):,} {key}" for key in ("changed", "added", "removed")]
    return ", ".join([*counts, f"{items['unchanged']:,} unchanged"])


def _bundles(data: dict[str, Any]) -> Iterator[str]:
    members = data["members"]
    yield from _old_and_new("settings", data["settings"])
    for key in ("added", "removed"):
        yield from list_section(f"Members {key}", members[key])
    for key in ("executables", "empty_folders"):
        yield from _old_and_new(key, members[key])
    for path, changes in members["changed"].items():
        yield ""
        yield f"Member {safe(path)}"
        yield from (f"  {line}" for line in _nets_or_files(changes) if line)


def _nets_or_files(data: dict[str, Any]) -> Iterator[str]:
    yield from _old_and_new("settings", data["settings"])
    if "file" in data:
        yield from _files(data["file"])
        return
    for key in ("metadata", "inputs", "outputs", "operators", "attributes"):
        yield from _old_and_new(key, data[key])
    weights = data["weights"]
    titles = ["tensor", "type", ">relative L2", ">largest", ""]
    changed = [_weight_row(change) for change in weights["changed"]]
    yield from section("Weights changed", titles, _first_rows(changed))
    for key in ("added", "removed"):
        yield from section(f"Weights {key}", [""], _first_rows([[name] for name in weights[key]]))


def _old_and_new(key: str, changes: list[dict[str, Any]]) -> Iterator[str]:
    def text(value: Any) -> str:
        if key in ("inputs", "outputs"):
            return type_text(value)
        return shortened(value_text(value)) if key == "metadata" else value_text(value)

    rows = [(change["name"], text(change["old"]), text(change["new"])) for change in changes]
    shown = _first_rows(rows) if key in ("attributes", "metadata") else rows
    return section(key.capitalize().replace("_", " "), ["", "old", "new"], shown)


def _weight_row(change: dict[str, Any]) -> Sequence[object]:
    old_type, new_type = type_text(change["old"]), type_text(change["new"])
    not_finite = [
        f"{word}: {change[key]['old']:,} -> {change[key]['new']:,}"
        for key, word in (("nan", "NaN"), ("infinite", "infinite"))
        if any(change.get(key, {}).values())
    ]
    return (
        change["name"],
        old_type if old_type == new_type else f"{old_type} -> {new_type}",
        value_text(change["relative"]),
        value_text(change["max_difference"]),
        ", ".join(not_finite),
    )


def _files(file: dict[str, Any]) -> Iterator[str]:
    lines = file["lines"]
    if lines is None:
        sizes = f"{file['old_bytes']:,} -> {file['new_bytes']:,} bytes"
        yield ""
        yield f"{sizes}; not text, or too large to compare by lines"
    elif lines:
        yield ""
        yield from (safe(shortened(line.expandtabs())) for line in lines[:MAX_LINES])
        if len(lines) > MAX_LINES:
            yield f"... {len(lines) - MAX_LINES:,} more lines with --json"


def _first_rows(rows: Sequence[Sequence[object]]) -> Sequence[Sequence[object]]:
    """Return up to `MAX_ROWS` rows, and then one that counts the rest."""
    if len(rows) <= MAX_ROWS:
        return rows
    blanks = [""] * (len(rows[0]) - 1)
    return [*rows[:MAX_ROWS], [f"... {len(rows) - MAX_ROWS:,} more with --json", *blanks]]
