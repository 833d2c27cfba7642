"""What `ls`, `log`, `show` and `diff` print."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from zooport.terminal.text import counted, safe, size, table, tensor_type

if TYPE_CHECKING:
    from zooport.catalog import ModelInfo
    from zooport_codecs.document.header import Header

_MOST_ROWS = 20
_MOST_LINES = 200  # of the difference between two text files
_MOST_CHARACTERS = 200  # of a value in a net's metadata, or of such a line


def _format(format: str, version: str) -> str:
    return f"{format} {version}".strip()


def _verified(header: Header) -> str:
    outcome = str(header.verification["outcome"])
    return "partly" if outcome == "passed" and header.is_unverified else outcome


def models(infos: Sequence[ModelInfo]) -> Iterator[str]:
    titles = ["name", ">version", "format", ">nodes", ">size", ">stored", "verification", "tags"]
    rows = [
        (
            *(info.name, info.number, _format(h.format, h.format_version), h.nodes),
            *(size(h.tensor_bytes), size(h.stored_bytes), _verified(h)),
            ", ".join(info.tags),
        )
        for info in infos
        for h in [info.header]
    ]
    yield from table(titles, rows)
    logical = sum(info.header.tensor_bytes for info in infos)
    stored = sum(info.header.stored_bytes for info in infos)
    yield f"{counted(len(infos), 'model')}: {size(logical)} of weights in at most {size(stored)}"


def versions(infos: Sequence[ModelInfo]) -> list[str]:
    def action(info: ModelInfo) -> str:
        restores = info.header.restores
        return f"rollback to {int(restores[:8])}" if restores else info.kind

    titles = [">version", "time", "by", "format", ">nodes", ">size", "verification", "run", "tags"]
    rows = [
        (
            *(info.number, h.time, action(info), _format(h.format, h.format_version), h.nodes),
            *(size(h.tensor_bytes), _verified(h), h.run, ", ".join(info.tags)),
        )
        for info in infos
        for h in [info.header]
    ]
    return table(titles, rows)


def brief(record: dict[str, Any]) -> dict[str, Any]:
    """A run's record with counts in place of its models."""
    done = {"tag": "tagged", "rollback": "rolled back"}.get(record["command"], "removed")
    counts = Counter(model.get("status", done) for model in record.get("models", ()))
    if moved := sum(map(len, record.get("tags", {}).values())):
        counts["retagged"] = moved
    return {key: record.get(key) for key in ("id", "command", "started", "error")} | {
        "models": counts
    }


def runs(briefs: Iterable[dict[str, Any]]) -> list[str]:
    def outcome(run: dict[str, Any]) -> str:
        counts = [f"{count:,} {status}" for status, count in sorted(run["models"].items())]
        return ", ".join(filter(None, [*counts, run["error"]]))

    return table(
        ["run", "started", "outcome"], [(r["id"], r["started"], outcome(r)) for r in briefs]
    )


