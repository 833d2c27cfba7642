"""This module turns the JSON of `show` into text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from zooport.cli.layout import list_section, section, shortened, type_text, value_text
from zooport.cli.listings import format_text, verification_text
from zooport.terminal.text import counted, safe, size

MAX_LOSSY_TENSORS = 10


def overview_lines(data: dict[str, Any]) -> Iterator[str]:
    tags = f" (tags: {', '.join(data['tags'])})" if data["tags"] else ""
    yield f"{safe(data['name'])}@{data['number']}{tags}"
    yield _totals(data)
    yield from _facts("Labels", data["labels"])
    if data["format"] == "bundle":
        yield from _members(data)
    if data["format"] != "file":
        yield from _contents(data)
        yield from _changes(data)
    yield from list_section("Warnings", data["warnings"])
    yield from _provenance(data)


def _totals(data: dict[str, Any]) -> str:
    parts = [safe(f"{data['format']} {data['format_version']}".strip())]
    if data["nodes"] or data["nodes_before"]:
        parts.append(f"{counted(data['nodes'], 'node')} ({data['nodes_before']:,} in the source)")
    if data["format"] != "file":
        parts.append(counted(data["tensors"], "tensor"))
    parts.append(f"{size(data['tensor_bytes'])} stored in {size(data['stored_bytes'])}")
    return ", ".join(parts)


def _facts(heading: str, facts: dict[str, Any]) -> Iterator[str]:
    """Yield a section of names and values, without the empty values."""
    rows = [(name, value_text(value)) for name, value in facts.items() if value or value == 0]
    return section(heading, ["", ""], rows)


def _members(data: dict[str, Any]) -> Iterator[str]:
    from zooport_codecs.document.header import Header

    rows: dict[str, Sequence[object]] = {}
    for path, fields in data["members"].items():
        header = Header.of(fields)
        kind = format_text(header)
        if path in data["executables"]:
            kind += ", executable"
        nodes, verification = (
            (header.nodes, verification_text(header)) if header.nodes else ("", "")
        )
        rows[path] = (kind, size(header.tensor_bytes), nodes, verification)
    for path in data["empty_folders"]:
        rows[f"{path}/"] = ("empty folder", "", "", "")
    titles = ["path", "format", ">size", ">nodes", "verification"]
    return section("Members", titles, [(path, *rows[path]) for path in sorted(rows)])


def _contents(data: dict[str, Any]) -> Iterator[str]:
    """Yield the sections on what the net is."""
    for side in ("inputs", "outputs"):
        values = [(value["name"], type_text(value)) for value in data[side]]
        yield from section(side.title(), ["", ""], values)
    yield from section("Operators", ["", ">"], data["operators"].items())
    tensors = [
        (tensor["name"], type_text(tensor), size(tensor["bytes"]))
        for tensor in data["largest_tensors"]
    ]
    yield from section("Largest tensors", ["", "", ">"], tensors)
    metadata = [(key, shortened(value)) for key, value in data["metadata"].items()]
    yield from section("Metadata", ["", ""], metadata)
    for heading, rows in data["tables"].items():
        if rows:
            cells = [list(map(value_text, row.values())) for row in rows]
            yield from section(heading, list(rows[0]), cells)


def _changes(data: dict[str, Any]) -> Iterator[str]:
    """Yield the sections on what zooport did to the net."""
    yield from section("Rules applied", ["", ">"], data["rules"].items())
    yield from _facts("Rules left out", data["dropped_rules"])
    yield from list_section("Migrations and translations", data["steps"])
    yield from _lossy_weights(data["details"].get("weights", {}).get("tensors", {}))
    yield from _quantization(data["details"].get("quantization", {}))
    yield from _facts("Verification", data["verification"])


def _lossy_weights(tensors: dict[str, dict[str, float]]) -> Iterator[str]:
    worst = sorted(tensors, key=lambda name: -tensors[name]["relative"])[:MAX_LOSSY_TENSORS]
    columns = {key: f">{key}" for key in ("relative", "mae", "mse", "psnr")}
    records = {name: tensors[name] for name in worst}
    return _records("Largest errors of lossy weights", "tensor", columns, records)


def _quantization(details: dict[str, Any]) -> Iterator[str]:
    if layers := details.get("layers"):
        facts = {key: details[key] for key in ("type", "budget", "error", "inputs")}
        facts["time"] = "{source:g} ms -> {result:g} ms".format(**details["milliseconds"])
        yield from _facts("Quantisation", facts)
        columns = {
            "rel_l2": ">relative L2",
            "centred_rel_l2": ">centred",
            "top1_agreement": ">top-1 agreement",
        }
        yield from _records("Errors of the outputs", "output", columns, details["outputs"])
        columns = {"precision": "precision", "error": ">error", "sensitivity": ">sensitivity"}
        yield from _records("Quantised layers", "layer", columns, layers)
    yield from _facts("Not quantised", details.get("left_alone", {}))


def _records(
    heading: str, name_title: str, columns: dict[str, str], records: dict[str, dict[str, Any]]
) -> Iterator[str]:
    """Yield a section with a row for each record. `columns` has the title for each key."""
    rows = [
        (name, *(value_text(record.get(key)) for key in columns))
        for name, record in records.items()
    ]
    return section(heading, [name_title, *columns.values()], rows)


def _provenance(data: dict[str, Any]) -> Iterator[str]:
    keys = ["version", "time", "run", "parent", "restores", "converter"]
    if data["format"] not in ("file", "bundle"):  # a bundle's members each have their own
        keys.append("settings")
    keys += ["source_format", "source_revision"]
    if data["format"] == "bundle":  # its members stand for its source files
        yield from _facts("Provenance", {key: data[key] for key in (*keys, "source")})
    else:
        yield from _facts("Provenance", {key: data[key] for key in keys})
        yield from _facts("Source files", data["source_files"])