def _section(title: str, titles: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    if rows := list(rows):
        lines = table(titles, rows)
        yield from [
            "",
            safe(title),
            *(f"  {line}" for line in lines[not any(t.lstrip(">") for t in titles) :]),
        ]


def _plain(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value)


def _type(value: dict[str, Any] | None) -> str:
    return "-" if value is None else tensor_type(value["dtype"], value["shape"])


def _pairs(title: str, pairs: dict[str, Any]) -> Iterator[str]:
    return _section(title, ["", ""], [(k, _plain(v)) for k, v in pairs.items() if v or v == 0])


def overview(data: dict[str, Any]) -> Iterator[str]:
    tags = f" (tags: {', '.join(data['tags'])})" if data["tags"] else ""
    yield f"{safe(data['name'])}@{data['number']}{tags}"
    format = safe(_format(data["format"], data["format_version"]))
    yield (
        f"{format}, {counted(data['nodes'], 'node')} ({data['nodes_before']:,} in the source), "
        f"{counted(data['tensors'], 'tensor')}, "
        f"{size(data['tensor_bytes'])} stored in {size(data['stored_bytes'])}"
    )
    yield from _pairs("Labels", data["labels"])
    is_bundle = data["format"] == "bundle"
    if is_bundle:
        yield from _members(data)
    for end in ("inputs", "outputs"):
        yield from _section(end.title(), ["", ""], [(v["name"], _type(v)) for v in data[end]])
    yield from _section("Operators", ["", ">"], data["operators"].items())
    tensors = [(t["name"], _type(t), size(t["bytes"])) for t in data["largest_tensors"]]
    yield from _section("Largest tensors", ["", "", ">"], tensors)
    yield from _section("Metadata", ["", ""], [(k, _short(v)) for k, v in data["metadata"].items()])
    for title, rows in data["tables"].items():
        cells = [[_plain(cell) for cell in row.values()] for row in rows]
        yield from _section(title, list(rows[0]) if rows else [], cells)
    yield from _section("Rules applied", ["", ">"], data["rules"].items())
    yield from _pairs("Rules left out", data["dropped_rules"])
    yield from _section("Migration steps", [""], zip(data["steps"], strict=True))
    yield from _lossy(data["details"].get("weights", {}).get("tensors", {}))
    yield from _quantization(data["details"].get("quantization", {}))
    yield from _pairs("Verification", data["verification"])
    yield from _section("Warnings", [""], zip(data["warnings"], strict=True))
    keys = ["version", "time", "run", "parent", "restores", "converter", "settings"]
    keys += ["source_format", "source_revision", *(["source"] if is_bundle else [])]
    yield from _pairs("Provenance", {key: data[key] for key in keys})
    if not is_bundle:  # whose members have been listed
        yield from _pairs("Source files", data["source_files"])


def _members(data: dict[str, Any]) -> Iterator[str]:
    from zooport_codecs.document.header import Header

    rows: list[Sequence[object]] = []
    for path, fields in data["members"].items():
        header = Header.of(fields)
        kind = _format(header.format, header.format_version)
        if path in data["executables"]:
            kind += ", executable"
        net = (header.nodes, _verified(header)) if header.nodes else ("", "")
        rows.append((path, kind, size(header.tensor_bytes), *net))
    rows += [(f"{path}/", "empty folder", "", "", "") for path in data["empty_folders"]]
    titles = ["path", "format", ">size", ">nodes", "verification"]
    return _section("Members", titles, sorted(rows, key=lambda row: str(row[0])))


def _short(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."


def _lossy(tensors: dict[str, dict[str, float]]) -> Iterator[str]:
    worst = sorted(tensors, key=lambda name: -tensors[name]["relative"])[: _MOST_ROWS // 2]
    measures = ["relative", "mae", "mse", "psnr"]
    rows = [(name, *(_plain(tensors[name][key]) for key in measures)) for name in worst]
    return _section(
        "Largest errors of lossy weights", ["tensor", *(f">{m}" for m in measures)], rows
    )


def _quantization(details: dict[str, Any]) -> Iterator[str]:
    def cells(record: dict[str, Any], *keys: str) -> list[str]:
        return [_plain(record.get(key, "-")) for key in keys]

    if layers := details.get("layers"):
        facts = {key: details[key] for key in ("type", "budget", "error", "inputs")}
        facts["time"] = "{source:g} ms -> {result:g} ms".format(**details["milliseconds"])
        yield from _pairs("Quantisation", facts)
        yield from _section(
            "Errors of the outputs",
            ["output", ">relative L2", ">centred", ">top-1 agreement"],
            [
                (name, *cells(figures, "rel_l2", "centred_rel_l2", "top1_agreement"))
                for name, figures in details["outputs"].items()
            ],
        )
        yield from _section(
            "Quantised layers",
            ["layer", "precision", ">error", ">sensitivity"],
            [(name, *cells(x, "precision", "error", "sensitivity")) for name, x in layers.items()],
        )
    yield from _pairs("Not quantised", details.get("left_alone", {}))


def differences(data: dict[str, Any]) -> Iterator[str]:
    yield f"{safe(data['old'])} -> {safe(data['new'])}"
    yield from _member_differences(data) if "members" in data else _net_differences(data)
    yield ""
    if data["identical"]:
        yield "The graphs and the weights are identical"
    elif "members" in data:
        yield f"They differ. Members: {_counts(data['members'])}"
    elif "file" in data:
        yield "The files differ" if data["weights"]["changed"] else "The files are identical"
    else:
        yield f"They differ. Weights: {_counts(data['weights'])}"


def _counts(items: dict[str, Any]) -> str:
    counts = [f"{len(items[key]):,} {key}" for key in ("changed", "added", "removed")]
    return ", ".join([*counts, f"{items['unchanged']:,} unchanged"])


def _changes(key: str, changes: list[dict[str, Any]]) -> Iterator[str]:
    def spell(value: Any) -> str:
        if key in ("inputs", "outputs"):
            return _type(value)
        if value is None:
            return "-"
        return _short(value) if key == "metadata" else _plain(value)

    rows = [(row["name"], spell(row["old"]), spell(row["new"])) for row in changes]
    shown = _some(rows) if key in ("attributes", "metadata") else rows
    return _section(key.capitalize().replace("_", " "), ["", "old", "new"], shown)


def _member_differences(data: dict[str, Any]) -> Iterator[str]:
    members = data["members"]
    yield from _changes("settings", data["settings"])
    for key in ("added", "removed"):
        yield from _section(f"Members {key}", [""], zip(members[key], strict=True))
    for key in ("executables", "empty_folders"):
        yield from _changes(key, members[key])
    for path, changes in members["changed"].items():
        yield from ["", f"Member {safe(path)}"]
        yield from (f"  {line}" for line in _net_differences(changes) if line)


def _net_differences(data: dict[str, Any]) -> Iterator[str]:
    yield from _changes("settings", data["settings"])
    if "file" in data:
        yield from _file_differences(data["file"])
        return
    for key in ("metadata", "inputs", "outputs", "operators", "attributes"):
        yield from _changes(key, data[key])
    weights = data["weights"]
    columns = ["tensor", "type", ">relative L2", ">largest", ""]
    yield from _section("Weights changed", columns, _some([*map(_weight_row, weights["changed"])]))
    for key in ("added", "removed"):
        yield from _section(f"Weights {key}", [""], _some(list(zip(weights[key], strict=True))))


def _weight_row(row: dict[str, Any]) -> Sequence[object]:
    types = " -> ".join(dict.fromkeys([_type(row["old"]), _type(row["new"])]))
    measures = [row["relative"], row["max_difference"]]
    notes = [
        f"{word}: {row[key]['old']:,} -> {row[key]['new']:,}"
        for key, word in (("nan", "NaN"), ("infinite", "infinite"))
        if any(row.get(key, {}).values())
    ]
    return (
        row["name"],
        types,
        *("-" if n is None else _plain(n) for n in measures),
        ", ".join(notes),
    )


def _file_differences(file: dict[str, Any]) -> Iterator[str]:
    lines = file["lines"]
    if lines is None:
        sizes = f"{file['old_bytes']:,} -> {file['new_bytes']:,} bytes"
        yield from ["", f"{sizes}; not text, or too large to compare by lines"]
    elif lines:
        yield ""
        yield from (safe(_short(line.expandtabs())) for line in lines[:_MOST_LINES])
        if len(lines) > _MOST_LINES:
            yield f"... {len(lines) - _MOST_LINES:,} more lines with --json"


def _some(rows: Sequence[Sequence[object]]) -> list[Sequence[object]]:
    more = len(rows) - _MOST_ROWS
    last = [[f"... {more:,} more with --json", *[""] * (len(rows[0]) - 1)]] if more > 0 else []
    return [*rows[:_MOST_ROWS], *last]
